"""Reads image headers with TensorFlow operations, to refuse files that are too large or would be decoded wrongly.

Functions that return the file do so behind an assertion, which fails the request before any decoder runs.
Every operation here slows the saving, the loading and the first call of each model, so tests are made in batches.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.bounded_ops import checked

JPEG = b"\xff\xd8\xff"  # the bytes with which it begins
PNG = b"\x89PNG"
Mark = tuple[bytes, int]  # some bytes, and their offset in a file's header


class Format(enum.IntEnum):
    """The formats that a model decodes. Later TensorFlows know further ones, whose size would go unchecked."""

    JPEG = 0
    PNG = 1
    BMP = 2
    GIF = 3
    LOSSY_WEBP = 4
    LOSSLESS_WEBP = 5
    EXTENDED_WEBP = 6


_MARKS: dict[Format, tuple[Mark, Mark]] = {  # an empty mark is in every file
    Format.JPEG: ((JPEG, 0), (b"", 0)),
    Format.PNG: ((PNG, 0), (b"IHDR", 12)),
    Format.BMP: ((b"BM", 0), (b"", 0)),
    Format.GIF: ((b"GIF8", 0), (b"", 0)),
    Format.LOSSY_WEBP: ((b"RIFF", 0), (b"WEBPVP8 ", 8)),
    Format.LOSSLESS_WEBP: ((b"RIFF", 0), (b"WEBPVP8L", 8)),
    Format.EXTENDED_WEBP: ((b"RIFF", 0), (b"WEBPVP8X", 8)),
}
_HEADER_BYTES = 72
_GIF_EXTENSION = 0x21
_GIF_FRAME = 0x2C
_GIF_CONTROL = 0xF9
_GIF_HEADER_BYTES = 13
_BMP_UNCOMPRESSED = b"\0\0\0\0"
_BMP_BITFIELDS = b"\3\0\0\0"
_BMP_BGR_MASKS = b"\0\0\xff\0\0\xff\0\0\xff\0\0\0"
_BMP_ALPHA_MASK = b"\0\0\0\xff"


def has(data: tf.Tensor, *marks: Mark) -> tf.Tensor:
    """Returns for each mark whether the file's header has it. The file may be shorter than that."""
    padded_header = tf.strings.substr(data, 0, _HEADER_BYTES) + " " * _HEADER_BYTES
    magics, offsets = zip(*marks, strict=True)
    return tf.strings.substr(padded_header, offsets, list(map(len, magics))) == magics


def format_of(data: tf.Tensor) -> tf.Tensor:
    """Returns the number of the file's `Format`, unless it has none."""
    found = has(data, *(mark for file_format in Format for mark in _MARKS[file_format]))
    matches = tf.reduce_all(tf.reshape(found, [len(Format), 2]), 1)
    return checked(tf.argmax(matches, 0, tf.int32), tf.reduce_any(matches), "Send a JPEG, PNG, GIF, BMP or WebP.")


def by_format(
    file_format: tf.Tensor, branches: Mapping[Format, Callable[[], Any]], otherwise: Callable[[], Any]
) -> Any:
    """Runs the branch for a number from `format_of`, or `otherwise` if it has none."""
    listed = list(branches)
    branch_of_format = [listed.index(each) if each in branches else len(listed) for each in Format]
    return tf.switch_case(tf.gather(branch_of_format, file_format), [*branches.values(), otherwise])


def permitted(data: tf.Tensor) -> tf.Tensor:
    """Returns the file, unless its format is unknown or its size is past a limit."""
    sides = size(data)
    refusal = f"The image is over the limit of {limits.SERVED_PIXELS:,} pixels. Send a smaller one."
    data = checked(data, tf.reduce_prod(sides) <= limits.SERVED_PIXELS, refusal)
    return with_usual_sides(data, sides)


