"""One mean and deviation for both halves and all channels, so that an unchanged input is already a fair answer."""

from typing import ClassVar

import tensorflow as tf

from tfmill.tasks.preprocessing import PREPARED, Constants, Preprocessing, Tensors, normalize, pixel_moments
from tfmill.tasks.restoration.layout import Pairs


class Pictures(Preprocessing[Pairs]):
    INPUT: ClassVar = "image"
    SIZED_BY: ClassVar = ("height", "width")

    def features(self) -> dict[str, tf.DType]:
        return {"image": tf.string, "label": tf.string, "height": tf.int64, "width": tf.int64}

    def analyze(self, inputs: Tensors) -> Tensors:
        def sums(raw: tf.Tensor) -> tf.Tensor:  # from a histogram, which needs no wide copy of a large photo
            counts = tf.math.bincount(tf.cast(tf.io.decode_raw(raw, tf.uint8), tf.int32), minlength=256, dtype=tf.int64)
            return tf.stack([tf.reduce_sum(counts * tf.range(256, dtype=tf.int64) ** power) for power in range(3)])

        each = tf.map_fn(sums, inputs["image"] + inputs["label"], fn_output_signature=tf.TensorSpec([3], tf.int64))
        return pixel_moments(each[..., None])

    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        def flat(raw: tf.Tensor) -> tf.RaggedTensor:
            values = normalize(tf.io.decode_raw(tf.strings.reduce_join(raw), tf.uint8), constants)
            return tf.RaggedTensor.from_row_lengths(values, tf.cast(tf.strings.length(raw), tf.int64))

        outputs = inputs | {name: flat(inputs[name]) for name in ("image", "label")}
        if (own := outputs.pop(PREPARED, None)) is not None:
            outputs["image"] = outputs["image"].with_values(tf.reshape(normalize(own, constants), [-1]))
        return outputs

    def decoded(self, inputs: Tensors) -> tf.Tensor:
        shape = [-1, inputs["height"][0], inputs["width"][0], self.layout.channels]
        return tf.cast(tf.reshape(tf.io.decode_raw(inputs["image"], tf.uint8), shape), tf.float32)

    def batched(self, serialized: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def pair(record: tf.Tensor) -> tuple[tf.Tensor, ...]:
            parsed, layout = self.parse(record), self.layout
            given, target = (tf.io.decode_raw(parsed[name], tf.uint8) for name in ("image", "label"))
            height, width = parsed["height"], parsed["width"]
            enlarged = [height * layout.scale, width * layout.scale, layout.target_channels]
            return tf.reshape(given, [height, width, layout.channels]), tf.reshape(target, enlarged)

        def size(given: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
            return tf.shape(given, tf.int64)[0] * 2**32 + tf.shape(given, tf.int64)[1]

        pairs = serialized.map(pair, num_parallel_calls=tf.data.AUTOTUNE)
        # Only images of one size can share a batch. Blocks bound how many wait for company.
        blocks = pairs.window(16 * batch_size).map(lambda *halves: tf.data.Dataset.zip(*halves))
        return blocks.flat_map(
            lambda block: block.group_by_window(size, lambda _, same: same.batch(batch_size), batch_size)
        )


def to_pixels(values: tf.Tensor, constants: Constants) -> tf.Tensor:
    pixels = tf.cast(values, tf.float32) * constants["deviation"] + constants["mean"]
    rounded = tf.round(tf.debugging.check_numerics(pixels, "The model's output"))
    return tf.cast(tf.clip_by_value(rounded, 0, 255), tf.uint8)
