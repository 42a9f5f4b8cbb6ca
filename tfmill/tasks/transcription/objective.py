"""How a transcription network is trained: on padded batches of clips of like length, with the CTC loss."""

import abc
from collections.abc import Callable, Iterator
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.config import user_code
from tfmill.modalities.audio import audio_augmentation, audio_codec, silences
from tfmill.modalities.audio.padded_batching import END_TOKEN, padded_stack
from tfmill.modalities.audio.variable_audio_modality import VariableAudioModality
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.frame_features import FrameFeatures
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.store.records import Examples
from tfmill.tasks.transcription import adapter, ctc, metrics
from tfmill.tasks.transcription.decoding import Decoder
from tfmill.tasks.transcription.pretrained_head import PretrainedHead
from tfmill.tasks.transcription.target import output_frames

Network = Callable[..., tf.Tensor]  # from (inputs, frames) to logits
_VALIDATED_BYTES = 2**22  # of records, in one batch
_FEWEST_STEPS = 50  # of an epoch on frozen features, each of which ends with a validation and a checkpoint


class TranscriptionObjective(Objective):
    """A batch has `inputs`, padded along their second axis, how many `frames` each has, and `labels`.

    The alphabet is that of the configuration's `params`.
    """

    def __init__(self, data: AnyData, config: ModelConfig) -> None:
        super().__init__(data, config)
        self.has_many_shapes = not data.runtime.compiles
        self._ids = {character: symbol for symbol, character in enumerate(self.params.alphabet)}

    @abc.abstractmethod
    def inputs(self, examples: Examples) -> tuple[tf.Tensor, tf.Tensor]:
        """Those of the network, and each clip's number of frames."""

    @abc.abstractmethod
    def masked(self, batch: Tensors) -> tf.Tensor:
        """The inputs after the augmentation `mask`."""

    def output_frames(self, frames: tf.Tensor) -> tf.Tensor:
        return frames

    def setup(self) -> None:
        users = [name for name in self.config.augment if name != audio_augmentation.MASK]
        self._augmentations = list(map(user_code.callable_or_factory, users))

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Buckets by length, blurred a little so that the batches differ between epochs."""
        rows = super().order(random, steps, batch_size).ravel()
        lengths = self.data.train.column("seconds")[rows] * random.uniform(0.85, 1.15, len(rows))
        return random.permutation(rows[np.argsort(lengths)].reshape(steps, batch_size))

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        batch = self._padded(self.data.train.take(rows)) | {"noise": noise}
        if self.data.runtime.compiles:  # so that there are few shapes to compile
            batch["inputs"] = _to_a_power_of_two(batch["inputs"], 0)
            batch["labels"] = _to_a_power_of_two(batch["labels"], END_TOKEN)
        return batch

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        inputs = self.masked(batch) if audio_augmentation.MASK in self.config.augment else batch["inputs"]
        for augment in self._augmentations:
            inputs = augment(inputs)
        logits = network((inputs, batch["frames"]), training=True)
        return ctc.loss(logits, self.output_frames(batch["frames"]), batch["labels"], dense=self.data.runtime.compiles)

    def validator(self, network: Network) -> Validator:
        """With greedy decoding."""
        decoder = Decoder(self.params.alphabet)

        @tf.function(reduce_retracing=True, autograph=False)
        def losses_and_texts(batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            logits, lengths = self.logits(network, batch)
            return ctc.loss(logits, lengths, batch["labels"]), decoder.texts(decoder.paths(logits, lengths))

        def validate(examples: Examples) -> dict[str, float]:
            losses, texts = map(np.concatenate, zip(*map(losses_and_texts, self.batches(examples)), strict=True))
            columns = metrics.compare([text.decode() for text in texts], examples.column("transcript").tolist())
            rates = {name: metrics.error_rate(name, columns) for name in ("cer", "wer")}
            return {"loss": float(losses.mean()), **rates}

        return validate

    def batches(self, examples: Examples) -> Iterator[Batch]:
        """Of held-out examples, in their order."""
        return map(self._padded, examples.batches(32, _VALIDATED_BYTES))

    def logits(self, network: Network, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """Outside training, with each clip's number of them."""
        return network((batch["inputs"], batch["frames"]), training=False), self.output_frames(batch["frames"])

    def _padded(self, examples: Examples) -> Batch:
        """A held-out transcript may have characters that the alphabet lacks. They are left out."""
        ids = self._ids
        labels = [[ids[letter] for letter in text if letter in ids] for text in examples.column("transcript").tolist()]
        with tf.device("/CPU:0"):
            inputs, frames = self.inputs(examples)
            padded_labels = tf.constant(padded_stack([np.array(row, np.int32) for row in labels], END_TOKEN))
        return {"inputs": inputs, "frames": frames, "labels": padded_labels}


