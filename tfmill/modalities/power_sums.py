"""The count, sum and sum of squares of pixels, from which Transform gets a mean and a standard deviation."""

import numpy as np
from numpy.typing import NDArray

PowerSums = NDArray[np.int64]  # ... x 3 x channels
_BLOCK = 8192  # pixels; so few stay in the processor's cache, and BLAS starts no threads for them


def of_pixels(pixels: NDArray[np.uint8]) -> PowerSums:
    """Returns each image's power sums: from images x positions x channels to images x 3 x channels."""
    count, positions, channels = pixels.shape
    sums = np.zeros((count, 3, channels), np.int64)
    sums[:, 0] = positions
    for start in range(0, positions, _BLOCK):
        # Floats add up faster than integers, and hold a block's sums exactly.
        planes = pixels[:, start : start + _BLOCK].swapaxes(1, 2).astype(np.float64, order="C")
        sums[:, 1] += np.vecdot(planes, np.ones(planes.shape[2])).astype(np.int64)
        sums[:, 2] += np.vecdot(planes, planes).astype(np.int64)
    return sums
