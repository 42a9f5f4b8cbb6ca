"""What decoding an image file would cost or get wrong, read from its header with TensorFlow operations."""

import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.bounded_ops import checked

JPEG, PNG, BMP, GIF = b"\xff\xd8\xff", b"\x89PNG", b"BM", b"GIF8"
_GIF_EXTENSION, _GIF_FRAME, _GIF_CONTROL = 0x21, 0x2C, 0xF9
_BGR, _ALPHA = b"\0\0\xff\0\0\xff\0\0\xff\0\0\0", b"\0\0\0\xff"  # a BMP's bit masks
_HEAD = 72  # bytes


def has(data: tf.Tensor, magic: bytes, at: int = 0) -> tf.Tensor:
    return tf.strings.substr(tf.strings.substr(data, 0, _HEAD) + " " * _HEAD, at, len(magic)) == magic


def permitted(data: tf.Tensor) -> tf.Tensor:
    """The file, unless it is past a limit."""
    sides = size(data)
    refusal = f"The image is over the limit of {limits.SERVED_PIXELS:,} pixels. Send a smaller one."
    return with_usual_sides(checked(data, tf.reduce_prod(sides) <= limits.SERVED_PIXELS, refusal), sides)


def with_usual_sides(value: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
    refusal = f"An image's side must have 1 to {limits.PICTURE_SIDE:,} pixels."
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
        frame = tf.strings.substr(data, _first_gif_frame(_bytes(data))[0] + 5, 4)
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


def true_colour(bmp: tf.Tensor) -> tf.Tensor:
    """TensorFlow would return a palette's indices as grey, and takes any bit masks for the usual ones."""
    is_plain = has(bmp, b"\0\0\0\0", 30) | (has(bmp, b"\3\0\0\0", 30) & has(bmp, _BGR, 54))
    return checked(bmp, (has(bmp, b"\x18\0", 28) | has(bmp, b"\x20\0", 28)) & is_plain, "Send a 24-bit BMP, or a PNG.")


def bmp_channels(bmp: tf.Tensor) -> tf.Tensor:
    """A fourth byte is padding, unless a header of at least 56 bytes has a mask for alpha."""
    has_room = tf.io.decode_raw(bmp, tf.uint8, fixed_length=16)[14] >= 56
    return tf.where(has(bmp, b"\3\0\0\0", 30) & has_room & has(bmp, _ALPHA, 66), 4, 3)


def first_frame_on_white(gif: tf.Tensor) -> tf.Tensor:
    """A GIF of the first frame alone, in whose palette the transparent colour is white.

    TensorFlow unpacks all frames, even when it is asked for the first, and it makes transparent pixels black.
    """
    raw = _bytes(gif)
    frame, control = _first_gif_frame(raw)

    def pair(at: int | tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.io.decode_raw(tf.strings.substr(gif, at, 4), tf.uint16, fixed_length=4), tf.int32)

    corner, sides, canvas = pair(frame + 1), pair(frame + 5), pair(6)
    fills_the_canvas = (corner == 0) & (sides >= canvas)
    gif = checked(gif, fills_the_canvas, "Send a GIF whose first frame fills it, or a PNG.")
    shared, own = _palette_bytes(_at(raw, 10)), _palette_bytes(_at(raw, frame + 9))
    end = _after_blocks(raw, frame + 11 + own)
    plain = tf.strings.substr(gif, 0, 13 + shared) + tf.strings.substr(gif, frame, end - frame) + ";"
    is_transparent = (control > 0) & (_at(raw, control + 3) % 2 == 1)
    clear = 3 * _at(raw, control + 6)
    palette, length = tf.where(own > 0, 13 + shared + 10, 13), tf.where(own > 0, own, shared)

    def whitened() -> tf.Tensor:
        at = palette + clear
        return tf.strings.substr(plain, 0, at) + b"\xff\xff\xff" + tf.strings.substr(plain, at + 3, -1)

    return tf.cond(is_transparent & (clear < length), whitened, lambda: plain)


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


def _first_gif_frame(raw: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where it starts, and where the extension that controls it does; 0 if there is none."""

    def is_extension(at: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        # giflib reads on past an empty one, and would find another frame.
        return (_at(raw, at) == _GIF_EXTENSION) & (_at(raw, at + 2) > 0)

    def skip(at: tf.Tensor, control: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _after_blocks(raw, at + 2), tf.where(_at(raw, at + 1) == _GIF_CONTROL, at, control)

    frame, control = tf.while_loop(is_extension, skip, (13 + _palette_bytes(_at(raw, 10)), 0))
    return checked(frame, _at(raw, frame) == _GIF_FRAME, "The GIF is damaged."), control
