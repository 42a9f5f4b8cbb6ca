"""Synthetic defects, by which a model is judged where there are no real ones: scratches, stains and pasted patches."""

import math

import numpy as np
import xxhash
from PIL import Image, ImageDraw

from tfmill.modalities.image.image_codec import Pixels

_CONTRAST = (50, 100)  # levels, between a scratch or a stain and what it covers
_MIDDLE = (0.25, 0.75)  # of each side, where a defect is centred, since a part seldom fills the frame


def with_defect(pixels: Pixels) -> tuple[Pixels, np.ndarray]:
    """The image with one defect, and that defect's mask. The same image always gets the same."""
    random = np.random.default_rng(xxhash.xxh3_64_intdigest(pixels.tobytes()))
    height, width, _ = pixels.shape
    kind = random.integers(3)
    canvas = Image.new("1", (width, height))
    centre = random.uniform(*_MIDDLE, 2) * (width, height)
    scale = min(math.sqrt(height * width), 2 * min(height, width))
    (_scratch if kind == 0 else _blot)(ImageDraw.Draw(canvas), centre, scale, random)
    mask = np.asarray(canvas)
    covered = pixels[mask].astype(np.float32)
    shift = random.uniform(*_CONTRAST) * (-1 if covered.mean() > 127 else 1)
    if kind == 2:  # CutPaste (Li et al., 2021), a little off in brightness lest a plain surface hide it
        offset = (random.uniform(*_MIDDLE, 2) * (height, width)).astype(int)
        pasted = np.roll(pixels[::-1], offset, (0, 1))[mask].astype(np.float32)
        covered = pasted - pasted.mean() + covered.mean()
        shift /= 2
    changed = pixels.copy()
    changed[mask] = (covered + shift).clip(0, 255)
    return changed, mask


def _scratch(draw: ImageDraw.ImageDraw, centre: np.ndarray, scale: float, random: np.random.Generator) -> None:
    angles = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.4, 6))
    steps = np.stack([np.cos(angles), np.sin(angles)], 1) * scale * random.uniform(0.025, 0.05)
    points = np.cumsum(steps, 0)
    draw.line((centre + points - points[2]).ravel().tolist(), 1, max(2, round(scale * random.uniform(0.005, 0.01))))


def _blot(draw: ImageDraw.ImageDraw, centre: np.ndarray, scale: float, random: np.random.Generator) -> None:
    angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    radii = max(3, scale * random.uniform(0.025, 0.06)) * random.uniform(0.6, 1.4, (len(angles), 1))
    draw.polygon((centre + radii * np.stack([np.cos(angles), np.sin(angles)], 1)).ravel().tolist(), 1)
