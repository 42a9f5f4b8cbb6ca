"""Which way up an image file is meant, read with TensorFlow operations. TensorFlow's decoders ignore it.

The rule is Pillow's, which ingest follows: EXIF's orientation, or failing that XMP's. It is a number from 1 to 8.
"""

import tensorflow as tf

from tfmill.modalities.bounded_ops import checked
from tfmill.modalities.image import header_ops

_WINDOW = 2**17  # bytes of EXIF that are looked at; in a JPEG it has at most 64 KiB
_ORIENTATION = 0x0112
_UNSTATED = 0
_MOST_PARTS = 1024  # a JPEG's segments before its pixels, or a WebP's chunks; ordinary files have a dozen
_EXIF_MARK = b"Exif\0\0"


def upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    orientation = tf.where((orientation >= 1) & (orientation <= 8), orientation, 1)
    turned = tf.cond(orientation >= 5, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    upside_down, mirrored = (orientation - 1) % 4 >= 2, orientation % 4 >= 2
    return tf.reverse(turned, tf.boolean_mask([0, 1], tf.stack([upside_down, mirrored])))


def of(data: tf.Tensor) -> tf.Tensor:
    """For a file of any format that the graph decodes."""
    finders = [
        (header_ops.has(data, header_ops.JPEG), lambda: _of_jpeg(data)),
        (header_ops.has(data, header_ops.PNG), lambda: _of_png(data)),
        (header_ops.has(data, b"VP8X", 12), lambda: _of_webp(data)),
    ]
    exif, around_xmp = tf.case(finders, default=lambda: (tf.constant(""), tf.constant("")))
    stated = tf.cond(exif == "", lambda: _UNSTATED, lambda: _in_exif(exif))
    return tf.cond(stated == _UNSTATED, lambda: _in_xmp(around_xmp), lambda: stated)


def _of_jpeg(jpeg: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Its EXIF, and the bytes that hold its XMP if it has any; likewise below."""

    def is_header(at: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        first, kind = tf.unstack(_bytes_at(jpeg, at, 2))
        return (first == 0xFF) & (kind != 0xDA)  # which starts the pixels

    def next_segment(at: tf.Tensor, exif: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        _, kind, high, low = tf.unstack(_bytes_at(jpeg, at, 4))
        is_exif = (kind == 0xE1) & (_part(jpeg, at + 4, 6) == _EXIF_MARK) & (exif == "")
        length = high * 256 + low
        found = _part(jpeg, at + 4, tf.where(is_exif, length - 2, 0))
        return at + tf.where(kind == 0xFF, 1, 2 + length), exif + found  # a marker may be padded with 0xFF

    end, exif = tf.while_loop(is_header, next_segment, (2, ""), maximum_iterations=_MOST_PARTS)
    exif = checked(exif, ~is_header(end, exif), f"The JPEG is over the limit of {_MOST_PARTS} segments.")
    return exif, _part(jpeg, 0, end)


def _of_png(png: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Searched for, as walking the chunks would take a step for every 8 KiB of pixels. XMP counts only beside EXIF."""
    starts = (b"II*\0", b"MM\0*", _EXIF_MARK)
    exif = tf.strings.join([_from(png, b"eXIf", start) for start in starts] + [_from(png, b"tEXtexif\0", b"")])
    return exif, tf.where(exif == "", "", png)


def _of_webp(webp: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    def is_chunk(at: tf.Tensor, *_: tf.Tensor) -> tf.Tensor:
        return at + 8 <= tf.strings.length(webp)

    def next_chunk(at: tf.Tensor, exif: tf.Tensor, xmp: tf.Tensor) -> tuple[tf.Tensor, ...]:
        stated = tf.reduce_sum(tf.cast(_bytes_at(webp, at + 4, 4), tf.int64) * [1, 2**8, 2**16, 2**24])
        length = tf.cast(tf.minimum(stated, tf.cast(tf.strings.length(webp) - at, tf.int64)), tf.int32)
        exif, xmp = (
            found + _part(webp, at + 8, tf.where((_part(webp, at, 4) == name) & (found == ""), length, 0))
            for name, found in ((b"EXIF", exif), (b"XMP ", xmp))
        )
        return at + 8 + length + length % 2, exif, xmp

    end, exif, xmp = tf.while_loop(is_chunk, next_chunk, (12, "", ""), maximum_iterations=_MOST_PARTS)
    return checked(exif, ~is_chunk(end), f"The WebP is over the limit of {_MOST_PARTS} chunks."), xmp


def _in_exif(exif: tf.Tensor) -> tf.Tensor:
    """From the first directory of its TIFF structure."""
    tiff = _part(exif, tf.where(_part(exif, 0, 6) == _EXIF_MARK, 6, 0), _WINDOW)
    raw = tf.cast(tf.io.decode_raw(tiff + " ", tf.uint8), tf.int32)
    is_little_endian = raw[0] == ord("I")

    def short(position: tf.Tensor) -> tf.Tensor:
        first, second = (tf.gather(raw, tf.minimum(position + step, tf.size(raw) - 1)) for step in (0, 1))
        return tf.where(is_little_endian, first + 256 * second, 256 * first + second)

    directory = short(tf.where(is_little_endian, 4, 6))
    entries = directory + 2 + 12 * tf.range(short(directory))
    is_long = short(entries + 2) == 4  # as some programs write it
    values = short(entries + tf.where(is_long & ~is_little_endian, 10, 8))
    return tf.reduce_max(tf.concat([tf.where(short(entries) == _ORIENTATION, values, _UNSTATED), [_UNSTATED]], 0))


def _in_xmp(text: tf.Tensor) -> tf.Tensor:
    """As in tiff:Orientation="6", or <tiff:Orientation>6."""
    rest = _from(text, b"tiff:Orientation", b"")
    start = tf.where(_part(rest, 0, 2) == '="', 2, tf.where(_part(rest, 0, 1) == ">", 1, _WINDOW))
    return _bytes_at(rest, start, 1)[0] - ord("0")


def _from(data: tf.Tensor, mark: bytes, start: bytes) -> tf.Tensor:
    """What follows the first `mark` that `start` follows, or nothing."""
    pieces = tf.raw_ops.StringSplitV2(input=data[None], sep=mark + start, maxsplit=1).values
    return tf.where(tf.size(pieces) == 2, start + _part(tf.concat([[""], pieces], 0)[-1], 0, _WINDOW), "")


def _part(data: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Empty past the end, where `substr` would fail."""
    return tf.strings.substr(data, tf.minimum(start, tf.strings.length(data)), tf.maximum(length, 0))


def _bytes_at(data: tf.Tensor, start: tf.Tensor, count: int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(_part(data, start, count), tf.uint8, fixed_length=count), tf.int32)
