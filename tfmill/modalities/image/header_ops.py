"""Reads image headers with TensorFlow operations, to refuse files that are too large or would be decoded wrongly.

Functions that return the file do so behind an assertion, which fails the request before any decoder runs.
"""

import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.bounded_ops import checked

# The bytes with which each format begins.
JPEG = b"\xff\xd8\xff"
PNG = b"\x89PNG"
BMP = b"BM"
GIF = b"GIF8"

_HEADER_BYTES = 72
_GIF_EXTENSION = 0x21
_GIF_FRAME = 0x2C
_GIF_CONTROL = 0xF9
_GIF_HEADER_BYTES = 13
_BMP_UNCOMPRESSED = b"\0\0\0\0"
_BMP_BITFIELDS = b"\3\0\0\0"
_BMP_BGR_MASKS = b"\0\0\xff\0\0\xff\0\0\xff\0\0\0"
_BMP_ALPHA_MASK = b"\0\0\0\xff"


def has(data: tf.Tensor, magic: bytes, at: int = 0) -> tf.Tensor:
    """Returns whether a file's header has the bytes `magic` at the offset `at`. The file may be shorter than that."""
    padded_header = tf.strings.substr(data, 0, _HEADER_BYTES) + " " * _HEADER_BYTES
    return tf.strings.substr(padded_header, at, len(magic)) == magic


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

    is_webp = has(data, b"RIFF") & has(data, b"WEBP", 8)
    readers = [
        (has(data, JPEG), lambda: tf.io.extract_jpeg_shape(data, tf.int64)[:2]),
        (has(data, PNG) & has(data, b"IHDR", 12), lambda: two_integers(16, [2**24, 2**16, 2**8, 1])),
        (has(data, BMP), bmp),
        (has(data, GIF), gif),
        (is_webp & has(data, b"VP8 ", 12), lambda: two_integers(26, [1, 2**8]) % 2**14),
        (is_webp & has(data, b"VP8L", 12), lossless_webp),
        (is_webp & has(data, b"VP8X", 12), lambda: two_integers(24, [1, 2**8, 2**16]) + 1),
    ]
    # Later TensorFlows decode further formats, whose size would go unchecked.
    is_known = tf.stack([matches for matches, _ in readers])
    index = checked(tf.argmax(is_known, 0, tf.int32), tf.reduce_any(is_known), "Send a JPEG, PNG, GIF, BMP or WebP.")
    sides = tf.switch_case(index, [read for _, read in readers])
    return tf.cast(tf.ensure_shape(sides, [2]), tf.float64)


def with_few_texts(png: tf.Tensor) -> tf.Tensor:
    """Returns the PNG, unless it has too many text chunks: libpng unpacks and keeps each, at up to 8 MB."""
    counts = [tf.size(tf.strings.split(png, name, limits.PNG_TEXT_CHUNKS + 1)) - 1 for name in ("zTXt", "iTXt")]
    return checked(
        png, sum(counts) <= limits.PNG_TEXT_CHUNKS, f"The PNG is over the limit of {limits.PNG_TEXT_CHUNKS} texts."
    )


def still(webp: tf.Tensor) -> tf.Tensor:
    """Returns the WebP, unless it is animated: on decoding its first frame, TensorFlow 2.21 aborts the process."""
    flags = tf.io.decode_raw(webp, tf.uint8, fixed_length=32)[20]
    is_animated = has(webp, b"VP8X", 12) & (flags // 2 % 2 == 1)
    return checked(webp, ~is_animated, "Send a WebP that is not animated.")


def true_colour(bmp: tf.Tensor) -> tf.Tensor:
    """Returns the BMP, if it has 24 or 32 bits in the usual order.

    TensorFlow would return a palette's indices as grey, and takes any bit masks for the usual ones.
    """
    has_usual_masks = has(bmp, _BMP_BITFIELDS, 30) & has(bmp, _BMP_BGR_MASKS, 54)
    is_bgr = has(bmp, _BMP_UNCOMPRESSED, 30) | has_usual_masks
    has_24_or_32_bits = has(bmp, b"\x18\0", 28) | has(bmp, b"\x20\0", 28)
    return checked(bmp, has_24_or_32_bits & is_bgr, "Send a 24-bit BMP, or a PNG.")


def bmp_channels(bmp: tf.Tensor) -> tf.Tensor:
    """Returns 3 or 4. A pixel's fourth byte is padding, unless a header of at least 56 bytes has a mask for alpha."""
    header_bytes = tf.io.decode_raw(bmp, tf.uint8, fixed_length=16)[14]
    has_alpha = has(bmp, _BMP_BITFIELDS, 30) & (header_bytes >= 56) & has(bmp, _BMP_ALPHA_MASK, 66)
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
    return tf.cast(raw[position], tf.int32)


def _palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return flags // 128 * 3 * 2 ** (flags % 8 + 1)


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
