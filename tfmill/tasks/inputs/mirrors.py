"""Whether mirroring an image changes its answer, as told by the labels of its nearest neighbours."""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray


def keeps_classes(pixels: NDArray[np.uint8], labels: np.ndarray) -> bool:
    """Whether a mirrored image is as near to its own class as the image itself.

    True of photos of things, and false of digits, text and arrows: there, mirroring pulls the nearest
    neighbours away from the right class. Also false where all images of a class face one way.
    """
    before, after = ((labels[near] == labels[:, None]).mean(1) for near in _neighbours(pixels))
    lost = before - after
    return not any(map(_is_a_loss, [lost, *(lost[labels == label] for label in np.unique(labels))]))


def keeps_tags(pixels: NDArray[np.uint8], marks: np.ndarray) -> bool:
    """The same, for the images that have each tag."""
    before, after = (marks[near].mean(1) for near in _neighbours(pixels))
    return not any(_is_a_loss(lost[has > 0]) for lost, has in zip((before - after).T, marks.T, strict=True))


def keeps_numbers(pixels: NDArray[np.uint8], values: np.ndarray) -> bool:
    """Only on evidence: neighbours must foretell the number, and those of the mirrored image nearly as well."""
    before, after = (np.abs(np.median(values[near], 1) - values).mean() for near in _neighbours(pixels))
    explained = np.abs(values - np.median(values)).mean() - before
    return bool(explained > 0.25 * before and after - before < 0.1 * explained)


def _is_a_loss(lost: np.ndarray) -> bool:
    return bool(len(lost) >= 10 and lost.mean() > max(0.1, 3 * lost.std() / np.sqrt(len(lost))))


def _neighbours(pixels: NDArray[np.uint8]) -> list[np.ndarray]:
    """The rows of those nearest to each image, and of those nearest to its mirror image."""
    small = tf.image.resize(pixels, [min(side, 16) for side in pixels.shape[1:3]], "area").numpy()
    small -= small.mean((1, 2, 3), keepdims=True)
    small /= np.sqrt((small**2).sum((1, 2, 3), keepdims=True)) + 1e-6
    flat, count = small.reshape(len(small), -1), max(1, min(5, len(small) - 1))

    def nearest(queries: np.ndarray) -> np.ndarray:
        similarity = queries.reshape(len(small), -1) @ flat.T
        np.fill_diagonal(similarity, -np.inf)
        return np.argpartition(-similarity, count - 1, axis=1)[:, :count]

    return [nearest(small), nearest(small[:, :, ::-1])]
