"""What decoding a picture file would cost, read from its header with TensorFlow operations."""

import tensorflow as tf

from tfmill.core.base import limits
from tfmill.core.formats.bounded_ops import checked

JPEG, PNG, BMP, GIF = b"\xff\xd8\xff", b"\x89PNG", b"BM", b"GIF8"
_GIF_EXTENSION, _GIF_FRAME = 0x21, 0x2C


def has(data: tf.Tensor, magic: bytes, at: int = 0) -> tf.Tensor:
    return tf.strings.substr(tf.strings.substr(data, 0, 32) + " " * 32, at, len(magic)) == magic


def permitted(data: tf.Tensor) -> tf.Tensor:
    """The file, unless it is past a limit."""
    sides = size(data)
    refusal = f"The picture is over the limit of {limits.SERVED_PIXELS:,} pixels. Send a smaller one."
    return with_usual_sides(checked(data, tf.reduce_prod(sides) <= limits.SERVED_PIXELS, refusal), sides)


def with_usual_sides(value: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    refusal = f"A picture's side must have 1 to {limits.PICTURE_SIDE:,} pixels."
    return checked(value, (sides >= 1) & (sides <= limits.PICTURE_SIDE), refusal)


def size(data: tf.Tensor) -> tf.Tensor:
    """Its two sides in either order, as float64, whose product cannot wrap around."""
    head = tf.cast(tf.io.decode_raw(data, tf.uint8, fixed_length=32), tf.int64)

    def pair(first: int, weights: list[int]) -> tf.Tensor:
        return tf.reduce_sum(tf.reshape(head[first : first + 2 * len(weights)], [2, -1]) * weights, 1)

    def bmp() -> tf.Tensor:  # a negative height means that the top row comes first
        unsigned = pair(18, [1, 2**8, 2**16, 2**24])
        return tf.minimum(unsigned, 2**32 - unsigned)

    def gif() -> tf.Tensor:  # TensorFlow goes by the frame, whatever the file's header says
        frame = tf.strings.substr(data, _first_gif_frame(_bytes(data)) + 5, 4)
        return tf.cast(tf.io.decode_raw(frame, tf.uint16, fixed_length=4), tf.int64)

    def lossless_webp() -> tf.Tensor:
        return pair(21, [1, 2**8, 2**16, 2**24])[0] // [1, 2**14] % 2**14 + 1

    is_webp = has(data, b"RIFF") & has(data, b"WEBP", 8)
    readers = [
        (has(data, JPEG), lambda: tf.io.extract_jpeg_shape(data, tf.int64)[:2]),
        (has(data, PNG) & has(data, b"IHDR", 12), lambda: pair(16, [2**24, 2**16, 2**8, 1])),
        (has(data, BMP), bmp),
        (has(data, GIF), gif),
        (is_webp & has(data, b"VP8 ", 12), lambda: pair(26, [1, 2**8]) % 2**14),
        (is_webp & has(data, b"VP8L", 12), lossless_webp),
        (is_webp & has(data, b"VP8X", 12), lambda: pair(24, [1, 2**8, 2**16]) + 1),
    ]
    # Later TensorFlows decode further formats, whose size would go unchecked.
    is_known = tf.stack([matches for matches, _ in readers])
    which = checked(tf.argmax(is_known, 0, tf.int32), tf.reduce_any(is_known), "Send a JPEG, PNG, GIF, BMP or WebP.")
    return tf.cast(tf.ensure_shape(tf.switch_case(which, [read for _, read in readers]), [2]), tf.float64)


def with_few_texts(png: tf.Tensor) -> tf.Tensor:
    """libpng unpacks and keeps every compressed text, and each can grow to 8 MB."""
    names = [tf.size(tf.strings.split(png, name, limits.PNG_TEXTS + 1)) - 1 for name in ("zTXt", "iTXt")]
    return checked(png, sum(names) <= limits.PNG_TEXTS, f"The PNG is over the limit of {limits.PNG_TEXTS} texts.")


def still(webp: tf.Tensor) -> tf.Tensor:
    """Asked for the first frame of an animated WebP, TensorFlow 2.21 aborts the whole process."""
    moves = has(webp, b"VP8X", 12) & (tf.io.decode_raw(webp, tf.uint8, fixed_length=32)[20] // 2 % 2 == 1)
    return checked(webp, ~moves, "Send a WebP that is not animated.")


def first_frame_only(gif: tf.Tensor) -> tf.Tensor:
    """TensorFlow unpacks all frames, even when it is asked for the first."""
    raw = _bytes(gif)
    frame = _first_gif_frame(raw)
    return tf.strings.substr(gif, 0, _after_blocks(raw, frame + 11 + _palette_bytes(_at(raw, frame + 9)))) + ";"


def _bytes(data: tf.Tensor) -> tf.Tensor:
    return tf.io.decode_raw(data, tf.uint8)


def _at(raw: tf.Tensor, position: tf.Tensor | int) -> tf.Tensor:
    """Past the end, the request fails."""
    return tf.cast(raw[position], tf.int32)


def _palette_bytes(flags: tf.Tensor) -> tf.Tensor:
    return flags // 128 * 3 * 2 ** (flags % 8 + 1)


def _after_blocks(raw: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """Each block starts with its length, and an empty one is the last."""
    return tf.while_loop(lambda at: _at(raw, at) > 0, lambda at: (at + 1 + _at(raw, at),), (start,))[0] + 1


def _first_gif_frame(raw: tf.Tensor) -> tf.Tensor:
    def is_extension(at: tf.Tensor) -> tf.Tensor:  # giflib reads on past an empty one, and would find another frame
        return (_at(raw, at) == _GIF_EXTENSION) & (_at(raw, at + 2) > 0)

    start = 13 + _palette_bytes(_at(raw, 10))
    (frame,) = tf.while_loop(is_extension, lambda at: (_after_blocks(raw, at + 2),), (start,))
    return checked(frame, _at(raw, frame) == _GIF_FRAME, "The GIF is damaged.")