def with_usual_sides(value: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    """Returns `value`, unless one of an image's `sides` is empty or past the limit."""
    refusal = f"An image's side must have 1 to {limits.IMAGE_FILE_SIDE:,} pixels."
    return checked(value, (sides >= 1) & (sides <= limits.IMAGE_FILE_SIDE), refusal)


def size(data: tf.Tensor) -> tf.Tensor:
    """Returns an image file's two sides in either order, as float64, whose product cannot overflow."""
    head = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=32), tf.int64)

    def two_integers(offset: int, place_values: list[int]) -> tf.Tensor:
        digits = tf.reshape(head[offset : offset + 2 * len(place_values)], [2, -1])
        return tf.reduce_sum(digits * place_values, 1)

    def bmp() -> tf.Tensor:  # a negative height means that the top row comes first
        unsigned = two_integers(18, [1, 2**8, 2**16, 2**24])
        return tf.minimum(unsigned, 2**32 - unsigned)

    def gif() -> tf.Tensor:  # TensorFlow goes by the frame, whatever the file's header says
        frame, _ = _first_gif_frame(_bytes(data))
        return tf.cast(_uint16_pair(data, frame + 5), tf.int64)

    def lossless_webp() -> tf.Tensor:  # each side less one, in 14 bits
        return two_integers(21, [1, 2**8, 2**16, 2**24])[0] // [1, 2**14] % 2**14 + 1

    def extended_webp() -> tf.Tensor:
        return two_integers(24, [1, 2**8, 2**16]) + 1

    readers = {
        Format.JPEG: lambda: tf.io.extract_jpeg_shape(data, tf.int64)[:2],
        Format.PNG: lambda: two_integers(16, [2**24, 2**16, 2**8, 1]),
        Format.BMP: bmp,
        Format.GIF: gif,
        Format.LOSSY_WEBP: lambda: two_integers(26, [1, 2**8]) % 2**14,
        Format.LOSSLESS_WEBP: lossless_webp,
    }
    sides = by_format(format_of(data), readers, extended_webp)
    return tf.cast(tf.ensure_shape(sides, [2]), tf.float64)


def with_few_texts(png: tf.Tensor) -> tf.Tensor:
    """Returns the PNG, unless it has too many text chunks: libpng unpacks and keeps each, at up to 8 MB."""
    counts = [tf.size(split(png, name, limits.PNG_TEXT_CHUNKS + 1)) - 1 for name in (b"zTXt", b"iTXt")]
    return checked(
        png, sum(counts) <= limits.PNG_TEXT_CHUNKS, f"The PNG is over the limit of {limits.PNG_TEXT_CHUNKS} texts."
    )


def split(data: tf.Tensor, separator: bytes, most_splits: int) -> tf.Tensor:
    """Returns the pieces between the separators. `tf.strings.split` takes dozens of operations for the same."""
    return tf.raw_ops.StringSplitV2(input=tf.expand_dims(data, 0), sep=separator, maxsplit=most_splits).values


