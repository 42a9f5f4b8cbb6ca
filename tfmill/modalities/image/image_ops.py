"""Decodes and resizes images with TensorFlow operations, so that a served model preprocesses as ingest did."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.image import header_ops, image_codec, orientation_ops, value_ranges
from tfmill.modalities.image.decoding import DEFAULT_DECODING, Decoding
from tfmill.modalities.image.header_ops import Format
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.rasters import GREY_OR_COLOUR

_PIECE = 2**20  # pixels that are widened to 32 bits at a time
_LARGE = 2**27  # values in an image, beyond which it is resized one channel at a time
_MAX_FLOAT_PIXELS = 2**24  # pixels that resizing may hold as floats before it takes another way


def with_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """Converts uint8 images of 1 to 4 channels to grey (`channels` is 1) or colour (3), composited on white.

    Any other number of `channels` are bands, which the images must have already.
    """
    leading_axes = [None] * (pixels.shape.rank - 1)
    given = tf.shape(pixels)[-1]
    if channels not in GREY_OR_COLOUR:
        pixels = checked(pixels, given == channels, f"This model takes images with {channels} bands.")
        return tf.ensure_shape(pixels, [*leading_axes, channels])

    def converted() -> tf.Tensor:
        usual = checked(pixels, given <= 4, "This model takes images with 1 to 4 channels.")
        return _map_pixels(functools.partial(_convert_channels, channels=channels), usual)

    return tf.ensure_shape(tf.cond(given == channels, lambda: pixels, converted), [*leading_axes, channels])


def with_bands(pixels: tf.Tensor, bands: tuple[int, ...], stored_channels: int) -> tf.Tensor:
    """Picks `bands`, counted from 1. Images with as many channels as that, or as records have, are left as they are."""
    if not bands:
        return pixels
    given = tf.shape(pixels)[-1]
    are_picked = (given == len(bands)) | (given == stored_channels)
    refusal = f"This model takes images with {max(bands)} bands or more, or with just the {len(bands)} that it uses."
    return tf.cond(are_picked, lambda: pixels, lambda: _picked(checked(pixels, given >= max(bands), refusal), bands))


def _picked(pixels: tf.Tensor, bands: tuple[int, ...]) -> tf.Tensor:
    return tf.gather(pixels, [band - 1 for band in bands], axis=-1)


def _map_pixels(function: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(pixels)
    flat = in_pieces(function, tf.reshape(pixels, [-1, shape[-1]]), _PIECE, tf.uint8)
    return tf.reshape(flat, tf.concat([shape[:-1], [tf.shape(flat)[1]]], 0))


def _convert_channels(pixels: tf.Tensor, channels: int) -> tf.Tensor:
    has_alpha = tf.shape(pixels)[-1] % 2 == 0
    opaque = tf.cond(has_alpha, lambda: _on_white(pixels), lambda: pixels)
    return _as_colour(opaque) if channels == 3 else _as_grey(opaque)


def _on_white(pixels: tf.Tensor) -> tf.Tensor:
    values = tf.cast(pixels, tf.int32)
    alpha = values[..., -1:]
    return tf.cast((values[..., :-1] * alpha + 255 * (255 - alpha) + 127) // 255, tf.uint8)


def _as_colour(pixels: tf.Tensor) -> tf.Tensor:
    return tf.tile(pixels, [1, 3 // tf.shape(pixels)[1]])


def _as_grey(pixels: tf.Tensor) -> tf.Tensor:
    """The weights add up to one, so grey stays as it is."""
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
        scale = _scale(tf.shape(image)[1:3], target_size, how)
        if how == "crop":  # a thin image would be enlarged whole, only to lose its ends
            image = _centre_crop(image, tf.cast(_MAX_FLOAT_PIXELS // target_size[::-1], tf.float32) / scale)
        size = _scaled(tf.shape(image)[1:3], scale)
        resized = tf.saturate_cast(tf.round(_resize(image, size)), tf.uint8)
        margin = tf.abs(size - target_size) // 2
        if how == "pad":
            rows, columns = tf.unstack(tf.stack([margin, target_size - size - margin], 1))
            return tf.pad(resized, [[0, 0], rows, columns, [0, 0]])
        return resized[:, margin[0] : margin[0] + shape[0], margin[1] : margin[1] + shape[1]]

    already_fits = tf.reduce_all(tf.shape(pixels)[1:3] == target_size)
    fitted = tf.cond(already_fits, lambda: pixels, lambda: in_pieces(fit_image, pixels, 1, tf.uint8))
    return tf.ensure_shape(fitted, [None, *shape])


def frame(size: tf.Tensor, shape: tuple[int, int, int], how: str) -> tf.Tensor:
    """Does what `fitting.frame` does, inside a graph."""
    target_size = tf.constant(shape[:2])
    fitted_size = _scaled(size, _scale(size, target_size, how))
    top_left = tf.truncatediv(target_size - fitted_size, 2)
    return tf.concat([top_left[::-1], (top_left + fitted_size)[::-1]], 0)


def _scale(size: tf.Tensor, target_size: tf.Tensor, how: str) -> tf.Tensor:
    ratios = tf.cast(target_size, tf.float32) / tf.cast(size, tf.float32)
    return {"stretch": ratios, "crop": tf.reduce_max(ratios), "pad": tf.reduce_min(ratios)}[how]


def _scaled(size: tf.Tensor, scale: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.cast(tf.round(tf.cast(size, tf.float32) * scale), tf.int32), 1)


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
    if pixels.size <= _LARGE or (pixels.shape[-1] not in GREY_OR_COLOUR and pixels.shape[-1] != shape[2]):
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


def decode(data: tf.Tensor, decoding: Decoding = DEFAULT_DECODING) -> tf.Tensor:
    """Decodes one JPEG, PNG, BMP, GIF or WebP file. One that is past a limit or would be misread fails the request.

    Args:
        data: The file's bytes, as a scalar.
        decoding: The data set's rule for bands, pages and 16-bit values.

    Returns:
        Upright uint8 pixels, height x width x 1 to 4 channels, for `with_channels` or `fit` to finish.
    """
    return _traced(_decode, tf.string, 0, decoding)(data)


def _decode(data: tf.Tensor, decoding: Decoding) -> tf.Tensor:
    data = header_ops.permitted(_holding_the_input(data, decoding))
    file_format = header_ops.format_of(data)
    decoders = {
        Format.JPEG: lambda: _decode_jpeg(data),
        Format.PNG: lambda: _decode_png(data, decoding),
        Format.BMP: lambda: _decode_bmp(data),
        Format.GIF: lambda: _decode_gif(data),
    }
    pixels = header_ops.by_format(file_format, decoders, otherwise=lambda: _decode_webp(data))
    if decoding.bands:
        pixels = _picked(_as_rgba(pixels), tuple(min(band, 4) for band in decoding.bands))
    upright = orientation_ops.upright(
        tf.ensure_shape(pixels, [None, None, None]), orientation_ops.of(data, file_format)
    )
    return tf.ensure_shape(upright, [None, None, None])


def _holding_the_input(data: tf.Tensor, decoding: Decoding) -> tf.Tensor:
    """Returns the file, unless the page or the bands that the model takes cannot be decoded from it here."""
    advice = "Use the signature tensor, tfmill predict, or an upload to tfmill serve, which all take more."
    if decoding.page > 1:
        return _refused(data, f"This signature decodes only first pages, not page {decoding.page}. {advice}")
    if decoding.band_count or decoding.file_bands > 4:
        return _refused(data, f"This signature cannot decode images with {decoding.file_bands} bands. {advice}")
    if decoding.file_bands == 4:
        is_rgba = header_ops.has(data, (header_ops.PNG, 0), (b"\x06", 25))
        return checked(data, is_rgba, f"This signature reads a fourth band only from an RGBA PNG. {advice}")
    if decoding.bands:
        is_png_or_jpeg = tf.reduce_any(header_ops.has(data, (header_ops.PNG, 0), (header_ops.JPEG, 0)))
        return checked(data, is_png_or_jpeg, f"This signature picks bands only from a JPEG or a PNG. {advice}")
    return data


def _refused(data: tf.Tensor, reason: str) -> tf.Tensor:
    never = tf.strings.length(data) < 0  # a constant would fail while the graph is traced
    return checked(data, never, reason)


def _as_rgba(pixels: tf.Tensor) -> tf.Tensor:
    """Repeats grey as red, green and blue. The fourth channel is alpha only if the image has that."""
    count = tf.shape(pixels)[-1]
    colours = tf.where(count < 3, [0, 0, 0], [0, 1, 2])
    return tf.gather(pixels, tf.concat([colours, [count - 1]], 0), axis=-1)


def _decode_jpeg(data: tf.Tensor) -> tf.Tensor:
    # The default DCT is faster, and differs from Pillow's by a few levels.
    return tf.io.decode_jpeg(data, 3, dct_method="INTEGER_ACCURATE")


def _decode_png(data: tf.Tensor, decoding: Decoding) -> tf.Tensor:
    png = header_ops.with_few_texts(data)

    def to_eight_bits(values: tf.Tensor) -> tf.Tensor:
        wide = tf.cast(values, tf.int32)
        if decoding.value_ranges:
            tables, table_of_channel = _tables(decoding)
            return tf.gather(tables, wide + table_of_channel * 2**16)
        alpha_bits = decoding.bits if decoding.bands else 16
        divisors = [2 ** (decoding.bits - 8)] * 3 + [2 ** (alpha_bits - 8)]
        return tf.cast(tf.minimum(wide // divisors, 255), tf.uint8)

    def decode_sixteen_bits() -> tf.Tensor:
        return _map_pixels(to_eight_bits, tf.io.decode_png(png, 4, dtype=tf.uint16))

    def decode_fewer_bits() -> tf.Tensor:
        # TensorFlow 2.21 makes such an image nearly transparent if it is opaque and is asked to add alpha.
        return tf.io.decode_png(png)

    has_16_bits, has_8_bits = tf.unstack(header_ops.has(data, (b"\x10", 24), (b"\x08", 24)))
    branch = tf.where(has_16_bits, 0, tf.where(has_8_bits, 1, 2))
    return tf.switch_case(branch, [decode_sixteen_bits, lambda: tf.io.decode_png(png, 4), decode_fewer_bits])


def _tables(decoding: Decoding) -> tuple[np.ndarray, np.ndarray]:
    """The levels of all 16-bit values, table after table, and which table is for red, green, blue and alpha."""
    ranges = decoding.value_ranges[:4]
    tables = [*map(value_ranges.table, ranges), value_ranges.narrowed(np.arange(2**16), 16)]
    table_of_channel = np.full(4, len(ranges), np.int32)  # transparency always uses all 16 bits
    for position, band in enumerate((decoding.bands or (1, 2, 3))[:4]):
        table_of_channel[min(band, 4) - 1] = position % len(ranges)
    return np.concatenate(tables), table_of_channel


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

    def finish_piece(raw_and_shapes: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        raw, piece_shapes = raw_and_shapes
        height, width, channels = tf.unstack(piece_shapes[0], 3)
        return finish(tf.reshape(tf.io.decode_raw(raw, tf.uint8), [tf.size(raw, tf.int64), height, width, channels]))

    at_once = tf.where(tf.reduce_all(shapes == shapes[:1]), tf.size(images), 1)
    return in_pieces(finish_piece, (images, shapes), at_once, dtype)
