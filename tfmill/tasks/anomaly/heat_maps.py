"""A model's heat, with a value for each cell, as an image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from tfmill.modalities.image import image_codec

THRESHOLD_LEVEL = 128  # the grey of a heat of 1
_TINT = np.array([255, 40, 40])
_FAINTEST = 0.6  # the heat from which an overlay shows


def enlarged(heat: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """To a height and width."""
    return np.asarray(Image.fromarray(heat).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def as_file(heat: np.ndarray, size: Sequence[int]) -> bytes:
    """A grey PNG. The SavedModel's own is the same, but for rounding."""
    levels = np.rint(heat * THRESHOLD_LEVEL).clip(0, 255).astype(np.uint8)
    return image_codec.encode_png(enlarged(levels, size)[..., None])


def overlay(pixels: image_codec.Pixels, heat: np.ndarray) -> image_codec.Pixels:
    """Tints the image red, most strongly where the heat has reached 1."""
    opacity = 0.65 * ((enlarged(heat, pixels.shape[:2]) - _FAINTEST) / (1 - _FAINTEST)).clip(0, 1)[..., None]
    pixels = image_codec.with_channels(image_codec.viewable(pixels), 3)
    return np.asarray(pixels * (1 - opacity) + _TINT * opacity, np.uint8)
