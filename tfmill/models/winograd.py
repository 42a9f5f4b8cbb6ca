"""3x3 convolution with about a quarter of the multiplications, by the method of Toom, Cook and Winograd.

A convolution is a product of polynomials, so it can be had by evaluating both at a few points, multiplying the values
and interpolating. Each of those is a matrix product, and TensorFlow finds the gradients by itself. It pays in
float32 on a CPU. Sixteen bits are too few for the interpolation, and a GPU's own kernels know the method.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

_LONGEST_TILE = 11  # rounding errors triple with each further output; here they are 1/2,000 of the result's deviation


class _Axis(NamedTuple):
    from_input: np.ndarray
    from_kernel: np.ndarray
    to_output: np.ndarray


def applies(device: str, compiled: bool, maps: tf.Tensor | None = None) -> bool:
    """Whether it is the faster way on this machine, and can take `maps`."""
    can_take = maps is None or (maps.dtype == tf.float32 and None not in maps.shape[1:])
    return device == "CPU" and not compiled and can_take


def convolve(maps: tf.Tensor, kernel: tf.Tensor, sides: tuple[int, int]) -> tf.Tensor:
    """`maps` is height x width x batch x channels, and so is the result: the top left `sides` of "same" padding's."""
    down, across = (_axis(side, kept) for side, kept in zip(maps.shape[:2], sides, strict=True))
    inputs = _apply(down.from_input, across.from_input, maps)
    weights = _apply(down.from_kernel, across.from_kernel, kernel)
    return _apply(down.to_output, across.to_output, tf.matmul(inputs, weights))


def _apply(down: np.ndarray, across: np.ndarray, grid: tf.Tensor) -> tf.Tensor:
    height, width, _, depth = grid.shape
    grid = tf.matmul(down, tf.reshape(grid, [height, -1]))
    grid = tf.matmul(across[None], tf.reshape(grid, [len(down), width, -1]))
    return tf.reshape(grid, [len(down), len(across), -1, depth])


@functools.cache
def _axis(side: int, kept: int) -> _Axis:
    bounds = np.linspace(0, kept, math.ceil(kept / _LONGEST_TILE) + 1).round().astype(int)
    tiles = []
    for start, end in itertools.pairwise(bounds):
        points = end - start + 2
        from_padded = np.zeros((points, side + 2))
        to_output = np.zeros((points, kept))
        from_padded[:, start : end + 2] = np.linalg.inv(_powers(points, points)).T
        to_output[:, start:end] = _powers(points, end - start)
        tiles.append((from_padded[:, 1:-1], _powers(points, 3), to_output))
    from_input, from_kernel, to_output = (np.concatenate(parts, dtype=np.float32) for parts in zip(*tiles, strict=True))
    return _Axis(from_input, from_kernel, to_output.T.copy())


def _powers(points: int, terms: int) -> np.ndarray:
    """A Vandermonde matrix. Its points are ratios sin/cos around a half circle, which keeps it well conditioned."""
    angles = np.pi * np.arange(points)[:, None] / points
    exponents = np.arange(terms)
    return np.asarray(np.sin(angles) ** exponents * np.cos(angles) ** exponents[::-1])
