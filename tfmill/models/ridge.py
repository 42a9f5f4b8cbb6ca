"""Ridge regression: least squares with an L2 penalty on the weights."""

from typing import NamedTuple

import numpy as np


class Linear(NamedTuple):
    """The map `inputs @ kernel + bias`."""

    kernel: np.ndarray
    bias: np.ndarray

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(inputs @ self.kernel + self.bias)

    def in_float32(self) -> "Linear":
        return Linear(self.kernel.astype(np.float32), self.bias.astype(np.float32))

    def before_standardizing(self, mean: np.ndarray, deviation: np.ndarray) -> "Linear":
        """The same map for raw inputs, if this one takes `(inputs - mean) / deviation`."""
        kernel = self.kernel / deviation[:, None]
        return Linear(kernel, self.bias - mean @ kernel)


def solve(gram: np.ndarray, moments: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """The weights from the normal equations, (XᵀX + diag(penalty)) w = Xᵀy, whose sides can be summed in parts."""
    regularized = gram.astype(np.float64)
    regularized[np.diag_indices_from(regularized)] += penalty
    return np.linalg.solve(regularized, moments)


def fit(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> Linear:
    """The ridge regression of rows of targets on rows of inputs. The bias is not penalized."""
    input_mean = inputs.mean(0)
    target_mean = targets.mean(0)
    centred = (inputs - input_mean).astype(np.float64)
    if len(centred) < centred.shape[1]:  # the dual form has one unknown for each example, and so is smaller
        kernel = centred.T @ solve(centred @ centred.T, targets - target_mean, penalty)
    else:
        kernel = solve(centred.T @ centred, centred.T @ (targets - target_mean), penalty)
    return Linear(kernel, target_mean - input_mean @ kernel)
