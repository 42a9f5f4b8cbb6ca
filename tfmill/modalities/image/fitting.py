"""Brings an image to a record's shape without TensorFlow, whose import takes longer than converting many photos.

The pixels are those that `image_ops.fit` gives in a served model. That takes the same float32 operations in the same
order, and a test holds the two equal.
"""

import functools
from typing import Any

import numpy as np

from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.rasters import GREY_OR_COLOUR

# `image_ops` takes over beyond these, as it has further ways to bound the memory of a huge or a thin image.
_MOST_VALUES = 2**27
_MOST_INTERMEDIATE_PIXELS = 2**23
_STRIP_VALUES = 2**17  # that are resized at a time, so that their floats stay in the processor's cache
_LEAST_STRIP_HEIGHT = 8  # rows of the result

Frame = tuple[int, int, int, int]  # left, top, right and bottom


@functools.lru_cache(maxsize=64)
def frame(size: tuple[int, ...], shape: tuple[int, int, int], how: str) -> Frame:
    """Where `fit` puts the edges of an image of this height and width. After `crop`, two lie outside the result."""
    sides = np.array(size, np.float32)
    ratios = np.array(shape[:2], np.float32) / sides
    scale = {"stretch": ratios, "crop": ratios.max(), "pad": ratios.min()}[how]
    height, width = (max(1, int(side)) for side in np.rint(sides * scale))
    top = int((shape[0] - height) / 2)
    left = int((shape[1] - width) / 2)
    return left, top, left + width, top + height


def fit(pixels: Pixels, shape: tuple[int, int, int], how: str) -> Pixels:
    """Resizes one image, bilinearly and with antialiasing.

    Args:
        pixels: Height x width x channels.
        shape: The height, width and channels of the result.
        how: What to do about another aspect ratio: `stretch`, `crop` the centre, or `pad` with black.
    """
    if pixels.shape == shape:
        return pixels
    left, top, right, bottom = frame(pixels.shape[:2], shape, how)
    height = bottom - top
    width = right - left

    has_usual_channels = pixels.shape[2] == shape[2] or {pixels.shape[2], shape[2]} <= set(GREY_OR_COLOUR)
    intermediate_pixels = height * max(width, pixels.shape[1])
    if not has_usual_channels or pixels.size > _MOST_VALUES or intermediate_pixels > _MOST_INTERMEDIATE_PIXELS:
        from tfmill.modalities.image import image_ops  # and with it TensorFlow

        return image_ops.fit_array(pixels, shape, how)

    if shape[2] == 1:  # grey becomes colour only at the end, where it is small
        pixels = image_codec.with_channels(pixels, 1)
    resized = _resize(pixels, height, width)
    if how == "pad":
        fitted = np.pad(resized, [(top, shape[0] - bottom), (left, shape[1] - right), (0, 0)])
    else:
        fitted = resized[-top : shape[0] - top, -left : shape[1] - left]
    return image_codec.with_channels(fitted, shape[2])


def _resize(pixels: Pixels, height: int, width: int) -> Pixels:
    """Changes the height first, as TensorFlow does. Unlike a dense product, a sparse one adds its terms in order."""
    old_height, old_width, channels = pixels.shape
    rows = pixels.reshape(old_height, -1)
    strip_height = max(_LEAST_STRIP_HEIGHT, height * _STRIP_VALUES // pixels.size)
    strips = []
    for old_rows, weights in _strips(old_height, height, strip_height):
        lower = weights @ rows[old_rows].astype(np.float32)
        narrower = _weights(old_width, width) @ np.ascontiguousarray(lower.T).reshape(old_width, -1)
        strips.append(np.rint(narrower).astype(np.uint8).reshape(width * channels, -1).T)
    return np.ascontiguousarray(np.concatenate(strips)).reshape(height, width, channels)


@functools.lru_cache(maxsize=64)
def _strips(old_height: int, height: int, strip_height: int) -> list[tuple[slice, Any]]:
    """For each strip of the new image, the old rows that it is made from and their weights."""
    strips = []
    for start in range(0, height, strip_height):
        weights = _weights(old_height, height)[start : start + strip_height]
        old_rows = slice(weights.indices.min(), weights.indices.max() + 1)
        strips.append((old_rows, weights[:, old_rows]))
    return strips


@functools.lru_cache(maxsize=64)
def _weights(old_count: int, count: int) -> Any:
    """A sparse matrix of count x old_count: a triangle around each new pixel's centre, as wide as two of them."""
    from scipy import sparse

    step = 1 / (np.float32(count) / np.float32(old_count))
    radius = max(step, np.float32(1))
    centres = (np.arange(count, dtype=np.float32)[:, None] + 0.5) * step
    first = np.ceil(centres - radius - 0.5).clip(0, old_count - 1)
    last = np.floor(centres + radius - 0.5).clip(0, old_count - 1)
    positions = first + np.arange(int((last - first).max()) + 1, dtype=np.float32)
    distances = np.abs((positions + 0.5 - centres) * (1 / radius))
    weights = np.maximum(1 - distances, 0) * (positions <= last)
    weights *= 1 / weights.cumsum(1)[:, -1:]  # `sum` would add them in another order

    is_used = weights > 0
    row_starts = np.concatenate([[0], is_used.sum(1).cumsum()])
    return sparse.csr_array((weights[is_used], positions[is_used].astype(np.int64), row_starts), (count, old_count))
