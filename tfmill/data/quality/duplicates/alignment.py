"""Image registration: aligns two thumbnails by a shift and a scale along each axis, and correlates their detail.

The method is Lucas-Kanade, in Baker and Matthews's inverse compositional form. Coordinates run from -0.5 to 0.5. A
warp is four numbers, the vertical and horizontal scale and then shift, and maps a point of the query to its place in
the candidate.
"""

import functools

import numpy as np

from tfmill.data.quality.duplicates.filters import Floats, cell_centres, filtered, gaussian_weights, l2_normalize
from tfmill.modalities.thumbnails import SIDE, Thumbnails

_SUBPIXELS = 16  # sampling positions from one pixel to the next
_BORDER = 0.08  # the fraction of each side that is ignored, where frames and padding lie
_SCALE_RANGE = (0.7, 1.43)
_SHIFT_RANGE = (-0.22, 0.22)


def align(queries: Thumbnails, candidates: Thumbnails, warps: Floats, side: int) -> tuple[Floats, Floats]:
    """Aligns each query with several candidates.

    Args:
        queries: Queries x SIDE x SIDE.
        candidates: Queries x candidates x SIDE x SIDE.
        warps: The initial warps, queries x candidates x 4.
        side: The resolution to work at: SIDE, or less for a coarse pass.

    Returns:
        The normalized cross-correlation of each pair once aligned, queries x candidates; and the refined warps.
    """
    templates = _normalized_detail(queries, side)
    images = _normalized_detail(candidates, side)
    coordinates = np.linspace(-0.5, 0.5, 2 * side + 1, dtype=np.float32)[1::2]  # of the pixels' centres
    solver = _gauss_newton_solver(templates, coordinates)

    warped, visible = _warp(images, templates, warps, coordinates)
    iterations = 2 if side == SIDE else 3
    for _ in range(iterations):
        update = (1.5 * (warped - visible) @ solver.mT).clip(-1.5 / side, 1.5 / side)
        warps = _compose_with_inverse(warps, update)
        warped, visible = _warp(images, templates, warps, coordinates)
    return np.einsum("qcv,qcv->qc", l2_normalize(warped), l2_normalize(visible)), warps


def _normalized_detail(thumbnails: Thumbnails, side: int) -> Floats:
    """A difference of Gaussians at this size, with local contrast normalization, which undoes most changes of light."""
    pixel_size = SIDE / side
    fine = filtered(thumbnails, gaussian_weights(cell_centres(side), 0.7 * pixel_size))
    coarse = filtered(thumbnails, gaussian_weights(cell_centres(side), 2.2 * pixel_size))
    band = fine - coarse
    energy = filtered(band**2, gaussian_weights(np.arange(side), 2.5, side))
    return np.asarray(band / np.sqrt(energy + 0.5 * energy.mean((-2, -1), keepdims=True) + 0.01))


def _is_inside_border(coordinates: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(coordinates) < 0.5 - _BORDER)


def _gauss_newton_solver(templates: Floats, coordinates: np.ndarray) -> Floats:
    """For each query, the 4 x pixels matrix that turns a residual into a damped update of the warp.

    In the inverse compositional form it depends on the query alone, so it is computed once.
    """
    side = len(coordinates)
    dy, dx = (gradient * side for gradient in np.gradient(templates, axis=(1, 2)))
    jacobian = np.stack([dy * coordinates[:, None], dx * coordinates, dy, dx], 1).reshape(len(templates), 4, -1)
    is_inside = _is_inside_border(coordinates)
    masked_jacobian = jacobian * np.outer(is_inside, is_inside).ravel()
    hessian = masked_jacobian @ jacobian.mT + np.eye(4, dtype=np.float32)
    return np.asarray(np.linalg.inv(hessian).mT @ masked_jacobian)


def _warp(images: Floats, templates: Floats, warps: Floats, coordinates: np.ndarray) -> tuple[Floats, Floats]:
    """The warped candidates and their queries, each queries x candidates x pixels, and zero outside the overlap."""
    side = len(coordinates)
    positions = warps[..., :2, None] * coordinates + warps[..., 2:, None]  # queries x candidates x axis x side
    overlaps = _is_inside_border(positions) & _is_inside_border(coordinates)
    subpixels = np.rint(((positions + 0.5) * side) * _SUBPIXELS).astype(np.int32)
    weights = _cubic_weights(side)[np.where(overlaps, subpixels, 0)]
    warped = (weights[:, :, 0] @ images @ weights[:, :, 1].mT).reshape(*images.shape[:2], -1)
    overlap_mask = overlaps[:, :, 0, :, None] & overlaps[:, :, 1, None, :]
    return warped, (templates[:, None] * overlap_mask).reshape(warped.shape)


def _compose_with_inverse(warps: Floats, update: Floats) -> Floats:
    scales = (warps[..., :2] / (1 + update[..., :2])).clip(*_SCALE_RANGE)
    shifts = (warps[..., 2:] - scales * update[..., 2:]).clip(*_SHIFT_RANGE)
    return np.concatenate([scales, shifts], -1)


@functools.cache
def _cubic_weights(side: int) -> Floats:
    """Catmull-Rom interpolation weights for each sampling position. The first row is zero, for what lies outside."""
    distance = np.abs(np.arange(side * _SUBPIXELS + 1)[:, None] / _SUBPIXELS - 0.5 - np.arange(side))
    within_one_pixel = (1.5 * distance - 2.5) * distance**2 + 1
    within_two_pixels = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    weights = np.where(distance < 1, within_one_pixel, within_two_pixels)
    weights[distance >= 2] = 0
    weights[0] = 0
    return np.asarray(weights, np.float32)
