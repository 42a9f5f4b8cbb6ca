"""Decodes and resizes images with TensorFlow operations, so that a served model preprocesses as ingest did."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image import header_ops, image_codec, orientation_ops
from tfmill.modalities.image.image_codec import Pixels

_PIECE = 2**20  # pixels that are widened to 32 bits at a time
_LARGE = 2**27  # values in an image, beyond which it is resized one channel at a time
_MAX_FLOAT_PIXELS = 2**24  # pixels that resizing may hold as floats before it takes another way


def with_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """Converts uint8 images of 1 to 4 channels to grey (`channels` is 1) or colour (3), composited on white."""
    convert = functools.partial(_convert_channels, channels=channels)
    result = tf.cond(tf.shape(pixels)[-1] == channels, lambda: pixels, lambda: _map_pixels(convert, pixels))
    leading_axes = [None] * (pixels.shape.rank - 1)
    return tf.ensure_shape(result, [*leading_axes, channels])


def _map_pixels(function: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(pixels)
    flat = in_pieces(function, tf.reshape(pixels, [-1, shape[-1]]), _PIECE, tf.uint8)
    return tf.reshape(flat, tf.concat([shape[:-1], [tf.shape(flat)[1]]], 0))


def _convert_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    has_alpha = tf.shape(pixels)[-1] % 2 == 0
    opaque = tf.cond(has_alpha, lambda: _on_white(pixels), lambda: pixels)
    convert = _grey_to_colour if channels == 3 else _colour_to_grey
    return tf.cond(tf.shape(opaque)[-1] == channels, lambda: opaque, lambda: convert(opaque))


def _on_white(pixels: tf.Tensor) -> tf.Tensor:
    values = tf.cast(pixels, tf.int32)
    alpha = values[..., -1:]
    return tf.cast((values[..., :-1] * alpha + 255 * (255 - alpha) + 127) // 255, tf.uint8)


def _grey_to_colour(pixels: tf.Tensor) -> tf.Tensor:
    return tf.concat([pixels] * 3, -1)


def _colour_to_grey(pixels: tf.Tensor) -> tf.Tensor:
    weighted = tf.cast(pixels, tf.int32) * [19595, 38470, 7471]  # ITU-R 601 luma, in 16-bit fixed point
    return tf.cast((tf.reduce_sum(weighted, -1, keepdims=True) + 0x8000) // 0x10000, tf.uint8)


def fit(pixels: tf.Tensor, shape: tuple[int, int, int], how: str) -> tf.Tensor:
    """Brings a batch of uint8 images to one shape, by bilinear resizing with antialiasing.

    Args:
        pixels: Batch x height x width x channels.
        shape: The height, width and channels of the result.
        how: What to do about another aspect ratio: `stretch`, `crop` the centre, or `pad` with black.
    """
    return _traced(_fit, tf.uint8, 4, shape, how)(pixels)


@functools.cache
def _traced(function: Callable[..., tf.Tensor], dtype: tf.DType, rank: int, *settings: object) -> Any:
    """A model's signatures share one graph of `function`. Saving would trace each use twice, which takes seconds."""
    graph = tf.function(lambda tensor: function(tensor, *settings), autograph=False)
    return graph.get_concrete_function(tf.TensorSpec([None] * rank, dtype))


