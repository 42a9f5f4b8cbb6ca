"""A transcription model's signatures and predictions. Decoding is inside the signatures."""

from pathlib import Path

import tensorflow as tf

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.modality import RawInput, Signature
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.tasks.model import Model, Request
from tfmill.tasks.prediction import by_row
from tfmill.tasks.transcription import ctc
from tfmill.tasks.transcription.target import TranscriptionTarget, output_frames


class TranscriptionModel(Model[VariableAudioSpec, TranscriptionTarget]):
    """Its signatures give `transcript`."""

    def estimator(self) -> Estimator:
        from tfmill.models.gradient_descent import GradientDescent
        from tfmill.tasks.transcription import networks, objective

        return GradientDescent(networks.configure, objective.TranscriptionObjective)

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        def transcribe(spectrograms: tf.Tensor, frames: tf.Tensor) -> tf.Tensor:
            logits = tf.cast(fitted.infer((spectrograms, frames)), tf.float32)
            logits = tf.debugging.check_numerics(logits, "The model's output")
            return ctc.greedy_decode(logits, output_frames(frames), fitted.constants.alphabet)

        return VariableAudioModality(self.spec.input).signatures("transcript", transcribe, fitted.constants)

    def request(self, raw: RawInput, out: Path | None) -> Request:
        return Request(VariableAudioModality(self.spec.input).feed(raw), lambda outputs: by_row(outputs)[0])

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return bool(from_record["transcript"][0] == other["transcript"][0])
