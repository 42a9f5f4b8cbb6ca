"""Decoding and fitting images with TensorFlow operations, so that a served model does as ingest did."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image import header_ops, image_codec, orientation_ops
from tfmill.modalities.image.image_codec import Pixels

_PIECE = 2**20  # pixels that are widened to 32 bits at a time
_LARGE = 2**27  # values in an image
_MOST_FLOATS = 2**24  # pixels that resizing may hold as floats before it takes another way


def with_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """Turns uint8 images of 1 to 4 channels into grey or colour. Alpha is laid on white."""
    convert = functools.partial(_with_channels, channels=channels)
    result = tf.cond(tf.shape(pixels)[-1] == channels, lambda: pixels, lambda: _each_pixel(convert, pixels))
    return tf.ensure_shape(result, [*[None] * (pixels.shape.rank - 1), channels])


def _each_pixel(function: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(pixels)
    flat = in_pieces(function, tf.reshape(pixels, [-1, shape[-1]]), _PIECE, tf.uint8)
    return tf.reshape(flat, tf.concat([shape[:-1], [tf.shape(flat)[1]]], 0))


def _with_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    count = tf.shape(pixels)[-1]

    def flattened() -> tf.Tensor:
        wide = tf.cast(pixels, tf.int32)
        alpha = wide[..., -1:]
        return tf.cast((wide[..., :-1] * alpha + 255 * (255 - alpha) + 127) // 255, tf.uint8)

    opaque = tf.cond(count % 2 == 0, flattened, lambda: pixels)

    def converted() -> tf.Tensor:
        if channels == 3:
            return tf.concat([opaque] * 3, -1)
        weighted = tf.cast(opaque, tf.int32) * [19595, 38470, 7471]  # ITU-R 601 luma, in 16-bit fixed point
        return tf.cast((tf.reduce_sum(weighted, -1, keepdims=True) + 0x8000) // 0x10000, tf.uint8)

    return tf.cond(tf.shape(opaque)[-1] == channels, lambda: opaque, converted)


def fit(pixels: tf.Tensor, shape: tuple[int, int, int], how: str) -> tf.Tensor:
    """Brings a batch of uint8 images to `shape`, by stretch, crop or pad."""
    return _traced(_fit, tf.uint8, 4, shape, how)(pixels)


@functools.cache
def _traced(function: Callable[..., tf.Tensor], dtype: tf.DType, rank: int, *settings: object) -> Any:
    """A model's signatures share one graph of it. Saving would trace it twice for each use, which takes seconds."""
    graph = tf.function(lambda given: function(given, *settings), autograph=False)
    return graph.get_concrete_function(tf.TensorSpec([None] * rank, dtype))


