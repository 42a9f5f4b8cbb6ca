"""Padded batches of clips of like length, and the CTC loss."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.config import user_code
from tfmill.store.records import Examples
from tfmill.tasks.learner import Batch, Context, Learner, ModelConfig
from tfmill.tasks.preprocessing import Tensors
from tfmill.tasks.transcription import batching, models, scorer, serving
from tfmill.tasks.transcription.layout import Clips, output_frames
from tfmill.tasks.transcription.preprocessing import END, spectrograms


class Transcriber(Learner[Clips]):
    def __init__(self, context: Context[Clips]) -> None:
        super().__init__(context)
        self._ids = {letter: at for at, letter in enumerate(context.constants["alphabet"])}
        self._spectrograms = tf.function(
            lambda waveforms, lengths: spectrograms(waveforms, lengths, context.layout.rate, context.constants),
            input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)],
            autograph=False,
        ).get_concrete_function()

    def choose(self) -> ModelConfig:
        return models.MODELS[self.context.settings.model_choice or "convolutions"](self.context)

    def setup(self) -> None:
        self._augmentations = [user_code.callable_or_factory(name) for name in self.design.augment if name != "mask"]

    def has_many_shapes(self) -> bool:
        return not self.context.static

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Buckets by length, blurred a little so that the batches differ between epochs."""
        rows = super().order(random, steps, batch_size).ravel()
        lengths = self.context.train.column("seconds")[rows] * random.uniform(0.85, 1.15, len(rows))
        return random.permutation(rows[np.argsort(lengths)].reshape(steps, batch_size))

    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        batch = self.padded(self.context.train.read(rows)) | {"noise": noise}
        if self.context.static:  # powers of two, so that there are few shapes to compile
            frames = 1 << max(5, (batch["spectrograms"].shape[1] - 1).bit_length())
            for name, length, filler in (("spectrograms", frames, 0), ("labels", frames // 2, END)):
                widths = [(0, length - side if axis == 1 else 0) for axis, side in enumerate(batch[name].shape)]
                batch[name] = np.pad(batch[name], widths, constant_values=filler)
        return batch

    def padded(self, records: list[bytes]) -> Batch:
        waveforms, transcripts = zip(*map(self.context.layout.decode, records), strict=True)
        labels = [np.array([self._ids[c] for c in text if c in self._ids], np.int32) for text in transcripts]
        with tf.device("/CPU:0"):
            lengths = tf.constant([len(waveform) for waveform in waveforms])
            values, frames = self._spectrograms(tf.constant(_stacked(waveforms, 0)), lengths)
        return {"spectrograms": values, "frames": frames, "labels": _stacked(labels, END)}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        values = batch["spectrograms"]
        if "mask" in self.design.augment:
            values = _masked(values, batch["frames"], batch["noise"])
        for augmentation in self._augmentations:
            values = augmentation(values)
        return ctc(network((values, batch["frames"]), training=True), batch, self.context.static)

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        @tf.function(reduce_retracing=True, autograph=False)
        def run(batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            logits = network((batch["spectrograms"], batch["frames"]), training=False)
            heard = serving.decode(logits, output_frames(batch["frames"]), self.context.constants["alphabet"])
            return ctc(logits, batch), heard

        def validate(examples: Examples) -> dict[str, float]:
            results = [run(self.padded(part.read())) for part in examples.batches(64)]
            losses, heard = (np.concatenate(column) for column in zip(*results, strict=True))
            columns = scorer.compare([text.decode() for text in heard], examples.column("transcript").tolist())
            return {"loss": float(losses.mean()), **{name: scorer.rate(name, columns) for name in ("cer", "wer")}}

        return validate


def ctc(logits: tf.Tensor, batch: Tensors, dense: bool = False) -> tf.Tensor:
    """Each clip's loss per letter."""
    labels, logits = batch["labels"], tf.cast(logits, tf.float32)
    letters = tf.reduce_sum(tf.cast(labels != END, tf.int32), 1)
    given = tf.maximum(labels, 0) if dense else batching.dense_to_sparse(labels, END)
    frames = output_frames(batch["frames"])
    each = tf.nn.ctc_loss(given, logits, letters, frames, False, blank_index=logits.shape[-1] - 1)
    return each / tf.cast(tf.maximum(letters, 1), tf.float32)


def _stacked(rows: Any, padding: int) -> np.ndarray:
    stacked = np.full((len(rows), max(1, *map(len, rows))), padding, rows[0].dtype)
    for target, row in zip(stacked, rows, strict=True):
        target[: len(row)] = row
    return stacked


def _masked(values: tf.Tensor, frames: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Changes the loudness, and blanks a range of bands and a moment (SpecAugment; Park et al., 2019)."""
    times, bands = tf.range(tf.shape(values)[1], dtype=tf.float32), tf.range(values.shape[2], dtype=tf.float32)
    length = tf.cast(frames, tf.float32)[:, None]
    heard = (times < length) & (tf.abs(times - noise[:, :1] * length) >= noise[:, 1:2] * tf.minimum(length / 12, 8))
    passed = tf.abs(bands - noise[:, 2:3] * values.shape[2]) >= noise[:, 3:4] * 4
    return tf.where(heard[:, :, None] & passed[:, None], values + (noise[:, 4, None, None] - 0.5), 0)
