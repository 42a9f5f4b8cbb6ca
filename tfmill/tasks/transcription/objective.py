"""How a transcription network is trained: on padded batches of clips of like length, with the CTC loss."""

import keras
import numpy as np
import tensorflow as tf

from tfmill.config import user_code
from tfmill.io import example_proto
from tfmill.modalities.audio import audio_augmentation
from tfmill.modalities.audio.padded_batching import END_TOKEN, padded_stack
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.store.records import Examples
from tfmill.tasks.transcription import ctc, metrics
from tfmill.tasks.transcription.target import STRIDE, output_frames


class TranscriptionObjective(Objective):
    def __init__(self, data: AnyData, config: ModelConfig) -> None:
        super().__init__(data, config)
        self.has_many_shapes = not data.runtime.compiles
        self._ids = {character: symbol for symbol, character in enumerate(data.constants.alphabet)}
        modality = VariableAudioModality(data.spec.input)
        self._spectrograms = tf.function(
            lambda waveforms, lengths: modality.spectrograms(waveforms, lengths, data.constants),
            input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)],
            autograph=False,
        ).get_concrete_function()

    def setup(self) -> None:
        users = [name for name in self.config.augment if name != audio_augmentation.MASK]
        self._augmentations = list(map(user_code.callable_or_factory, users))

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Buckets by length, blurred a little so that the batches differ between epochs."""
        rows = super().order(random, steps, batch_size).ravel()
        lengths = self.data.train.column("seconds")[rows] * random.uniform(0.85, 1.15, len(rows))
        return random.permutation(rows[np.argsort(lengths)].reshape(steps, batch_size))

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        batch = self.padded(self.data.train.read(rows)) | {"noise": noise}
        if self.data.runtime.compiles:  # to powers of two, so that there are few shapes to compile
            frames = 1 << max(5, (batch["spectrograms"].shape[1] - 1).bit_length())
            batch["spectrograms"] = _padded_to(batch["spectrograms"], frames, 0)
            batch["labels"] = _padded_to(batch["labels"], frames // STRIDE, END_TOKEN)
        return batch

    def padded(self, records: list[bytes]) -> Batch:
        """The records' spectrograms, their frames, and their labels."""
        waveforms = list(map(self.data.spec.input.values, records))
        labels = list(map(self._label_ids, records))
        with tf.device("/CPU:0"):
            lengths = tf.constant([len(waveform) for waveform in waveforms])
            spectrograms, frames = self._spectrograms(tf.constant(padded_stack(waveforms, 0)), lengths)
        return {"spectrograms": spectrograms, "frames": frames, "labels": padded_stack(labels, END_TOKEN)}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        spectrograms = batch["spectrograms"]
        if audio_augmentation.MASK in self.config.augment:
            spectrograms = audio_augmentation.mask_padded(spectrograms, batch["frames"], batch["noise"])
        for augment in self._augmentations:
            spectrograms = augment(spectrograms)
        logits = network((spectrograms, batch["frames"]), training=True)
        return ctc.loss(logits, output_frames(batch["frames"]), batch["labels"], dense=self.data.runtime.compiles)

    def validator(self, network: keras.Model) -> Validator:
        @tf.function(reduce_retracing=True, autograph=False)
        def losses_and_texts(batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            logits = network((batch["spectrograms"], batch["frames"]), training=False)
            lengths = output_frames(batch["frames"])
            texts = ctc.greedy_decode(logits, lengths, self.data.constants.alphabet)
            return ctc.loss(logits, lengths, batch["labels"]), texts

        def validate(examples: Examples) -> dict[str, float]:
            results = [losses_and_texts(self.padded(batch.read())) for batch in examples.batches(64)]
            losses, texts = map(np.concatenate, zip(*results, strict=True))
            columns = metrics.compare([text.decode() for text in texts], examples.column("transcript").tolist())
            return {
                "loss": float(losses.mean()),
                **{name: metrics.error_rate(name, columns) for name in ("cer", "wer")},
            }

        return validate

    def _label_ids(self, record: bytes) -> np.ndarray:
        """A held-out transcript may have characters that the alphabet lacks. They are left out."""
        transcript = example_proto.parse(record)["transcript"][0].decode()
        return np.array([self._ids[character] for character in transcript if character in self._ids], np.int32)


def _padded_to(values: np.ndarray, length: int, filler: int) -> np.ndarray:
    """Along the second axis."""
    padding = [(0, length - side if axis == 1 else 0) for axis, side in enumerate(values.shape)]
    return np.pad(values, padding, constant_values=filler)
