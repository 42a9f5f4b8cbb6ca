"""Candidate generation: approximate nearest-neighbour search for similar images, in less than quadratic time.

An image's descriptor is a histogram of oriented gradients (HOG), with eight directions in each of sixteen regions,
which light and colour hardly change. It is whitened, and reduced by PCA. A query is looked up under several crops,
each also flipped horizontally.
"""

from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from tfmill.data.quality.duplicates.filters import Floats, cell_centres, filtered, gaussian_weights, l2_normalize
from tfmill.modalities.thumbnails import Thumbnails

_GRADIENT_SIDE = 16  # the resolution at which gradients are taken
_REGIONS = 4  # along each side
_DIMENSIONS = 48  # of a descriptor after PCA
_CHUNK = 250  # images whose gradients fit into the processor's cache
_MIN_IMAGES_FOR_IVF = 5000  # among fewer, the search is exhaustive
_DIAGONAL_SHIFTS = [(down, right) for down in (-0.05, 0.05) for right in (-0.05, 0.05)]  # as fractions of the side
# The zoom, and the shift down and right.
_CROPS = np.array([(1, 0, 0), (0.84, 0, 0), *((1.14, *shift) for shift in _DIAGONAL_SHIFTS)], np.float32)
_FLIPPED_DIRECTIONS = [1, 0, 2, 3, 7, 6, 5, 4]  # what each direction becomes in a horizontal flip


class Proposals(NamedTuple):
    """The candidates for each query, as arrays of queries x candidates, the most similar first."""

    rows: np.ndarray  # among the indexed images; -1 where there are no more
    warps: Floats  # the crop that found each, as `alignment.align` takes it
    flipped: np.ndarray


