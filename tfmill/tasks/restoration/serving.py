"""A restorer's signatures."""

from collections.abc import Callable, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar, cast

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.base import limits
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.bounded_ops import checked
from tfmill.modalities.image import header_ops, image_codec, image_ops
from tfmill.store.results import Tuned
from tfmill.tasks.given import Given, picture
from tfmill.tasks.preprocessing import Constants, Tensors, as_input, normalize, prepared
from tfmill.tasks.restoration.layout import Pairs
from tfmill.tasks.restoration.preprocessing import to_pixels
from tfmill.tasks.serving import Convertible, Network, Prediction, Request, Signature, for_pictures

TILE = 640
MARGIN = 48  # more than the built-in models can see, so that tiles leave no seams
ONE_SIZE = "this model takes only the size that it was trained on, as it sees the whole image (train.model=global)"
Restore = Callable[[tf.Tensor], tf.Tensor]


class Signatures(Convertible[Pairs]):
    ANSWERS_ARE_FILES: ClassVar = True
    OUTPUT: ClassVar = "restored"
    QUANTIZATION_LOSS = MappingProxyType({"psnr": 0.5, "ssim": 0.02, "input_psnr": 0.0, "input_ssim": 0.0})

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        restore = restorer(network, self.layout, constants, _size(tuned))

        def to_files(pixels: tf.Tensor) -> tf.Tensor:
            return tf.map_fn(lambda one: tf.io.encode_png(one, 1), restore(pixels), fn_output_signature=tf.string)

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            def one(data: tf.Tensor) -> tf.Tensor:
                return to_files(image_ops.decode(data, self.layout.bits)[None])[0]

            sizes = tf.map_fn(header_ops.size, image_bytes, fn_output_signature=tf.TensorSpec([2], tf.float64))
            image_bytes = _answerable(image_bytes, tf.reduce_sum(tf.reduce_prod(sizes, 1)), self.layout)
            return {"image_bytes": tf.map_fn(one, image_bytes, parallel_iterations=1)}

        def from_pixels(pixels: tf.Tensor) -> Tensors:
            return {"pixels": restore(pixels)}

        def from_records(examples: tf.Tensor) -> Tensors:
            return {"image_bytes": image_ops.from_records(examples, to_files, tf.string)}

        return for_pictures(from_files, from_pixels, from_records)

    def agree(self, one: Outputs, other: Outputs) -> bool:
        a, b = (
            o["pixels"][0] if "pixels" in o else image_codec.decode(o["image_bytes"][0]).pixels for o in (one, other)
        )
        return bool(np.abs(a.astype(np.int16) - b).max() <= 1)

    def answer_file(self, file: str, out: Path) -> Path:
        return image_codec.name_to_save(file, out)

    def question(self, given: Given, out: Path | None) -> Request:
        found, layout = picture(given, self.layout.bits, keep_alpha=True), self.layout
        colour, alpha = np.split(found.pixels, [1 if found.pixels.shape[-1] < 3 else 3], -1)
        keeps_channels = layout.channels == layout.target_channels
        by_channel = keeps_channels and layout.channels == 1  # a grey model restores each channel by itself

        def answer(outputs: Outputs) -> Prediction:
            restored = np.moveaxis(outputs["pixels"][..., 0], 0, -1) if by_channel else outputs["pixels"][0]
            if keeps_channels:
                restored = image_codec.with_channels(restored, colour.shape[-1])
            if alpha.size:
                restored = np.dstack(
                    [restored, image_codec.resized(alpha, restored.shape[:2], Image.Resampling.BICUBIC)]
                )
            return {"output": str(image_codec.save(restored, found.format, out))} if out else {"pixels": restored}

        if by_channel:
            return Request({"pixels": np.moveaxis(colour, -1, 0)[..., None]}, answer)
        return Request({"pixels": image_codec.with_channels(colour, layout.channels)[None]}, answer)

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        written = [out.with_name(f"{out.name}.png") for out in outs]
        for file, content in zip(written, outputs["image_bytes"], strict=True):
            with files.replacing(file) as partial:
                partial.write_bytes(content)
        return [{"output": str(file)} for file in written]

    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]:
        return (None, *(_size(tuned) or (None, None)), self.layout.channels)

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        def restore(pixels: tf.Tensor) -> tf.Tensor:
            values = network(as_input(pixels, constants)) * constants["deviation"] + constants["mean"]
            return tf.clip_by_value(values, 0, 255)

        return restore

    def from_portable(self, output: np.ndarray) -> Outputs:
        pixels = np.rint(output).clip(0, 255).astype(np.uint8)
        return {"pixels": pixels, "image_bytes": np.array([image_codec.encode_png(one) for one in pixels], object)}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        pairs = zip(one["image_bytes"], other["image_bytes"], strict=True)
        return [self.agree(*({"image_bytes": np.array([file], object)} for file in pair)) for pair in pairs]


