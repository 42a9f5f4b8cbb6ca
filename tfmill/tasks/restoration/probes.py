"""Linear fits that tell what kind of mapping the pairs hold, before any network is trained."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfmill.modalities.image.image_codec import Pixels

Pair = tuple[Pixels, Pixels]
_REACH = 2
_MOST_PATCHES = 100_000


def linear_map(inputs: np.ndarray, outputs: np.ndarray, ridge: float = 1e-6) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and the offset of the least-squares map between rows."""
    mean_in, mean_out = inputs.mean(0), outputs.mean(0)
    centred = (inputs - mean_in).astype(np.float64)
    gram = centred.T @ centred
    gram[np.diag_indices_from(gram)] += ridge * np.trace(gram) / len(gram) + 1e-9
    matrix = np.linalg.solve(gram, centred.T @ (outputs - mean_out))
    return matrix, mean_out - mean_in @ matrix


def best_ridge(inputs: np.ndarray, outputs: np.ndarray) -> tuple[float, float]:
    """The ridge that does best on a held-out fifth, and its squared error there."""
    cut = len(inputs) * 4 // 5
    maps = ((ridge, linear_map(inputs[:cut], outputs[:cut], ridge)) for ridge in (1e-6, 1e-3, 1e-1))
    errors = {ridge: _error(fitted, inputs[cut:], outputs[cut:]) for ridge, fitted in maps}
    return min(errors.items(), key=lambda entry: entry[1])


def local_error(pairs: list[Pair], scale: int) -> float:
    """The squared error of the best small filter."""
    patches = _patches(pairs, scale)
    return _error(linear_map(*patches), *patches)


def flips_hold(pairs: list[Pair], scale: int) -> bool:
    """Whether the filter that fits the pairs fits them upside down and mirrored too. A one-sided blur does not."""
    fitted, rest = linear_map(*_patches(pairs[::2], scale)), pairs[1::2] or pairs
    turned = ([(np.flip(a, axis), np.flip(b, axis)) for a, b in rest] for axis in (0, 1))
    allowed = 1.05 * _error(fitted, *_patches(rest, scale)) + 0.1
    return all(_error(fitted, *_patches(other, scale)) <= allowed for other in turned)


def _error(fitted: tuple[np.ndarray, np.ndarray], inputs: np.ndarray, outputs: np.ndarray) -> float:
    return float(np.mean((inputs @ fitted[0] + fitted[1] - outputs) ** 2))


def _patches(pairs: list[Pair], scale: int) -> tuple[np.ndarray, np.ndarray]:
    """Each input pixel's surroundings and the target's pixels over it, from the middle of each image."""
    half = max(4, int((_MOST_PATCHES / len(pairs)) ** 0.5) // 2)
    inputs, outputs = [], []
    for given, target in pairs:
        top, left = (max(0, side // 2 - half) for side in given.shape[:2])
        given = given[top : given.shape[0] - top, left : given.shape[1] - left]
        height, width = given.shape[:2]
        blocks = target[top * scale :, left * scale :][: height * scale, : width * scale]
        padded = np.pad(given, [(_REACH, _REACH)] * 2 + [(0, 0)], "edge")
        inputs.append(sliding_window_view(padded, (2 * _REACH + 1,) * 2, (0, 1)).reshape(height * width, -1))
        outputs.append(blocks.reshape(height, scale, width, -1).swapaxes(1, 2).reshape(height * width, -1))
    return np.concatenate(inputs).astype(np.float32), np.concatenate(outputs).astype(np.float32)
