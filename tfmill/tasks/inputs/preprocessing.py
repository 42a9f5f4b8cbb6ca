"""Transform for each input: images are normalized by channel, and spectrograms by band. The label passes through."""

import abc
from typing import ClassVar

import tensorflow as tf

from tfmill.modalities.audio import audio_ops
from tfmill.store.results import IN_FLOATS
from tfmill.tasks.inputs.layout import J, Joined
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.sounded import Sounded
from tfmill.tasks.preprocessing import PREPARED, Constants, Preprocessing, Tensors, normalize, pixel_moments, pixel_sums

_STEPS = 100  # log-mel values are summed as whole hundredths


class _OfOneSize(Preprocessing[J]):
    @abc.abstractmethod
    def values(self, raw: tf.Tensor) -> tf.Tensor: ...

    def features(self) -> dict[str, tf.DType]:
        return {self.INPUT: tf.string, "label": tf.as_dtype(self.layout.LABEL_TYPE)}

    def decoded(self, inputs: Tensors) -> tf.Tensor:
        return tf.cast(self.values(inputs[self.INPUT]), tf.float32)

    def own_or_decoded(self, inputs: Tensors) -> tf.Tensor:
        return inputs[PREPARED] if PREPARED in inputs else self.decoded(inputs)

    def batched(self, serialized: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def pair(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(records)
            return self.values(parsed[self.INPUT]), self.layout.label_tensor(parsed["label"])

        return serialized.batch(batch_size).map(pair, num_parallel_calls=tf.data.AUTOTUNE)


class Pictures(_OfOneSize[Pictured]):
    INPUT: ClassVar = "image"

    def values(self, raw: tf.Tensor) -> tf.Tensor:
        return pixels_of(raw, self.layout)

    def analyze(self, inputs: Tensors) -> Tensors:
        height, width, channels = self.layout.shape
        return pixel_moments(pixel_sums(tf.reshape(self.values(inputs["image"]), [-1, height * width, channels])))

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        image = normalize(self.own_or_decoded(inputs), constants)
        return {"image": image, "label": self.layout.label_tensor(inputs["label"])}


class Clips(_OfOneSize[Sounded]):
    INPUT: ClassVar = "audio"

    def values(self, raw: tf.Tensor) -> tf.Tensor:
        return tf.reshape(audio_ops.from_pcm(raw), [-1, self.layout.length])

    def analyze(self, inputs: Tensors) -> Tensors:
        whole = tf.round(_log_mel(self.own_or_decoded(inputs), self.layout) * _STEPS)
        return {name: value / _STEPS for name, value in pixel_moments(pixel_sums(whole)).items()}

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        spectrogram = spectrograms(self.own_or_decoded(inputs), self.layout, constants)
        return {"spectrogram": spectrogram, "label": self.layout.label_tensor(inputs["label"])}

    def rescaled(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        return result  # the bands' moments are taken after it


def spectrograms(waveforms: tf.Tensor, layout: Sounded, constants: Constants) -> tf.Tensor:
    with tf.name_scope(IN_FLOATS):
        bands = _log_mel(waveforms, layout)
    return tf.reshape(normalize(bands, constants), [-1, *layout.shape])


def _log_mel(waveforms: tf.Tensor, layout: Sounded) -> tf.Tensor:
    return audio_ops.portable_log_mel(waveforms, layout.rate, layout.step)


def pixels_of(raw: tf.Tensor, layout: Joined) -> tf.Tensor:
    return tf.reshape(tf.io.decode_raw(raw, tf.uint8), [-1, *layout.shape])


def parse(serialized: list[bytes], layout: Joined) -> tf.Tensor:
    """The images of these records."""
    with tf.device("/CPU:0"):
        raw = tf.io.parse_example(tf.constant(serialized), {"image": tf.io.FixedLenFeature([], tf.string)})
        return pixels_of(raw["image"], layout)