def _fit(pixels: tf.Tensor, shape: tuple[int, int, int], how: str) -> tf.Tensor:
    pixels = with_channels(header_ops.with_usual_sides(pixels, tf.shape(pixels)[1:3]), shape[2])
    want = tf.constant(shape[:2])

    def resized(one: tf.Tensor) -> tf.Tensor:
        ratios = tf.cast(want, tf.float32) / tf.cast(tf.shape(one)[1:3], tf.float32)
        scale = {"stretch": ratios, "crop": tf.reduce_max(ratios), "pad": tf.reduce_min(ratios)}[how]
        if how == "crop":  # a thin image would be enlarged whole, only to lose its ends
            one = _middle(one, tf.cast(_MOST_FLOATS // want[::-1], tf.float32) / scale)
        size = tf.maximum(tf.cast(tf.round(tf.cast(tf.shape(one)[1:3], tf.float32) * scale), tf.int32), 1)
        scaled = tf.saturate_cast(tf.round(_resize(one, size)), tf.uint8)
        before = tf.abs(size - want) // 2
        if how == "pad":
            return tf.pad(scaled, [[0, 0], *tf.unstack(tf.stack([before, want - size - before], 1)), [0, 0]])
        return scaled[:, before[0] : before[0] + shape[0], before[1] : before[1] + shape[1]]

    fits = tf.reduce_all(tf.shape(pixels)[1:3] == want)
    return tf.ensure_shape(
        tf.cond(fits, lambda: pixels, lambda: in_pieces(resized, pixels, 1, tf.uint8)), [None, *shape]
    )


def _middle(pixels: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """Cuts equally from both ends of a side that is longer than `most` says."""
    have = tf.shape(pixels)[1:3]
    cut = tf.cast(tf.maximum(tf.cast(have, tf.float32) - most, 0), tf.int32) // 2
    return pixels[:, cut[0] : have[0] - cut[0], cut[1] : have[1] - cut[1]]


def _resize(pixels: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """TensorFlow changes the height first, which for a flat image makes many long rows of floats."""

    def on_its_side() -> tf.Tensor:
        turned = tf.image.resize(tf.transpose(pixels, [0, 2, 1, 3]), size[::-1], antialias=True)
        return tf.transpose(turned, [0, 2, 1, 3])

    height_first, width_first = tf.unstack(tf.cast(size, tf.int64) * tf.shape(pixels, tf.int64)[2:0:-1])
    is_flat = height_first > tf.maximum(4 * width_first, _MOST_FLOATS)
    return tf.cond(is_flat, on_its_side, lambda: tf.image.resize(pixels, size, antialias=True))


def fit_array(pixels: Pixels, shape: tuple[int, int, int], how: str) -> Pixels:
    """`fit` for one image in memory."""
    if pixels.shape == shape:
        return pixels
    if pixels.size <= _LARGE or pixels.shape[-1] not in (1, 3):
        return np.asarray(_fitter(shape, how)(pixels[None])).reshape(shape)
    # A channel at a time, as TensorFlow copies its input into a pool of memory that never shrinks.
    planes = np.moveaxis(image_codec.with_channels(pixels, min(pixels.shape[-1], shape[2])), -1, 0)
    fitted = [np.asarray(_fitter((*shape[:2], 1), how)(plane[None, ..., None]))[0] for plane in planes]
    return image_codec.with_channels(np.dstack(fitted), shape[2])


@functools.cache
def _fitter(shape: tuple[int, int, int], how: str) -> Callable[[Pixels], tf.Tensor]:
    def on_cpu(pixels: tf.Tensor) -> tf.Tensor:
        with tf.device("/CPU:0"):
            return _fit(pixels, shape, how)

    function = tf.function(on_cpu, autograph=False)
    return function.get_concrete_function(tf.TensorSpec([None] * 4, tf.uint8))  # type: ignore[no-any-return]


def decode(data: tf.Tensor, bits: int = 16) -> tf.Tensor:
    """One file's bytes to height x width x channels, for `with_channels` or `fit` to finish."""
    return _traced(_decode, tf.string, 0, bits)(data)


def _decode(data: tf.Tensor, bits: int) -> tf.Tensor:
    data = header_ops.permitted(data)
    has = functools.partial(header_ops.has, data)

    def jpeg() -> tf.Tensor:  # the default DCT is faster, and differs from Pillow's by a few levels
        return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")

    def png() -> tf.Tensor:
        file = header_ops.with_few_texts(data)

        def narrowed(wide: tf.Tensor) -> tf.Tensor:
            return tf.cast(tf.minimum(tf.cast(wide, tf.int32) // ([2 ** (bits - 8)] * 3 + [256]), 255), tf.uint8)

        def deep() -> tf.Tensor:
            return _each_pixel(narrowed, tf.io.decode_png(file, 4, dtype=tf.uint16))

        # Below 8 bits, TensorFlow 2.21 makes an opaque image nearly transparent if it is asked to add alpha.
        by_depth = [(has(b"\x10", 24), deep), (has(b"\x08", 24), lambda: tf.io.decode_png(file, 4))]
        return tf.case(by_depth, default=lambda: tf.io.decode_png(file))

    def bmp() -> tf.Tensor:
        return tf.io.decode_bmp(header_ops.true_colour(data))[..., : header_ops.bmp_channels(data)]

    def gif() -> tf.Tensor:
        return tf.io.decode_image(header_ops.first_frame_on_white(data), expand_animations=False)

    def webp() -> tf.Tensor:  # not DecodeWebP: a TF Serving that lacks that operation could not load the model
        return tf.io.decode_image(header_ops.still(data), expand_animations=False)

    decoders = {header_ops.JPEG: jpeg, header_ops.PNG: png, header_ops.BMP: bmp, header_ops.GIF: gif}
    pixels = tf.case([(has(magic), decoder) for magic, decoder in decoders.items()], default=webp)
    upright = orientation_ops.upright(tf.ensure_shape(pixels, [None, None, None]), orientation_ops.of(data))
    return tf.ensure_shape(upright, [None, None, None])


def from_records(serialized: tf.Tensor, finish: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
    """Parses records and passes their images through `finish`, whose results must all have one shape."""
    sides = ("height", "width", "channels")
    spec = {"image": tf.io.FixedLenFeature([], tf.string)} | dict.fromkeys(sides, tf.io.FixedLenFeature([], tf.int64))
    parsed = tf.io.parse_example(serialized, spec)
    images, shapes = parsed["image"], tf.stack([parsed[side] for side in sides], 1)

    def batch(raw: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        count = tf.size(raw, tf.int64)
        return finish(tf.reshape(tf.io.decode_raw(raw, tf.uint8), [count, shape[0], shape[1], shape[2]]))

    def one_by_one() -> tf.Tensor:
        return tf.map_fn(
            lambda x: batch(x[0][None], x[1])[0], (images, shapes), fn_output_signature=dtype, parallel_iterations=1
        )

    return tf.cond(tf.reduce_all(shapes == shapes[:1]), lambda: batch(images, shapes[0]), one_by_one)
