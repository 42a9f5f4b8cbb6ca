"""Reads and applies an image file's EXIF orientation with TensorFlow operations. TensorFlow's decoders ignore it.

The rule is Pillow's, which ingest follows: EXIF's orientation, or failing that XMP's. It is a number from 1 to 8.
"""

import tensorflow as tf

from tfmill.modalities.bounded_ops import checked
from tfmill.modalities.image import header_ops
from tfmill.modalities.image.header_ops import Format

_EXIF_BYTES = 2**17  # that are searched; in a JPEG, EXIF has at most 64 KiB
_ORIENTATION_TAG = 0x0112
_UNSTATED = 0
_FLIPS = [[False, False], [False, True], [True, True], [True, False]] * 2  # of rows and columns, from orientation 1 on
_MAX_SEGMENTS = 1024  # a JPEG's segments before its pixels, or a WebP's chunks; ordinary files have a dozen
_EXIF_MARK = b"Exif\0\0"
_JPEG_APP1 = 0xE1  # the segment that holds EXIF
_JPEG_START_OF_SCAN = 0xDA  # which the pixels follow


def upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    """Rotates and flips one image as its orientation says. A value outside 1 to 8 leaves it as it is."""
    orientation = tf.where((orientation >= 1) & (orientation <= 8), orientation, 1)
    transposed = tf.cond(orientation >= 5, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    flips = tf.gather(_FLIPS, orientation - 1)
    return tf.reverse(transposed, tf.reshape(tf.where(flips), [-1]))


def of(data: tf.Tensor, file_format: tf.Tensor) -> tf.Tensor:
    """Returns the orientation that a file of any format states, or a number outside 1 to 8 if it states none."""
    readers = {
        Format.JPEG: lambda: _jpeg_metadata(data),
        Format.PNG: lambda: _png_metadata(data),
        Format.EXTENDED_WEBP: lambda: _webp_metadata(data),
    }
    exif, around_xmp = header_ops.by_format(file_format, readers, lambda: (tf.constant(""), tf.constant("")))
    stated = tf.cond(exif == "", lambda: _UNSTATED, lambda: _exif_orientation(exif))
    return tf.cond(stated == _UNSTATED, lambda: _xmp_orientation(around_xmp), lambda: stated)


def _jpeg_metadata(jpeg: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Its EXIF, and the bytes that hold its XMP if it has any; likewise for the other formats."""

    def is_header(position: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        prefix, marker = tf.unstack(_bytes_at(jpeg, position, 2))
        return (prefix == 0xFF) & (marker != _JPEG_START_OF_SCAN)

    def next_segment(position: tf.Tensor, exif: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        _, marker, high_byte, low_byte = tf.unstack(_bytes_at(jpeg, position, 4))
        is_first_exif = (marker == _JPEG_APP1) & (_substring(jpeg, position + 4, 6) == _EXIF_MARK) & (exif == "")
        length = high_byte * 256 + low_byte
        exif += _substring(jpeg, position + 4, tf.where(is_first_exif, length - 2, 0))
        return position + tf.where(marker == 0xFF, 1, 2 + length), exif  # a marker may be padded with 0xFF

    end, exif = tf.while_loop(is_header, next_segment, (2, ""), maximum_iterations=_MAX_SEGMENTS)
    exif = checked(exif, ~is_header(end, exif), f"The JPEG is over the limit of {_MAX_SEGMENTS} segments.")
    return exif, _substring(jpeg, 0, end)


def _png_metadata(png: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Searched for, as walking the chunks would take a step for every 8 KiB of pixels. XMP counts only beside EXIF."""
    candidates = [_after_marker(png, b"eXIf", start) for start in (b"II*\0", b"MM\0*", _EXIF_MARK)]
    candidates.append(_after_marker(png, b"tEXtexif\0", b""))
    exif = tf.strings.join(candidates)
    return exif, tf.where(exif == "", "", png)


def _webp_metadata(webp: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    def is_chunk(position: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return position + 8 <= tf.strings.length(webp)

    def next_chunk(position: tf.Tensor, exif: tf.Tensor, xmp: tf.Tensor) -> tuple[tf.Tensor, ...]:
        stated_length = tf.reduce_sum(tf.cast(_bytes_at(webp, position + 4, 4), tf.int64) * [1, 2**8, 2**16, 2**24])
        remaining_bytes = tf.cast(tf.strings.length(webp) - position, tf.int64)
        length = tf.cast(tf.minimum(stated_length, remaining_bytes), tf.int32)

        def first_body(name: bytes, earlier_body: tf.Tensor) -> tf.Tensor:
            is_first = (_substring(webp, position, 4) == name) & (earlier_body == "")
            return earlier_body + _substring(webp, position + 8, tf.where(is_first, length, 0))

        return position + 8 + length + length % 2, first_body(b"EXIF", exif), first_body(b"XMP ", xmp)

    end, exif, xmp = tf.while_loop(is_chunk, next_chunk, (12, "", ""), maximum_iterations=_MAX_SEGMENTS)
    exif = checked(exif, ~is_chunk(end), f"The WebP is over the limit of {_MAX_SEGMENTS} chunks.")
    return exif, xmp


def _exif_orientation(exif: tf.Tensor) -> tf.Tensor:
    """From the first directory of its TIFF structure."""
    tiff = _substring(exif, tf.where(_substring(exif, 0, 6) == _EXIF_MARK, 6, 0), _EXIF_BYTES)
    raw = tf.cast(tf.io.decode_raw(tiff + "  ", tf.uint8), tf.int32)
    is_little_endian = raw[0] == ord("I")
    first_weight, second_weight = tf.unstack(tf.where(is_little_endian, [1, 256], [256, 1]))
    uint16s = raw[:-1] * first_weight + raw[1:] * second_weight
    last_position = tf.size(uint16s) - 1

    def uint16_at(position: tf.Tensor) -> tf.Tensor:
        return tf.gather(uint16s, tf.minimum(position, last_position))

    directory = uint16_at(tf.where(is_little_endian, 4, 6))
    entries = directory + 2 + 12 * tf.range(uint16_at(directory))
    is_long = uint16_at(entries + 2) == 4  # as some programs write it
    values = uint16_at(entries + tf.where(is_long & ~is_little_endian, 10, 8))
    orientations = tf.where(uint16_at(entries) == _ORIENTATION_TAG, values, _UNSTATED)
    return tf.reduce_max(tf.concat([orientations, [_UNSTATED]], 0))


def _xmp_orientation(text: tf.Tensor) -> tf.Tensor:
    """As in tiff:Orientation="6", or <tiff:Orientation>6."""
    rest = _after_marker(text, b"tiff:Orientation", b"")
    start = tf.where(_substring(rest, 0, 2) == '="', 2, tf.where(_substring(rest, 0, 1) == ">", 1, _EXIF_BYTES))
    return _bytes_at(rest, start, 1)[0] - ord("0")


def _after_marker(data: tf.Tensor, marker: bytes, start: bytes) -> tf.Tensor:
    """What follows the first `marker` that `start` follows, or nothing."""
    pieces = header_ops.split(data, marker + start, 1)
    rest = tf.strings.reduce_join(tf.strings.substr(pieces[1:], 0, _EXIF_BYTES))
    return tf.where(tf.size(pieces) == 2, start + rest, "")


def _substring(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Empty past the end, where `substr` would fail."""
    return tf.strings.substr(data, tf.minimum(start, tf.strings.length(data)), tf.maximum(length, 0))


def _bytes_at(data: tf.Tensor, start: tf.Tensor, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(_substring(data, start, count), tf.uint8, fixed_length=count), tf.int32)
