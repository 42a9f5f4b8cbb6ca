"""Images of any size as the input of an image-to-image network, which sees a large one tile by tile."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.bounded_ops import checked
from tfmill.modalities.constants import Constants
from tfmill.modalities.image import header_ops, image_inputs, image_ops
from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.modalities.modality import Signature, TensorFunction
from tfmill.modalities.preprocessing import Tensors

TILE = 640  # pixels
MARGIN = 48  # more than the built-in models can see, so that tiles leave no seams
ONE_SIZE = "this model takes only the size that it was trained on, as it sees the whole image (train.model=global)"


class ImagePairModality(image_inputs.BaseImageModality[ImagePairSpec]):
    def image_to_image(
        self, network: TensorFunction, constants: Constants, size: Sequence[int] | None
    ) -> TensorFunction:
        """Wraps a network as a function from a batch of uint8 images to their uint8 outputs.

        Args:
            network: Takes and gives normalized images.
            constants: Transform's.
            size: The only height and width that the network takes, if it is not fully convolutional.
        """
        spec = self.spec

        def in_one_piece(pixels: tf.Tensor) -> tf.Tensor:
            output = _to_pixels(network(constants.normalize(pixels)), constants)
            return tf.ensure_shape(output, [None, None, None, spec.target_channels])

        def in_tiles(pixels: tf.Tensor) -> tf.Tensor:
            return self._in_strips(lambda strip: self._in_strips(in_one_piece, strip, axis=2), pixels, axis=1)

        @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8)], autograph=False)
        def run(pixels: tf.Tensor) -> tf.Tensor:
            sides = tf.cast(tf.shape(pixels, tf.int64), tf.float64)[1:3]
            pixels = header_ops.with_usual_sides(self._within_limit(pixels, tf.reduce_prod(sides)), sides)
            pixels = image_ops.with_bands(pixels, spec.bands, spec.channels)
            pixels = tf.ensure_shape(image_ops.with_channels(pixels, spec.channels), [None, None, None, spec.channels])
            pixels = constants.preprocess(pixels)  # the whole image, as in training
            if not size:
                return in_tiles(pixels)
            pixels = checked(pixels, tf.shape(pixels)[1:3] == list(size), ONE_SIZE)
            return in_one_piece(tf.ensure_shape(pixels, [None, *size, spec.channels]))

        return cast(TensorFunction, run)

    def signatures(self, image_to_image: TensorFunction) -> dict[str, Signature]:
        """The three signatures around a function from `image_to_image`. Files and records come back as PNG files."""

        def to_files(pixels: tf.Tensor) -> tf.Tensor:
            outputs = image_to_image(pixels)
            return tf.map_fn(lambda image: tf.io.encode_png(image, 1), outputs, fn_output_signature=tf.string)

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            sizes = tf.map_fn(header_ops.size, image_bytes, fn_output_signature=tf.TensorSpec([2], tf.float64))
            image_bytes = self._within_limit(image_bytes, tf.reduce_sum(tf.reduce_prod(sizes, 1)))
            return {"image_bytes": image_inputs.map_files(image_bytes, self.spec.decoding, to_files, tf.string)}

        def from_pixels(pixels: tf.Tensor) -> Tensors:
            return {"pixels": image_to_image(pixels)}

        def from_records(examples: tf.Tensor) -> Tensors:
            return {"image_bytes": tf.ensure_shape(image_ops.from_records(examples, to_files, tf.string), [None])}

        return image_inputs.signatures(from_files, from_pixels, from_records)

    def _within_limit(self, request: tf.Tensor, pixel_count: tf.Tensor) -> tf.Tensor:
        """All outputs of a request are held until the last is made, and enlarging multiplies their size."""
        most = limits.PIXELS_PER_IMAGE // self.spec.scale**2
        refusal = f"The request is over this model's limit of {most:,} pixels. Send fewer or smaller images."
        return checked(request, pixel_count <= most, refusal)

    def _in_strips(self, function: TensorFunction, pixels: tf.Tensor, axis: int) -> tf.Tensor:
        """Applies the function to overlapping strips along one axis, one at a time, and joins their middles."""
        scale = self.spec.scale
        count = (tf.shape(pixels)[axis] + TILE - 1) // TILE
        axes_before = (slice(None),) * axis
        axis_first = [axis, *(other for other in range(4) if other != axis)]

        def next_strip(index: tf.Tensor, strips: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            start = index * TILE
            margin = tf.minimum(start, MARGIN)
            output = function(pixels[(*axes_before, slice(start - margin, start + TILE + MARGIN))])
            middle = output[(*axes_before, slice(margin * scale, (margin + TILE) * scale))]
            return index + 1, strips.write(index, tf.transpose(middle, axis_first))

        empty = tf.TensorArray(tf.uint8, count, infer_shape=False)
        _, strips = tf.while_loop(lambda index, _: index < count, next_strip, (0, empty), parallel_iterations=1)
        joined = tf.transpose(strips.concat(), np.argsort(axis_first))
        return tf.ensure_shape(joined, [None, None, None, self.spec.target_channels])


def _to_pixels(normalized: tf.Tensor, constants: Constants) -> tf.Tensor:
    pixels = constants.denormalize(tf.cast(normalized, tf.float32))
    rounded = tf.round(tf.debugging.check_numerics(pixels, "The model's output"))
    return tf.cast(tf.clip_by_value(rounded, 0, 255), tf.uint8)
