"""Lays one image over another, by a shift and a stretch along each side, and correlates their detail.

The fit is Lucas and Kanade's, in Baker and Matthews's inverse compositional form.
"""

import functools

import numpy as np

from tfmill.data.quality.duplicates.filters import Floats, blur, filtered, grid, unit
from tfmill.modalities.thumbnails import SIDE, Thumbnails

_STEPS = 16  # positions between two pixels
_RIM = 0.08  # of each side, where frames and padding lie


def _detail(pictures: Thumbnails, side: int) -> Floats:
    """Band-passed at this size, with the contrast of each region evened out, which undoes most changes of light."""
    pixel = SIDE / side
    band = filtered(pictures, blur(grid(side), 0.7 * pixel)) - filtered(pictures, blur(grid(side), 2.2 * pixel))
    energy = filtered(band**2, blur(np.arange(side), 2.5, side))
    return np.asarray(band / np.sqrt(energy + 0.5 * energy.mean((-2, -1), keepdims=True) + 0.01))


def align(queries: Thumbnails, candidates: Thumbnails, warps: Floats, side: int) -> tuple[Floats, Floats]:
    """For queries, and several candidates for each: the correlations at this size, and the warps that give them.

    A warp is a stretch and a shift for each side, and leads from a place in ours to its place in theirs.
    """
    ours, theirs, steps = _detail(queries, side), _detail(candidates, side), 2 if side == SIDE else 3
    places = np.linspace(-0.5, 0.5, 2 * side + 1, dtype=np.float32)[1::2]
    down, across = (slope * side for slope in np.gradient(ours, axis=(1, 2)))
    slopes = np.stack([down * places[:, None], across * places, down, across], 1).reshape(len(ours), 4, -1)
    inner = np.abs(places) < 0.5 - _RIM
    weighted = slopes * np.outer(inner, inner).ravel()
    solver = np.linalg.inv(weighted @ slopes.mT + np.eye(4, dtype=np.float32)).mT @ weighted
    for step in range(steps + 1):
        wanted = warps[..., :2, None] * places + warps[..., 2:, None]
        seen = (np.abs(wanted) < 0.5 - _RIM) & inner
        weights = _samplers(side)[np.where(seen, np.rint(((wanted + 0.5) * side) * _STEPS).astype(np.int32), 0)]
        laid = (weights[:, :, 0] @ theirs @ weights[:, :, 1].mT).reshape(*theirs.shape[:2], -1)
        shown = (ours[:, None] * (seen[:, :, 0, :, None] & seen[:, :, 1, None, :])).reshape(laid.shape)
        if step < steps:
            change = (1.5 * (laid - shown) @ solver.mT).clip(-1.5 / side, 1.5 / side)
            stretch = (warps[..., :2] / (1 + change[..., :2])).clip(0.7, 1.43)
            warps = np.concatenate([stretch, (warps[..., 2:] - stretch * change[..., 2:]).clip(-0.22, 0.22)], -1)
    return np.einsum("qcv,qcv->qc", unit(laid), unit(shown)), warps


@functools.cache
def _samplers(side: int) -> Floats:
    """The weights of cubic interpolation at each position. The first row is empty, for what lies outside."""
    away = np.abs(np.arange(side * _STEPS + 1)[:, None] / _STEPS - 0.5 - np.arange(side))
    weights = np.where(away < 1, (1.5 * away - 2.5) * away**2 + 1, ((2.5 - 0.5 * away) * away - 4) * away + 2)
    weights[(away >= 2) | (np.arange(len(away)) == 0)[:, None]] = 0
    return np.asarray(weights, np.float32)