def still(webp: tf.Tensor) -> tf.Tensor:
    """Returns the WebP, unless it is animated: on decoding its first frame, TensorFlow 2.21 aborts the process."""
    flags = tf.io.decode_raw(webp, tf.uint8, fixed_length=32)[20]
    is_animated = has(webp, (b"VP8X", 12))[0] & (flags // 2 % 2 == 1)
    return checked(webp, ~is_animated, "Send a WebP that is not animated.")


def true_colour(bmp: tf.Tensor) -> tf.Tensor:
    """Returns the BMP, if it has 24 or 32 bits in the usual order.

    TensorFlow would return a palette's indices as grey, and takes any bit masks for the usual ones.
    """
    marks = [(_BMP_UNCOMPRESSED, 30), (_BMP_BITFIELDS, 30), (_BMP_BGR_MASKS, 54), (b"\x18\0", 28), (b"\x20\0", 28)]
    is_uncompressed, has_masks, are_masks_usual, has_24_bits, has_32_bits = tf.unstack(has(bmp, *marks))
    is_bgr = is_uncompressed | (has_masks & are_masks_usual)
    return checked(bmp, (has_24_bits | has_32_bits) & is_bgr, "Send a 24-bit BMP, or a PNG.")


def bmp_channels(bmp: tf.Tensor) -> tf.Tensor:
    """Returns 3 or 4. A pixel's fourth byte is padding, unless a header of at least 56 bytes has a mask for alpha."""
    header_bytes = tf.io.decode_raw(bmp, tf.uint8, fixed_length=16)[14]
    has_alpha = tf.reduce_all(has(bmp, (_BMP_BITFIELDS, 30), (_BMP_ALPHA_MASK, 66))) & (header_bytes >= 56)
    return tf.where(has_alpha, 4, 3)


def first_frame_on_white(gif: tf.Tensor) -> tf.Tensor:
    """Returns a GIF of the first frame alone, in whose palette the transparent colour is white.

    TensorFlow unpacks all frames, even when it is asked for the first, and it makes transparent pixels black.
    """
    raw = _bytes(gif)
    frame, control = _first_gif_frame(raw)
    frame_corner = _uint16_pair(gif, frame + 1)
    frame_size = _uint16_pair(gif, frame + 5)
    canvas_size = _uint16_pair(gif, 6)
    fills_the_canvas = (frame_corner == 0) & (frame_size >= canvas_size)
    gif = checked(gif, fills_the_canvas, "Send a GIF whose first frame fills it, or a PNG.")

    global_palette_bytes = _palette_bytes(_byte_at(raw, 10))
    local_palette_bytes = _palette_bytes(_byte_at(raw, frame + 9))
    header_end = _GIF_HEADER_BYTES + global_palette_bytes
    frame_end = _after_blocks(raw, frame + 11 + local_palette_bytes)
    single_frame = tf.strings.substr(gif, 0, header_end) + tf.strings.substr(gif, frame, frame_end - frame) + ";"

    has_transparency = (control > 0) & (_byte_at(raw, control + 3) % 2 == 1)
    transparent_offset = 3 * _byte_at(raw, control + 6)
    has_local_palette = local_palette_bytes > 0
    palette_start = tf.where(has_local_palette, header_end + 10, _GIF_HEADER_BYTES)
    palette_bytes = tf.where(has_local_palette, local_palette_bytes, global_palette_bytes)

    def whitened() -> tf.Tensor:
        position = palette_start + transparent_offset
        before = tf.strings.substr(single_frame, 0, position)
        after = tf.strings.substr(single_frame, position + 3, -1)
        return before + b"\xff\xff\xff" + after

    return tf.cond(has_transparency & (transparent_offset < palette_bytes), whitened, lambda: single_frame)


def _uint16_pair(data: tf.Tensor, position: tf.Tensor | int) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(tf.strings.substr(data, position, 4), tf.uint16, fixed_length=4), tf.int32)


def _bytes(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_raw(data, tf.uint8)


def _byte_at(raw: tf.Tensor, position: tf.Tensor | int) -> tf.Tensor:
    """Past the end, the request fails."""
    return tf.cast(tf.gather(raw, position), tf.int32)


def _palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return tf.gather([byte // 128 * 3 * 2 ** (byte % 8 + 1) for byte in range(256)], flags)


def _after_blocks(raw: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """Where a GIF's run of data blocks ends. Each block starts with its length, and an empty one is the last."""
    (last_block,) = tf.while_loop(
        lambda position: _byte_at(raw, position) > 0,
        lambda position: (position + 1 + _byte_at(raw, position),),
        (start,),
    )
    return last_block + 1


def _first_gif_frame(raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where it starts, and where the extension that controls it does; 0 if there is none."""

    def is_extension(position: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        # giflib reads on past an empty one, and would find another frame.
        return (_byte_at(raw, position) == _GIF_EXTENSION) & (_byte_at(raw, position + 2) > 0)

    def skip(position: tf.Tensor, control: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _after_blocks(raw, position + 2), tf.where(
            _byte_at(raw, position + 1) == _GIF_CONTROL, position, control
        )

    header_end = _GIF_HEADER_BYTES + _palette_bytes(_byte_at(raw, 10))
    frame, control = tf.while_loop(is_extension, skip, (header_end, 0))
    return checked(frame, _byte_at(raw, frame) == _GIF_FRAME, "The GIF is damaged."), control
