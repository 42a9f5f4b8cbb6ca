"""A segmenter's signatures. Its logits are enlarged to the photo's own size before a class is chosen."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import Unreadable, limits
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.image import image_codec, image_ops, mask_codec
from tfmill.store.results import Tuned
from tfmill.tasks.given import Given, picture
from tfmill.tasks.preprocessing import Constants, Tensors, as_input
from tfmill.tasks.segmentation.layout import Masks
from tfmill.tasks.serving import Convertible, Network, Prediction, Request, Signature, for_pictures

_AT_ONCE = 2**19  # pixels in the network
_MOST_LOGITS = 2**28  # in one answer
_SAME = 0.999  # of a mask's pixels
_TOO_LARGE = f"a mask can have at most {limits.SERVED_PIXELS:,} pixels"


class Signatures(Convertible[Masks]):
    ANSWERS_ARE_FILES: ClassVar = True
    OUTPUT: ClassVar = "logits"
    QUANTIZATION_LOSS = MappingProxyType({"miou": 0.01})

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        layout, spec = self.layout, tf.TensorSpec([None] * 4, tf.uint8)
        shape, portable = [None, *layout.shape[:2], layout.outputs], self.portable(network, constants, tuned)
        most = max(1, _MOST_LOGITS // (math.prod(layout.shape[:2]) * layout.outputs))

        @tf.function(input_signature=[spec], autograph=False)
        def logits(pixels: tf.Tensor) -> tf.Tensor:
            def piece(part: tf.Tensor) -> tf.Tensor:
                found = portable(tf.cast(image_ops.fit(part, layout.shape, layout.fit), tf.float32))
                return tf.debugging.check_numerics(found, "The model's output")

            at_once = max(1, _AT_ONCE // math.prod(layout.shape[:2]))
            return tf.ensure_shape(in_pieces(piece, few(pixels), at_once, tf.float32), shape)

        def few(given: tf.Tensor) -> tf.Tensor:
            return checked(given, tf.shape(given)[0] <= most, f"Send at most {most:,} images at once.")

        def to_file(own: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
            return tf.io.encode_png(enlarged(own, size)[..., None])

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            def one(data: tf.Tensor) -> tf.Tensor:
                pixels = image_ops.decode(data, layout.bits)
                return to_file(logits(pixels[None])[0], tf.shape(pixels)[:2])

            return {"mask_bytes": tf.map_fn(one, image_bytes, parallel_iterations=1)}

        def from_pixels(pixels: tf.Tensor) -> Tensors:
            found, size = logits(pixels), tf.shape(pixels)[1:3]
            each = tf.map_fn(
                lambda one: enlarged(one, size), found, fn_output_signature=tf.uint8, parallel_iterations=1
            )
            return {"mask": tf.ensure_shape(each, [None] * 3), "logits": found}

        def from_records(examples: tf.Tensor) -> Tensors:
            found = tf.ensure_shape(image_ops.from_records(few(examples), logits, tf.float32), shape)
            names = ("mask_height", "mask_width", "height", "width")
            parsed = tf.io.parse_example(examples, dict.fromkeys(names, tf.io.FixedLenFeature([], tf.int64, 0)))
            own, stored = tf.split(tf.stack([parsed[name] for name in names], 1), 2, 1)
            sizes = tf.where(own > 0, own, stored)
            each = tf.map_fn(
                lambda x: to_file(*x), (found, sizes), fn_output_signature=tf.string, parallel_iterations=1
            )
            return {"mask_bytes": each, "logits": found}

        usual = for_pictures(from_files, from_pixels, from_records)
        return {name: signature._replace(autograph=False) for name, signature in usual.items()}

    def agree(self, one: Outputs, other: Outputs) -> bool:
        """`one` may be from the `examples` signature, and `other` of the stored image."""
        if "logits" in other:
            return all(self.same_answers(one, other))
        theirs = mask_codec.decode(other["mask_bytes"][0])
        ours = mask_in({"logits": one["logits"]} if "logits" in one else one, 0, theirs.shape)
        return bool(np.mean(ours == theirs) >= _SAME)

    def answer_file(self, file: str, out: Path) -> Path:
        return out.with_name(f"{out.stem if image_codec.suffix(out.name) in image_codec.SUFFIXES else out.name}.png")

    def question(self, given: Given, out: Path | None) -> Request:
        pixels = picture(given, self.layout.bits).pixels
        if math.prod(size := pixels.shape[:2]) > limits.SERVED_PIXELS:
            raise Unreadable(_TOO_LARGE)
        fitted = image_ops.fit_array(pixels, self.layout.shape, self.layout.fit)
        return Request({"pixels": fitted[None]}, lambda outputs: self._answer(mask_in(outputs, 0, size), out))

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        each = zip(outputs["mask_bytes"], outs, strict=True)
        return [self._answer(mask_codec.decode(png), out.with_name(f"{out.name}.png")) for png, out in each]

    def _answer(self, mask: mask_codec.Ids, out: Path | None) -> Prediction:
        shares = {name: float(np.count_nonzero(mask == at) / mask.size) for at, name in enumerate(self.layout.classes)}
        if not out:
            return {"mask": mask, "shares": shares}
        with files.replacing(out) as partial:
            partial.write_bytes(mask_codec.encode(mask))
        return {"output": str(out), "shares": shares}

    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]:
        return (None, *self.layout.shape)

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        return lambda pixels: tf.cast(network(as_input(pixels, constants)), tf.float32)

    def from_portable(self, output: np.ndarray) -> Outputs:
        return {"logits": output}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        ours, theirs = one["logits"], other["logits"]
        is_same = (ours.argmax(-1) == theirs.argmax(-1)) | (np.abs(ours - theirs).max(-1) < 1e-3)
        return list(is_same.mean((1, 2)) >= _SAME)


def mask_in(outputs: Outputs, row: int, size: Sequence[int]) -> mask_codec.Ids:
    """One answer as a mask. An exported file gives only the logits."""
    if "mask_bytes" in outputs:
        return mask_codec.decode(outputs["mask_bytes"][row])
    return np.asarray(_enlarger()(outputs["logits"][row], np.array(size, np.int32)))


@functools.cache
def _enlarger() -> Any:
    specs = [tf.TensorSpec([None] * 3), tf.TensorSpec([2], tf.int32)]
    return tf.function(enlarged, input_signature=specs, autograph=False).get_concrete_function()


def enlarged(logits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The best class of each pixel. A class at a time, so that a large photo takes no more memory with many."""
    is_allowed = tf.reduce_prod(tf.cast(size, tf.float64)) <= limits.SERVED_PIXELS
    size = tf.cast(checked(size, is_allowed, _TOO_LARGE), tf.int32)

    def plane(at: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(logits[:, :, at, None], size)[..., 0]

    def next_class(at: tf.Tensor, best: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, ...]:
        own = plane(at)
        return at + 1, tf.maximum(best, own), tf.where(own > best, tf.cast(at, tf.uint8), mask)

    first, loose = plane(tf.constant(0)), tf.TensorShape([None, None])
    start, shapes = (1, first, tf.zeros_like(first, tf.uint8)), (tf.TensorShape([]), loose, loose)
    return tf.while_loop(lambda at, *_: at < tf.shape(logits)[2], next_class, start, shapes, parallel_iterations=1)[2]
