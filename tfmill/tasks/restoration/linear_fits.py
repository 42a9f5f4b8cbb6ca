"""Linear fits that tell what kind of degradation the pairs hold, before any network is trained."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tfmill.modalities.image.pair_spec import ImagePair
from tfmill.models import ridge

_PENALTIES = (1e-6, 1e-3, 1e-1)  # against the inputs' mean sum of squares
_FILTER_REACH = 2  # pixels
_MOST_PATCHES = 100_000


def linear_map(inputs: np.ndarray, targets: np.ndarray, relative_penalty: float = _PENALTIES[0]) -> ridge.Linear:
    """The ridge regression between rows, with a penalty that does not depend on their scale."""
    sum_of_squares = float(inputs.var(0, dtype=np.float64).mean()) * len(inputs)
    return ridge.fit(inputs, targets, relative_penalty * sum_of_squares + 1e-9)


def best_penalty(inputs: np.ndarray, targets: np.ndarray) -> tuple[float, float]:
    """The relative penalty that does best on a held-out fifth, and its mean squared error there."""
    cut = len(inputs) * 4 // 5
    errors = {
        penalty: _error(linear_map(inputs[:cut], targets[:cut], penalty), inputs[cut:], targets[cut:])
        for penalty in _PENALTIES
    }
    return min(errors.items(), key=lambda entry: entry[1])


def as_rows(pairs: list[ImagePair]) -> tuple[np.ndarray, np.ndarray]:
    """Inputs of one size and their targets, each image as a row."""
    inputs, targets = (np.stack(half).reshape(len(pairs), -1).astype(np.float32) for half in zip(*pairs, strict=True))
    return inputs, targets


def filter_error(pairs: list[ImagePair], scale: int) -> float:
    """The mean squared error of the best small linear filter."""
    inputs, targets = _neighbourhoods(pairs, scale)
    return _error(linear_map(inputs, targets), inputs, targets)


def is_symmetric(pairs: list[ImagePair], scale: int) -> bool:
    """Whether the filter that fits the pairs fits them upside down and mirrored too. A one-sided blur's does not."""
    fitted = linear_map(*_neighbourhoods(pairs[::2], scale))
    held_out = pairs[1::2] or pairs
    allowed_error = 1.05 * _error(fitted, *_neighbourhoods(held_out, scale)) + 0.1
    for axis in (0, 1):
        flipped = [ImagePair(np.flip(pair.input, axis), np.flip(pair.target, axis)) for pair in held_out]
        if _error(fitted, *_neighbourhoods(flipped, scale)) > allowed_error:
            return False
    return True


def _error(fitted: ridge.Linear, inputs: np.ndarray, targets: np.ndarray) -> float:
    return float(np.mean((fitted(inputs) - targets) ** 2))


def _neighbourhoods(pairs: list[ImagePair], scale: int) -> tuple[np.ndarray, np.ndarray]:
    """Each input pixel's surroundings and the target's pixels over it, as rows, from the middle of each image."""
    half_side = max(4, int((_MOST_PATCHES / len(pairs)) ** 0.5) // 2)
    window = (2 * _FILTER_REACH + 1,) * 2
    inputs = []
    targets = []
    for image, target in pairs:
        top, left = (max(0, side // 2 - half_side) for side in image.shape[:2])
        middle = image[top : image.shape[0] - top, left : image.shape[1] - left]
        height, width = middle.shape[:2]
        padded = np.pad(middle, [(_FILTER_REACH, _FILTER_REACH)] * 2 + [(0, 0)], "edge")
        inputs.append(sliding_window_view(padded, window, (0, 1)).reshape(height * width, -1))
        blocks = target[top * scale :, left * scale :][: height * scale, : width * scale]
        targets.append(blocks.reshape(height, scale, width, -1).swapaxes(1, 2).reshape(height * width, -1))
    return np.concatenate(inputs).astype(np.float32), np.concatenate(targets).astype(np.float32)
