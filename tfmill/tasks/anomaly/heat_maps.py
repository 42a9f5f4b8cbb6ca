"""A model's heat, with a value for each cell, as an image."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from tfmill.modalities.image import image_codec
from tfmill.tasks.colours import COLOURS

THRESHOLD_LEVEL = 128  # the grey of a heat of 1
_FAINTEST = 0.6  # the heat from which an overlay shows


def enlarged(heat: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """To a height and width."""
    return np.asarray(Image.fromarray(heat).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def as_file(heat: np.ndarray, size: Sequence[int]) -> bytes:
    """A grey PNG. The SavedModel's own is the same, but for rounding."""
    levels = np.rint(heat * THRESHOLD_LEVEL).clip(0, 255).astype(np.uint8)
    return image_codec.encode_png(enlarged(levels, size)[..., None])


def overlay(pixels: image_codec.Pixels, heat: np.ndarray) -> image_codec.Pixels:
    """Tints the image yellow as the heat nears 1, and red where it is over 1."""
    heat = enlarged(heat, pixels.shape[:2])[..., None]
    opacity = 0.6 * ((heat - _FAINTEST) / (1 - _FAINTEST)).clip(0, 1)
    pixels = image_codec.with_channels(image_codec.viewable(pixels), 3)
    return np.asarray(
        pixels * (1 - opacity) + np.where(heat > 1, COLOURS["red"], COLOURS["yellow"]) * opacity, np.uint8
    )