def _size(tuned: Tuned) -> list[int] | None:
    return cast(list[int] | None, tuned.get("size"))


def _answerable(request: tf.Tensor, pixels: tf.Tensor, layout: Pairs) -> tf.Tensor:
    """All answers to a request are held until the last is made, and enlarging multiplies their size."""
    most = limits.PIXELS_PER_PICTURE // layout.scale**2
    refusal = f"The request is over this model's limit of {most:,} pixels. Send fewer or smaller images."
    return checked(request, pixels <= most, refusal)


def restorer(network: Network, layout: Pairs, constants: Constants, size: Sequence[int] | None) -> Restore:
    """From a batch of uint8 images to their restored versions. `size` is the only one taken, if given."""

    def at_once(pixels: tf.Tensor) -> tf.Tensor:
        restored = to_pixels(network(normalize(pixels, constants)), constants)
        return tf.ensure_shape(restored, [None, None, None, layout.target_channels])

    @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8)], autograph=False)
    def restore(pixels: tf.Tensor) -> tf.Tensor:
        shape = tf.cast(tf.shape(pixels, tf.int64), tf.float64)
        pixels = header_ops.with_usual_sides(_answerable(pixels, tf.reduce_prod(shape[1:3]), layout), shape[1:3])
        pixels = tf.ensure_shape(image_ops.with_channels(pixels, layout.channels), [None, None, None, layout.channels])
        pixels = prepared(pixels, constants)  # whole, as in training
        if size:
            is_right_size = tf.reduce_all(tf.shape(pixels)[1:3] == size)
            with tf.control_dependencies([tf.debugging.Assert(is_right_size, [ONE_SIZE])]):
                return at_once(tf.ensure_shape(pixels, [None, *size, layout.channels]))
        return _in_strips(lambda strip: _in_strips(at_once, strip, 2, layout), pixels, 1, layout)

    return cast(Restore, restore)


def _in_strips(restore: Restore, pixels: tf.Tensor, axis: int, layout: Pairs) -> tf.Tensor:
    """Restores overlapping strips along one axis, one at a time, and joins their middles."""
    length, scale, before = tf.shape(pixels)[axis], layout.scale, (slice(None),) * axis
    count, to_front = (length + TILE - 1) // TILE, [axis, *(other for other in range(4) if other != axis)]

    def next_strip(index: tf.Tensor, strips: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start = index * TILE
        low = tf.maximum(start - MARGIN, 0)
        restored = restore(pixels[(*before, slice(low, start + TILE + MARGIN))])
        middle = restored[(*before, slice((start - low) * scale, (start - low + TILE) * scale))]
        return index + 1, strips.write(index, tf.transpose(middle, to_front))

    empty = tf.TensorArray(tf.uint8, count, infer_shape=False)
    _, strips = tf.while_loop(lambda index, _: index < count, next_strip, (0, empty), parallel_iterations=1)
    joined = tf.transpose(strips.concat(), np.argsort(to_front))
    return tf.ensure_shape(joined, [None, None, None, layout.target_channels])
