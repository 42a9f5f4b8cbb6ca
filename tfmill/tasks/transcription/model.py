"""A transcription model's signatures and predictions. Decoding is inside the signatures."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.config.choices import PRETRAINED
from tfmill.config.search_space import Range
from tfmill.config.settings import Train
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.modality import RawInput, Signature
from tfmill.models import model_selection
from tfmill.models.backbones import hub
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.model import Model, PortableSpec, Request, ValidationRequest
from tfmill.tasks.pooled.model import highest_folds
from tfmill.tasks.prediction import Prediction, Word
from tfmill.tasks.transcription import signatures
from tfmill.tasks.transcription.decoding import Decoder
from tfmill.tasks.transcription.signatures import Transcriber
from tfmill.tasks.transcription.target import TranscriptionTarget

RECOGNIZER = "hf://facebook/wav2vec2-base-960h"  # of English
MULTILINGUAL = {  # by preset
    "quick": "hf://openai/whisper-tiny",
    "standard": "hf://openai/whisper-base",
    "best": "hf://openai/whisper-small",
}
_FEWEST_TO_VALIDATE, _MOST_TO_VALIDATE = 20, 300  # clips
_DECIMALS = 2  # of a time in seconds


class TranscriptionModel(Model[VariableAudioSpec, TranscriptionTarget]):
    """Its signatures give `transcript`, and the signature `timed` also `word_times`."""

    FROM_SCRATCH: ClassVar = "convolutions"
    SEARCH_SPACES: ClassVar = {PRETRAINED: {"learning_rate": Range(2e-4, 1e-2)}}
    REQUEST_SIGNATURE: ClassVar = signatures.TIMED
    JOINS_SEGMENTS: ClassVar = True

    @functools.cached_property
    def modality(self) -> VariableAudioModality:
        return VariableAudioModality(self.spec.input)

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        suggestion = model_selection.Suggestion(RECOGNIZER, "speech takes far more data to learn from scratch")
        resolved = model_selection.resolve(suggestion, self.FROM_SCRATCH, self.spec, settings, served)
        if (
            served
            or settings.model_choice
            or settings.adapt is False
            or not model_selection.has_time_for_trials(settings)
        ):
            return resolved
        rival = MULTILINGUAL[settings.preset]
        return resolved.replace(rivals=[ResolvedModel(model=rival, weights=hub.named(rival))])

    def needs_validation(self, resolved: ResolvedModel) -> bool:
        return resolved.weights is not None

    def validation_request(self, offered: Examples, resolved: ResolvedModel) -> ValidationRequest:
        is_enough = len(offered) >= _FEWEST_TO_VALIDATE
        return ValidationRequest(highest_folds(offered, _MOST_TO_VALIDATE) if is_enough else None)

    def estimator(self) -> Estimator:
        from tfmill.tasks.transcription.estimator import TranscriptionEstimator

        return TranscriptionEstimator()

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        return Transcriber(fitted, self.modality).signatures()

    def request(self, raw: RawInput, out: Path | None) -> Request:
        return Request(self.modality.feed(raw), _prediction)

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        return [Prediction(transcript=text.decode()) for text in outputs["transcript"]]

    def joined(self, segments: Iterable[Prediction]) -> Prediction:
        texts: list[str] = []
        words: list[Word] = []
        for segment in segments:
            texts.append(segment["transcript"])
            words += _words_in_recording(segment)
        transcript = " ".join(filter(None, texts))
        has_times = words or not transcript
        return Prediction(transcript=transcript, words=words) if has_times else Prediction(transcript=transcript)

    def timeline(self, segment: Prediction) -> Iterator[Prediction]:
        """A row for each word. A model without the signature `timed` has one for each window."""
        if "words" not in segment:
            yield segment
        for word in _words_in_recording(segment):
            yield Prediction(start=word["start"], end=word["end"], transcript=word["word"])

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return bool(from_record["transcript"][0] == other["transcript"][0])

    def portable(self, params: PostprocessParams) -> PortableSpec | None:
        """The file gives log-probabilities. The alphabet that decodes them is in its metadata."""
        if not params.alphabet:
            return None
        decoder = Decoder.of(params)

        @tf.function(input_signature=[tf.TensorSpec([None, None, decoder.blank + 1])], autograph=False)
        def decode(logits: tf.Tensor) -> dict[str, tf.Tensor]:
            paths = decoder.paths(logits, tf.fill(tf.shape(logits)[:1], tf.shape(logits)[1]))
            return signatures.timed_outputs(decoder, paths, self.spec.input.rate)

        def to_outputs(output: np.ndarray) -> Outputs:
            return {name: values.numpy() for name, values in decode(output).items()}

        return PortableSpec(
            "log_probabilities",
            (None, None),
            lambda fitted: Transcriber(fitted, self.modality).log_probabilities,
            to_outputs,
            lambda first, second: list(first["transcript"] == second["transcript"]),
        )


def _prediction(outputs: Outputs) -> Prediction:
    transcript = outputs["transcript"][0].decode()
    if "word_times" not in outputs:
        return Prediction(transcript=transcript)
    pairs = zip(filter(None, transcript.split(" ")), outputs["word_times"][0].tolist(), strict=False)
    return Prediction(transcript=transcript, words=[_word(text, *times) for text, times in pairs])


def _words_in_recording(segment: Prediction) -> list[Word]:
    offset = segment["start"]
    return [_word(word["word"], offset + word["start"], offset + word["end"]) for word in segment.get("words", ())]


def _word(text: str, start: float, end: float) -> Word:
    return Word(word=text, start=round(start, _DECIMALS), end=round(end, _DECIMALS))
