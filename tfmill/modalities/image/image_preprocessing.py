"""Transform for images, which are normalized by channel."""

from typing import ClassVar

import tensorflow as tf

from tfmill.modalities.constants import Constants
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.modalities.preprocessing import (
    USER_RESULT,
    FixedSizePreprocessing,
    Preprocessing,
    Tensors,
    moments,
    moments_of_total,
    power_sums,
)

_BATCHES_PER_BLOCK = 16  # bounds how many pairs wait for others of their size


class ImagePreprocessing(FixedSizePreprocessing[ImageSpec]):
    def stored_values(self, stored: tf.Tensor) -> tf.Tensor:
        return pixels_of(stored, self.spec)

    def analyze(self, inputs: Tensors) -> Constants:
        if self.total_sums is not None:
            return moments_of_total(self.total_sums)
        height, width, channels = self.spec.shape
        pixels = tf.reshape(self.stored_values(inputs["image"]), [-1, height * width, channels])
        return moments(power_sums(pixels))

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        return {"image": constants.normalize(self.after_user_function(inputs)), "label": self.labels(inputs, constants)}

    def rescale(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        return _with_moments_of(result, decoded)


class ImagePairPreprocessing(Preprocessing[ImagePairSpec]):
    """One mean and deviation serve both halves and all channels, so that an unchanged input is a fair prediction."""

    SIZE_FEATURES: ClassVar = ("height", "width")

    def features(self) -> dict[str, tf.DType]:
        return super().features() | {"height": tf.int64, "width": tf.int64}

    def decode(self, inputs: Tensors) -> tf.Tensor:
        shape = [-1, inputs["height"][0], inputs["width"][0], self.spec.channels]
        return tf.cast(tf.reshape(tf.io.decode_raw(inputs["image"], tf.uint8), shape), tf.float32)

    def analyze(self, inputs: Tensors) -> Constants:
        if self.total_sums is not None:
            return moments_of_total(self.total_sums)

        def sums_by_histogram(stored: tf.Tensor) -> tf.Tensor:  # which needs no wide copy of a large photo
            values = tf.cast(tf.io.decode_raw(stored, tf.uint8), tf.int32)
            counts = tf.math.bincount(values, minlength=256, dtype=tf.int64)
            return tf.stack([tf.reduce_sum(counts * tf.range(256, dtype=tf.int64) ** power) for power in range(3)])

        both_halves = inputs["image"] + inputs["label"]
        sums = tf.map_fn(sums_by_histogram, both_halves, fn_output_signature=tf.TensorSpec([3], tf.int64))
        return moments(sums[..., None])

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        def flattened(stored: tf.Tensor) -> tf.RaggedTensor:
            values = constants.normalize(tf.io.decode_raw(tf.strings.reduce_join(stored), tf.uint8))
            return tf.RaggedTensor.from_row_lengths(values, tf.cast(tf.strings.length(stored), tf.int64))

        images = flattened(inputs["image"])
        if USER_RESULT in inputs:
            images = images.with_values(tf.reshape(constants.normalize(inputs[USER_RESULT]), [-1]))
        labels = flattened(inputs["label"])
        return {"image": images, "label": labels, "height": inputs["height"], "width": inputs["width"]}

    def rescale(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        return _with_moments_of(result, decoded)

    def batches(self, records: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        """Only images of one size can share a batch."""
        spec = self.spec

        def pair(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(record)
            input_shape = [parsed["height"], parsed["width"], spec.channels]
            target_shape = [parsed["height"] * spec.scale, parsed["width"] * spec.scale, spec.target_channels]
            return (
                tf.reshape(tf.io.decode_raw(parsed["image"], tf.uint8), input_shape),
                tf.reshape(tf.io.decode_raw(parsed["label"], tf.uint8), target_shape),
            )

        def size_key(image: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
            shape = tf.shape(image, tf.int64)
            return shape[0] * 2**32 + shape[1]

        def batches_of(block: tf.data.Dataset) -> tf.data.Dataset:
            return block.group_by_window(size_key, lambda _, same_size: same_size.batch(batch_size), batch_size)

        pairs = records.map(pair, num_parallel_calls=tf.data.AUTOTUNE)
        blocks = pairs.window(_BATCHES_PER_BLOCK * batch_size).map(lambda *halves: tf.data.Dataset.zip(*halves))
        return blocks.flat_map(batches_of)


def pixels_of(stored: tf.Tensor, spec: ImageSpec) -> tf.Tensor:
    """A batch of the feature `image` as uint8 pixels."""
    return tf.reshape(tf.io.decode_raw(stored, tf.uint8), [-1, *spec.shape])


def _with_moments_of(result: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    """Gives each channel the mean and standard deviation of the pixels, which models and backbones expect."""
    mean, deviation = _channel_moments(result)
    pixel_mean, pixel_deviation = _channel_moments(pixels)
    return (result - mean) * tf.math.divide_no_nan(pixel_deviation, deviation) + pixel_mean


def _channel_moments(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    import tensorflow_transform as tft

    wide = tf.cast(tf.reshape(values, [tf.shape(values)[0], -1, values.shape[-1]]), tf.float64)
    sums = tf.stack([tf.reduce_sum(power, 1) for power in (tf.ones_like(wide), wide, wide * wide)], 1)
    count, total, squares = tf.unstack(tft.sum(sums, reduce_instance_dims=False), 3)
    variance = tf.maximum(squares / count - (total / count) ** 2, 0)
    return tf.cast(total / count, tf.float32), tf.cast(tf.sqrt(variance), tf.float32)