class OnSpectrograms(TranscriptionObjective):
    """For a network from scratch."""

    def __init__(self, data: AnyData, config: ModelConfig) -> None:
        super().__init__(data, config)
        modality = VariableAudioModality(data.spec.input)
        self._spectrograms = tf.function(
            lambda waveforms, lengths: modality.spectrograms(waveforms, lengths, data.constants),
            input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int32)],
            autograph=False,
        ).get_concrete_function()

    def inputs(self, examples: Examples) -> tuple[tf.Tensor, tf.Tensor]:
        waveforms = silences.waveforms(examples, self.data.spec.input)
        lengths = tf.constant([len(waveform) for waveform in waveforms])
        spectrograms, frames = self._spectrograms(tf.constant(padded_stack(waveforms, 0)), lengths)
        return spectrograms, frames

    def masked(self, batch: Tensors) -> tf.Tensor:
        return audio_augmentation.mask_padded(batch["inputs"], batch["frames"], batch["noise"])

    def output_frames(self, frames: tf.Tensor) -> tf.Tensor:
        return output_frames(frames)


class OnFrozenFrames(TranscriptionObjective):
    """For an adapter. The features of `data.train` must have been extracted."""

    RANDOM_NUMBERS: ClassVar = audio_augmentation.FEATURE_MASK_NUMBERS

    def __init__(
        self, data: AnyData, config: ModelConfig, features: FrameFeatures, head: PretrainedHead | None
    ) -> None:
        super().__init__(data, config)
        self._features = features
        self._head = head
        self._symbols = len(self.params.alphabet) + 1

    def steps_per_epoch(self, batch_size: int) -> int:
        steps = super().steps_per_epoch(batch_size)
        return steps if self.data.settings.epochs else max(steps, _FEWEST_STEPS)

    def batches(self, examples: Examples) -> Iterator[Batch]:
        return super().batches(self._features.extract(examples))

    def inputs(self, examples: Examples) -> tuple[tf.Tensor, tf.Tensor]:
        """A backbone may give a frame or two fewer than conversion counted on, and a transcript may need them all."""
        rate = self.data.spec.input.rate
        promised = output_frames(audio_codec.frames(np.rint(examples.column("seconds") * rate), rate)).astype(int)
        clips = [
            np.pad(clip, [(0, count - len(clip)), (0, 0)], "edge") if count > len(clip) else clip
            for clip, count in zip(self._features.read(examples), promised, strict=True)
        ]
        frames = adapter.with_head(tf.constant(padded_stack(clips, 0)), self._head, self._symbols)
        return frames, tf.constant(list(map(len, clips)))

    def masked(self, batch: Tensors) -> tf.Tensor:
        features, of_head = tf.split(batch["inputs"], [-1, self._symbols], 2)
        return tf.concat([audio_augmentation.mask_features(features, batch["frames"], batch["noise"]), of_head], 2)

    def untouched(self, inputs: tuple[tf.Tensor, tf.Tensor], training: bool = False) -> tf.Tensor:
        """A `Network` that gives the pretrained head's own logits."""
        return inputs[0][..., -self._symbols :]


def _to_a_power_of_two(values: np.ndarray, filler: int) -> np.ndarray:
    """Pads the second axis."""
    length = 1 << max(5, (values.shape[1] - 1).bit_length())
    padding = [(0, length - side if axis == 1 else 0) for axis, side in enumerate(values.shape)]
    return np.pad(values, padding, constant_values=filler)
