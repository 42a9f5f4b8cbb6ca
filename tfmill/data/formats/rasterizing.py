"""Turns polygons, run lengths and bitmaps into pixels. Polygons cover the same pixels as in pycocotools."""

import base64
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfmill.base import Unreadable, limits
from tfmill.modalities.image import image_codec, mask_codec

# pycocotools checks nothing, keeps coordinates in 32 bits, and needs 80 bytes for each pixel of a perimeter.
_MAX_COORDINATE = 10 * limits.IMAGE_FILE_SIDE
_MAX_PERIMETER = 2_000_000
_MAX_DIGITS = 7  # of a compressed count, which has 32 bits


class Canvas:
    """A mask that is being drawn.

    Attributes:
        codes: Each pixel's code, height x width. It starts as 0.
    """

    def __init__(self, width: int, height: int) -> None:
        self._by_columns = np.zeros(width * height, np.int32)
        self.codes: mask_codec.Codes = self._by_columns.reshape(width, height).T

    def fill_polygon(self, corners: np.ndarray, code: int) -> None:
        """Fills a polygon, whose corners are rows of x and y. One of fewer than three corners covers nothing.

        Raises:
            Unreadable: If a coordinate is not finite, or absurdly large.
        """
        from pycocotools import mask as coco_mask

        if len(corners) < 3:
            return
        if not (np.abs(corners) < _MAX_COORDINATE).all():
            raise Unreadable("a polygon has a corner that is not a number, or far outside the image")
        if np.abs(corners - np.roll(corners, 1, 0)).max(1).sum() > _MAX_PERIMETER:
            raise Unreadable(f"a polygon's outline is longer than {_MAX_PERIMETER:,} pixels")
        (encoded,) = coco_mask.frPyObjects([corners.ravel().tolist()], *self.codes.shape)
        # Filling run by run costs as much as the polygon is large. Decoding it would cost a whole image each time.
        ends = np.cumsum(_decompressed(encoded["counts"])).tolist()
        for start, end in zip(ends[::2], ends[1::2], strict=False):
            self._by_columns[start:end] = code

    def fill_window(self, inside: NDArray[np.bool_], left: int, top: int, size: tuple[int, int], code: int) -> None:
        """Fills the true pixels of a window that lies at (left, top) in an image of this width and height."""
        height, width = self.codes.shape
        rows, window_rows = _overlap(height, size[1], top, inside.shape[0])
        columns, window_columns = _overlap(width, size[0], left, inside.shape[1])
        self.codes[rows, columns][inside[window_rows][:, window_columns]] = code


def of_run_lengths(counts: Sequence[int] | str, lines: int, line_length: int) -> NDArray[np.bool_]:
    """Returns which pixels the runs cover, lines x line_length. The first run is outside the region.

    Raises:
        Unreadable: If the counts are damaged, or do not add up to the size.
    """
    if min(lines, line_length) < 0 or lines * line_length > limits.SERVED_PIXELS:
        raise Unreadable(f"run lengths have the impossible size {lines} by {line_length}")
    lengths = _decompressed(counts.encode(errors="replace")) if isinstance(counts, str) else np.array(counts, object)
    are_whole = lengths.ndim == 1 and all(isinstance(length, int) and length >= 0 for length in lengths.tolist())
    if not are_whole or lengths.sum() != lines * line_length:
        raise Unreadable(f"run lengths are damaged: they do not add up to {lines * line_length:,} pixels")
    is_inside = np.arange(len(lengths)) % 2 == 1
    return np.repeat(is_inside, lengths.astype(np.int64)).reshape(lines, line_length)


def of_bitmap(encoded: str) -> NDArray[np.bool_]:
    """Returns which pixels of an image file in Base64 are not black.

    Raises:
        Unreadable: If that is no image.
    """
    try:
        with image_codec.opened(base64.b64decode(encoded)) as image:
            return np.asarray(image.convert("L")) > 0
    except (ValueError, Unreadable) as error:
        raise Unreadable(f"the bitmap of a region: {error}") from error


def _overlap(length: int, stated_length: int, start: int, window_length: int) -> tuple[slice, np.ndarray]:
    """Along one axis, returns the canvas's pixels that a window covers, and the nearest pixel of the window to each."""
    start = int(np.clip(float(start), -_MAX_COORDINATE, _MAX_COORDINATE))
    nearest = (2 * np.arange(length) + 1) * stated_length // (2 * length) - start
    first, last = np.searchsorted(nearest, [0, window_length])
    return slice(first, last), nearest[first:last]


def _decompressed(text: bytes) -> NDArray[np.int64]:
    """Parses COCO's compressed counts. pycocotools' own parser reads past the end of a text that is cut short.

    A character is 48, plus five bits of a number, plus 32 if more of it follows. The lowest bits come first, and the
    highest is the sign. From the fourth on, a number is the difference from the count two places before.
    """
    digits = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not len(digits) or digits.min() < 0 or digits.max() >= 64 or digits[-1] >= 32:
        raise Unreadable("run lengths are damaged: they are not in COCO's compressed form")
    lasts = np.flatnonzero(digits < 32)
    digit_counts = np.diff(lasts, prepend=-1)
    if digit_counts.max() > _MAX_DIGITS:
        raise Unreadable("run lengths are damaged: one has more than 32 bits")
    firsts = lasts - digit_counts + 1
    places = np.arange(len(digits)) - np.repeat(firsts, digit_counts)
    counts = np.add.reduceat((digits & 31) << 5 * places, firsts)
    counts -= (digits[lasts] >> 4) << 5 * digit_counts
    counts[1::2] = np.cumsum(counts[1::2])
    counts[2::2] = np.cumsum(counts[2::2])
    return np.asarray(counts)
