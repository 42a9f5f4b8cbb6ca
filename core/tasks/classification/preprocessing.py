"""Casts pictures to float, and normalizes each channel by the training split's mean and deviation."""

from typing import ClassVar

import tensorflow as tf

from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.preprocessing import (
    PREPARED,
    Constants,
    Preprocessing,
    Tensors,
    normalize,
    pixel_moments,
    pixel_sums,
)


class Pictures(Preprocessing[Classes]):
    INPUT: ClassVar = "image"

    def features(self) -> dict[str, tf.DType]:
        return {"image": tf.string, "label": tf.int64}

    def analyze(self, inputs: Tensors) -> Tensors:
        height, width, channels = self.layout.shape
        pixels = tf.reshape(pixels_of(inputs["image"], self.layout), [-1, height * width, channels])
        return pixel_moments(pixel_sums(pixels))

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        pixels = inputs[PREPARED] if PREPARED in inputs else self.decoded(inputs)
        return {"image": normalize(pixels, constants), "label": inputs["label"]}

    def decoded(self, inputs: Tensors) -> tf.Tensor:
        return tf.cast(pixels_of(inputs["image"], self.layout), tf.float32)

    def batched(self, serialized: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def pair(records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(records)
            return pixels_of(parsed["image"], self.layout), parsed["label"]

        return serialized.batch(batch_size).map(pair, num_parallel_calls=tf.data.AUTOTUNE)


def pixels_of(raw: tf.Tensor, layout: Classes) -> tf.Tensor:
    return tf.reshape(tf.io.decode_raw(raw, tf.uint8), [-1, *layout.shape])


def parse(serialized: list[bytes], layout: Classes) -> tf.Tensor:
    with tf.device("/CPU:0"):
        raw = tf.io.parse_example(tf.constant(serialized), {"image": tf.io.FixedLenFeature([], tf.string)})
        return pixels_of(raw["image"], layout)
