"""Whether flipping is a safe augmentation. It is for photos of things, and not for digits, text or arrows."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfmill.config.settings import Train

VERTICAL = 0  # the axes of an image
HORIZONTAL = 1
_NEIGHBOURS = 5
_SIDE = 16  # pixels, at which images are compared


class Flips(NamedTuple):
    axes: set[int]  # along which training flips
    refused: set[int]  # along which it would have, if the data had not spoken against it


def choose(
    settings: Train,
    proposed: Collection[int],
    unsafe_axes: Callable[[], Collection[int]],
    by_setting: Collection[int] = (HORIZONTAL,),
) -> Flips:
    """Decides on the flips. What the recipe asks for is done; what a model only suggests is tested first.

    Args:
        settings: The recipe's `train.flip` and `train.augment` count.
        proposed: The axes that the augmentations name.
        unsafe_axes: Tests the data. It is called only if there is something to decide.
        by_setting: The axes that `train.flip=true` stands for.
    """
    if settings.flip is False:
        return Flips(set(), set())
    required = set(by_setting) if settings.flip else set()
    optional = set(proposed) - required
    refused = optional.intersection(unsafe_axes()) if optional and settings.augment is None else set()
    return Flips(required | (optional - refused), refused)


def mirror_keeps_labels(pixels: NDArray[np.uint8], labels: np.ndarray) -> bool:
    """Whether a mirrored image lies as near to images with its labels as the image itself does.

    Args:
        pixels: A sample of the training images.
        labels: A class id for each, or images x labels of booleans. No class or label may lose much.
    """
    neighbours, mirrored_neighbours = _nearest_neighbours(pixels)
    if labels.ndim == 1:
        loss = (labels[neighbours] == labels[:, None]).mean(1) - (labels[mirrored_neighbours] == labels[:, None]).mean(
            1
        )
        losses = [loss, *(loss[labels == label] for label in np.unique(labels))]
    else:
        loss = labels[neighbours].mean(1) - labels[mirrored_neighbours].mean(1)
        losses = [of_label[has_label > 0] for of_label, has_label in zip(loss.T, labels.T, strict=True)]
    return not any(map(_is_significant, losses))


def mirror_keeps_values(pixels: NDArray[np.uint8], values: np.ndarray) -> bool:
    """The same for regression, but only on evidence.

    The neighbours must predict an image's value, and those of the mirrored image nearly as well.
    """
    error, mirrored_error = (
        np.abs(np.median(values[neighbours], 1) - values).mean() for neighbours in _nearest_neighbours(pixels)
    )
    explained = np.abs(values - np.median(values)).mean() - error
    return bool(explained > 0.25 * error and mirrored_error - error < 0.1 * explained)


def _is_significant(losses: np.ndarray) -> bool:
    """Whether the mean loss is above a tenth, and above three standard errors."""
    return bool(len(losses) >= 10 and losses.mean() > max(0.1, 3 * losses.std() / np.sqrt(len(losses))))


def _nearest_neighbours(pixels: NDArray[np.uint8]) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the images that correlate best with each image, and with its mirror image."""
    small = tf.image.resize(pixels, [min(side, _SIDE) for side in pixels.shape[1:3]], "area").numpy()
    small -= small.mean((1, 2, 3), keepdims=True)
    small /= np.sqrt((small**2).sum((1, 2, 3), keepdims=True)) + 1e-6
    vectors = small.reshape(len(small), -1)
    count = max(1, min(_NEIGHBOURS, len(small) - 1))

    def nearest(queries: np.ndarray) -> np.ndarray:
        similarity = queries.reshape(len(small), -1) @ vectors.T
        np.fill_diagonal(similarity, -np.inf)
        return np.asarray(tf.math.top_k(similarity, count).indices)

    return nearest(small), nearest(small[:, :, ::-1])