def _fit(pixels: tf.Tensor, shape: tuple[int, int, int], how: str) -> tf.Tensor:
    pixels = header_ops.with_usual_sides(pixels, tf.shape(pixels)[1:3])
    pixels = with_channels(pixels, shape[2])
    target_size = tf.constant(shape[:2])

    def fit_image(image: tf.Tensor) -> tf.Tensor:
        ratios = tf.cast(target_size, tf.float32) / tf.cast(tf.shape(image)[1:3], tf.float32)
        scale = {"stretch": ratios, "crop": tf.reduce_max(ratios), "pad": tf.reduce_min(ratios)}[how]
        if how == "crop":  # a thin image would be enlarged whole, only to lose its ends
            image = _centre_crop(image, tf.cast(_MAX_FLOAT_PIXELS // target_size[::-1], tf.float32) / scale)
        exact_size = tf.cast(tf.shape(image)[1:3], tf.float32) * scale
        size = tf.maximum(tf.cast(tf.round(exact_size), tf.int32), 1)
        resized = tf.saturate_cast(tf.round(_resize(image, size)), tf.uint8)
        margin = tf.abs(size - target_size) // 2
        if how == "pad":
            rows, columns = tf.unstack(tf.stack([margin, target_size - size - margin], 1))
            return tf.pad(resized, [[0, 0], rows, columns, [0, 0]])
        return resized[:, margin[0] : margin[0] + shape[0], margin[1] : margin[1] + shape[1]]

    already_fits = tf.reduce_all(tf.shape(pixels)[1:3] == target_size)
    fitted = tf.cond(already_fits, lambda: pixels, lambda: in_pieces(fit_image, pixels, 1, tf.uint8))
    return tf.ensure_shape(fitted, [None, *shape])


def _centre_crop(pixels: tf.Tensor, max_size: tf.Tensor) -> tf.Tensor:
    size = tf.shape(pixels)[1:3]
    margin = tf.cast(tf.maximum(tf.cast(size, tf.float32) - max_size, 0), tf.int32) // 2
    return pixels[:, margin[0] : size[0] - margin[0], margin[1] : size[1] - margin[1]]


def _resize(pixels: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """TensorFlow changes the height first, which for a flat image makes many long rows of floats."""

    def resize_width_first() -> tf.Tensor:
        transposed = tf.image.resize(tf.transpose(pixels, [0, 2, 1, 3]), size[::-1], antialias=True)
        return tf.transpose(transposed, [0, 2, 1, 3])

    # The pixels of the intermediate image, in either order.
    height_first, width_first = tf.unstack(tf.cast(size, tf.int64) * tf.shape(pixels, tf.int64)[2:0:-1])
    is_flat = height_first > tf.maximum(4 * width_first, _MAX_FLOAT_PIXELS)
    return tf.cond(is_flat, resize_width_first, lambda: tf.image.resize(pixels, size, antialias=True))


def fit_array(pixels: Pixels, shape: tuple[int, int, int], how: str) -> Pixels:
    """Does what `fit` does, on the CPU, for one image in a NumPy array."""
    if pixels.shape == shape:
        return pixels
    if pixels.size <= _LARGE or pixels.shape[-1] not in (1, 3):
        return np.asarray(_traced_cpu_fit(shape, how)(pixels[None])).reshape(shape)
    # A channel at a time, as TensorFlow copies its input into a pool of memory that never shrinks.
    planes = np.moveaxis(image_codec.with_channels(pixels, min(pixels.shape[-1], shape[2])), -1, 0)
    fit_plane = _traced_cpu_fit((*shape[:2], 1), how)
    fitted = [np.asarray(fit_plane(plane[None, ..., None]))[0] for plane in planes]
    return image_codec.with_channels(np.dstack(fitted), shape[2])


@functools.cache
def _traced_cpu_fit(shape: tuple[int, int, int], how: str) -> Callable[[Pixels], tf.Tensor]:
    def on_cpu(pixels: tf.Tensor) -> tf.Tensor:
        with tf.device("/CPU:0"):
            return _fit(pixels, shape, how)

    function = tf.function(on_cpu, autograph=False)
    return function.get_concrete_function(tf.TensorSpec([None] * 4, tf.uint8))  # type: ignore[no-any-return]


def decode(data: tf.Tensor, bits: int = 16) -> tf.Tensor:
    """Decodes one JPEG, PNG, BMP, GIF or WebP file. One that is past a limit or would be misread fails the request.

    Args:
        data: The file's bytes, as a scalar.
        bits: How many bits a 16-bit PNG uses.

    Returns:
        Upright uint8 pixels, height x width x 1 to 4 channels, for `with_channels` or `fit` to finish.
    """
    return _traced(_decode, tf.string, 0, bits)(data)


def _decode(data: tf.Tensor, bits: int) -> tf.Tensor:
    data = header_ops.permitted(data)
    decoders = [
        (header_ops.has(data, header_ops.JPEG), lambda: _decode_jpeg(data)),
        (header_ops.has(data, header_ops.PNG), lambda: _decode_png(data, bits)),
        (header_ops.has(data, header_ops.BMP), lambda: _decode_bmp(data)),
        (header_ops.has(data, header_ops.GIF), lambda: _decode_gif(data)),
    ]
    pixels = tf.case(decoders, default=lambda: _decode_webp(data))
    upright = orientation_ops.upright(tf.ensure_shape(pixels, [None, None, None]), orientation_ops.of(data))
    return tf.ensure_shape(upright, [None, None, None])


def _decode_jpeg(data: tf.Tensor) -> tf.Tensor:
    # The default DCT is faster, and differs from Pillow's by a few levels.
    return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")


def _decode_png(data: tf.Tensor, bits: int) -> tf.Tensor:
    png = header_ops.with_few_texts(data)

    def to_eight_bits(values: tf.Tensor) -> tf.Tensor:
        divisors = [2 ** (bits - 8)] * 3 + [256]  # alpha always uses all 16 bits
        return tf.cast(tf.minimum(tf.cast(values, tf.int32) // divisors, 255), tf.uint8)

    def decode_sixteen_bits() -> tf.Tensor:
        return _map_pixels(to_eight_bits, tf.io.decode_png(png, 4, dtype=tf.uint16))

    by_bit_depth = [
        (header_ops.has(data, b"\x10", 24), decode_sixteen_bits),
        (header_ops.has(data, b"\x08", 24), lambda: tf.io.decode_png(png, 4)),
    ]
    # Below 8 bits, TensorFlow 2.21 makes an opaque image nearly transparent if it is asked to add alpha.
    return tf.case(by_bit_depth, default=lambda: tf.io.decode_png(png))


def _decode_bmp(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_bmp(header_ops.true_colour(data))[..., : header_ops.bmp_channels(data)]


def _decode_gif(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_image(header_ops.first_frame_on_white(data), expand_animations=False)


def _decode_webp(data: tf.Tensor) -> tf.Tensor:
    # Not DecodeWebP: a TF Serving that lacks that operation could not load the model.
    return tf.io.decode_image(header_ops.still(data), expand_animations=False)


def from_records(serialized: tf.Tensor, finish: Callable[[tf.Tensor], tf.Tensor], dtype: tf.DType) -> tf.Tensor:
    """Parses the images in a batch of records, which may differ in shape.

    Args:
        serialized: Serialized `tf.train.Example` messages.
        finish: Preprocesses a batch of uint8 images. Its results must have one shape, whatever the input's.
        dtype: The type that `finish` returns.
    """
    dimensions = ("height", "width", "channels")
    features = {"image": tf.io.FixedLenFeature([], tf.string)}
    features |= dict.fromkeys(dimensions, tf.io.FixedLenFeature([], tf.int64))
    parsed = tf.io.parse_example(serialized, features)
    images = parsed["image"]
    shapes = tf.stack([parsed[dimension] for dimension in dimensions], 1)

    def finish_batch(raw: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        count = tf.size(raw, tf.int64)
        return finish(tf.reshape(tf.io.decode_raw(raw, tf.uint8), [count, shape[0], shape[1], shape[2]]))

    def finish_image(raw_and_shape: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        raw, shape = raw_and_shape
        return finish_batch(raw[None], shape)[0]

    return tf.cond(
        tf.reduce_all(shapes == shapes[:1]),
        lambda: finish_batch(images, shapes[0]),
        lambda: tf.map_fn(finish_image, (images, shapes), fn_output_signature=dtype, parallel_iterations=1),
    )
