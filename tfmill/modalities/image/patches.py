"""Cuts and flips an image together with what belongs to it, such as a mask or a paired image."""

from collections.abc import Collection, Sequence

import numpy as np


def cut(
    arrays: Sequence[np.ndarray], corner: Sequence[int], size: Sequence[int], flipped_axes: Collection[int]
) -> list[np.ndarray]:
    """Takes the same region out of arrays that cover one image at different resolutions.

    Args:
        arrays: Each is height x width, with or without channels.
        corner: The top and left of the region, in pixels of the first array.
        size: Its height and width. An image that is smaller is padded by reflection.
        flipped_axes: The axes along which all the patches are reversed.

    Returns:
        A patch of each array.
    """
    patches = []
    for array in arrays:
        top, left, height, width = (length * len(array) // len(arrays[0]) for length in (*corner, *size))
        patch = array[top : top + height, left : left + width]
        if patch.shape[:2] != (height, width):
            padding = [(0, height - patch.shape[0]), (0, width - patch.shape[1]), (0, 0)]
            patch = np.pad(patch, padding[: patch.ndim], "symmetric")
        patches.append(np.flip(patch, tuple(flipped_axes)))
    return patches