class Index:
    """A Faiss index of the descriptors of the `known` images, which `pool` computes. It is searched by cosine."""

    def __init__(self, known: Thumbnails, pool: Executor) -> None:
        self._mean, self._projection = _fit_whitening(known[:: max(1, len(known) // 2000)])
        chunks = (known[start : start + _CHUNK] for start in range(0, len(known), _CHUNK))
        self._index = _faiss_index(np.concatenate(list(pool.map(self._descriptors, chunks))))

    def propose(self, queries: Thumbnails, count: int, excluded_rows: np.ndarray) -> Proposals:
        """Finds the most similar known images for each query.

        Args:
            queries: The images to look up.
            count: How many candidates each gets.
            excluded_rows: For each query, a row that is never proposed: its own, or -1.
        """
        gradients = _oriented_gradients(queries)
        crops = np.stack([_histograms(gradients, *crop) for crop in _CROPS], 1)
        variants = np.concatenate([crops, crops[:, :, _FLIPPED_DIRECTIONS, :, ::-1]], 1)
        descriptors = self._whiten(variants.reshape(len(queries) * variants.shape[1], -1))
        scores, rows = self._index.search(descriptors, count)
        scores = scores.reshape(len(queries), -1)  # `count` hits for each variant, side by side
        rows = rows.reshape(len(queries), -1)

        # Several variants may find one image. Sorted by row and then by score, all but its best hit are repeats.
        by_row = np.lexsort((-scores, rows))
        scores = np.take_along_axis(scores, by_row, 1)
        rows = np.take_along_axis(rows, by_row, 1)
        is_dropped = (np.diff(rows, prepend=-1) == 0) | (rows == excluded_rows[:, None])
        best = np.argsort(np.where(is_dropped, np.inf, -scores), kind="stable")[:, :count]
        best_rows = np.take_along_axis(np.where(is_dropped, -1, rows), best, 1)

        best_variants = np.take_along_axis(by_row, best, 1) // count
        flips, crop_indices = np.divmod(best_variants, len(_CROPS))
        zoom, shifts = np.split(_CROPS[crop_indices], [1], -1)
        warps = np.concatenate([1 / zoom, 1 / zoom, -shifts / zoom], -1)
        return Proposals(best_rows, warps, flipped=flips > 0)

    def _descriptors(self, images: Thumbnails) -> Floats:
        return self._whiten(_histograms(_oriented_gradients(images)).reshape(len(images), -1))

    def _whiten(self, histograms: Floats) -> Floats:
        return l2_normalize((histograms - self._mean) @ self._projection)


def _faiss_index(descriptors: Floats) -> Any:
    import faiss

    count = len(descriptors)
    index: Any
    if count < _MIN_IMAGES_FOR_IVF:
        index = faiss.index_factory(_DIMENSIONS, "Flat", faiss.METRIC_INNER_PRODUCT)
    else:
        cells = int(2 * count**0.5)
        index = faiss.index_factory(_DIMENSIONS, f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
        index.cp.niter = 5
        index.cp.min_points_per_centroid = 1
        index.nprobe = 8
        index.train(descriptors[:: max(1, count // 20_000)])
    index.add(descriptors)
    return index


def _gradients(images: Thumbnails, sigma: float) -> tuple[Floats, Floats]:
    """The horizontal and vertical derivatives of the blurred images."""
    centres = cell_centres(_GRADIENT_SIDE)
    smoothing = gaussian_weights(centres, sigma)
    derivative = gaussian_weights(centres + 0.5, sigma) - gaussian_weights(centres - 0.5, sigma)
    return filtered(images, smoothing, derivative), filtered(images, derivative, smoothing)


def _oriented_gradients(images: Thumbnails) -> Floats:
    """The rectified gradient in eight directions: images x 8 x _GRADIENT_SIDE x _GRADIENT_SIDE."""
    fine_dx, fine_dy = _gradients(images, sigma=1)
    broad_dx, broad_dy = _gradients(images, sigma=5)  # which come from the light
    dx = fine_dx - broad_dx
    dy = fine_dy - broad_dy
    damping = (dx**2 + dy**2 + 30) ** -0.25  # so that one strong edge is not all that counts
    dx = dx * damping
    dy = dy * damping
    diagonal = (dx + dy) * 0.707
    antidiagonal = (dx - dy) * 0.707
    directions = np.stack([dx, -dx, dy, -dy, diagonal, -diagonal, antidiagonal, -antidiagonal], 1)
    return np.asarray(np.maximum(directions, 0, out=directions))


def _histograms(gradients: Floats, zoom: float = 1, down: float = 0, right: float = 0) -> Floats:
    """Pools the gradients over the regions of a crop, with Gaussian weights: images x 8 x _REGIONS x _REGIONS."""
    centres = np.linspace(-0.26, 0.26, _REGIONS) * zoom

    def pooling_weights(shift: float) -> Floats:
        return gaussian_weights((centres + shift + 0.5) * _GRADIENT_SIDE - 0.5, 1.5 * zoom, _GRADIENT_SIDE)

    pooling = np.kron(pooling_weights(down), pooling_weights(right))
    pooled = np.sqrt(gradients.reshape(-1, _GRADIENT_SIDE**2) @ pooling.T)
    normalized = l2_normalize(pooled.reshape(len(gradients), -1))
    return normalized.reshape(len(gradients), -1, _REGIONS, _REGIONS)


def _fit_whitening(sample: Thumbnails) -> tuple[Floats, Floats]:
    """The mean, and the directions in which images differ most from each other and least from their own crops.

    This is linear discriminant analysis, with each image and its crops as one class.
    """
    gradients = _oriented_gradients(sample)
    histograms = _histograms(gradients).reshape(len(sample), -1)
    cropped = [_histograms(gradients, 0.95, *shift).reshape(histograms.shape) for shift in _DIAGONAL_SHIFTS]
    differences = np.concatenate([crop - histograms for crop in cropped])
    variances, axes = np.linalg.eigh(differences.T @ differences / len(differences))
    whitening = axes / np.sqrt(variances.clip(0) + 0.1 * variances.mean() + 1e-9)

    mean = histograms.mean(0)
    whitened = (histograms - mean) @ whitening
    _, principal_axes = np.linalg.eigh(whitened.T @ whitened)
    return mean, np.asarray(whitening @ principal_axes[:, -_DIMENSIONS:], np.float32)
