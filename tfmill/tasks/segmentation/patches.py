"""Cuts a training patch from an image, its mask and its hints, all at the same place."""

from collections.abc import Collection, Iterable

import numpy as np

from tfmill.modalities.image import mask_codec
from tfmill.tasks.segmentation.layout import CELL

_AIMED = 0.5  # of the patches lie on a class other than the background
_OFF_CENTRE = 0.15  # of a side, between the usual places of two classes


def cut(
    parts: list[np.ndarray], background: int, size: tuple[int, int], flips: Collection[int], noise: np.ndarray
) -> list[np.ndarray]:
    """`parts` are the mask, the pixels, and perhaps the hints, with a place for each cell. `flips` are axes."""
    mask, (aim, kind, spot, *corner) = parts[0], noise[[8, 9, 10, 6, 7]]
    starts = corner * (np.array(mask.shape) - size + CELL)
    areas = np.bincount(mask.ravel(), minlength=256)[: mask_codec.IGNORED]
    if aim < _AIMED and len(shown := np.setdiff1d(np.flatnonzero(areas), background)):
        pixels = np.argwhere(mask == shown[int(kind * len(shown))])
        starts = pixels[int(float(spot) * len(pixels))] - corner * (np.array(size) - CELL)
    top, left = np.clip(starts // CELL * CELL, 0, np.array(mask.shape) - size).astype(int)
    turned, patches = tuple(axis for axis in flips if noise[axis] < 0.5), []
    for part in parts:
        step = len(mask) // len(part)
        patches.append(np.flip(part[top // step :, left // step :][: size[0] // step, : size[1] // step], turned))
    return patches


def sided(some: Iterable[mask_codec.Ids]) -> set[int]:
    """The axes on which two classes keep apart, as the left and the right lung do, or sky and road."""
    middles: dict[int, list[np.ndarray]] = {}
    for mask in some:
        for at in set(np.unique(mask).tolist()) - {mask_codec.IGNORED}:
            middles.setdefault(at, []).append((np.argwhere(mask == at).mean(0) + 0.5) / mask.shape - 0.5)
    usual = [np.mean(each, 0) for each in middles.values() if len(each) >= 3] or [np.zeros(2)]
    return set(np.flatnonzero(np.ptp(usual, axis=0) > _OFF_CENTRE).tolist())
