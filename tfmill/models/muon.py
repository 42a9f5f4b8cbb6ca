"""Optimizers that use Muon (Jordan et al., 2024) for convolution kernels, which Keras's own Muon skips."""

from typing import Any, ClassVar

import keras
import tensorflow as tf

from tfmill.workarounds import keras_internals

_MUON_MOMENTUM = 0.6
_SGD_MOMENTUM = 0.85
_ADAMS_STEP = 0.2  # its usual root mean square, against the rate
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(keras.optimizers.Optimizer):
    """For kernels that a batch norm follows, which it holds at one size.

    `learning_rate` is the kernels' rate. Biases and matrices get Nesterov SGD, at that rate times their own factor.
    """

    def __init__(self, learning_rate: float, bias_factor: float, matrix_factor: float, **options: Any) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self._factors = {1: bias_factor, 2: matrix_factor}

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        rank = len(variable.shape)
        momentum = _SGD_MOMENTUM if rank in self._factors else _MUON_MOMENTUM
        velocity = self._velocities[keras_internals.variable_index(self, variable)]
        direction = _nesterov(self, velocity, gradient, momentum)
        if rank in self._factors:
            self.assign_sub(variable, learning_rate * self._factors[rank] * direction)
            return
        filters = variable.shape[-1]
        rescaled = variable * (filters**0.5 / tf.norm(variable))
        update = _orthogonalized(tf.reshape(direction, [-1, filters]))
        self.assign(variable, rescaled - learning_rate * tf.reshape(update, variable.shape))


class MuonWithAdam(keras.optimizers.Adam):
    """For a network without norms. Kernels that keep their depth take Muon's steps, at about the size of Adam's.

    Steps of one size let the kernels grow until one batch blows the network up, so the weights decay. No gradient
    counts for much more than the others, or it would steer the next hundred steps and stall Adam for thousands.
    """

    KERNEL_RANK: ClassVar[int] = 4

    def __init__(self, learning_rate: float = 1e-3, **options: Any) -> None:
        super().__init__(learning_rate, **{"weight_decay": 0.15, "global_clipnorm": 1.0} | options)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        if len(variable.shape) < self.KERNEL_RANK or variable.shape[-2] != variable.shape[-1]:
            super().update_step(gradient, variable, learning_rate)
            return
        stored = keras_internals.first_moment(self, variable)
        gradient /= tf.norm(gradient) + 1e-20
        direction = tf.reshape(_nesterov(self, stored, gradient, self.beta_1), [-1, variable.shape[-1]])
        size = _ADAMS_STEP * direction.shape[0] ** 0.5
        self.assign_sub(variable, learning_rate * size * tf.reshape(_orthogonalized(direction), variable.shape))


class MuonForSequences(MuonWithAdam):
    """The same for 1D convolutions. With Adam alone, a CTC network writes only blanks for its first hundred steps."""

    KERNEL_RANK: ClassVar = 3


class MuonWithBackbone(MuonWithAdam):
    """The same for a network whose first variables are pretrained. Those take smaller steps, and do not decay."""

    def __init__(self, pretrained_count: int, rate_factor: float, **options: Any) -> None:
        super().__init__(**options)
        self._pretrained_count = pretrained_count
        self._rate_factor = rate_factor

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            self.exclude_from_weight_decay(variables[: self._pretrained_count])
        super().build(variables)

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        is_pretrained = keras_internals.variable_index(self, variable) < self._pretrained_count
        super().update_step(gradient, variable, learning_rate * self._rate_factor if is_pretrained else learning_rate)


def _nesterov(
    owner: keras.optimizers.Optimizer, stored: tf.Variable, gradient: tf.Tensor, momentum: float
) -> tf.Tensor:
    """Updates the stored velocity, and returns the direction of the step."""
    velocity = momentum * stored + gradient
    owner.assign(stored, velocity)
    return gradient + momentum * velocity


def _orthogonalized(matrix: tf.Tensor) -> tf.Tensor:
    """Brings the singular values near 1, by three Newton-Schulz iterations."""
    if matrix.shape[0] < matrix.shape[1]:
        return tf.transpose(_orthogonalized(tf.transpose(matrix)))
    a, b, c = _NEWTON_SCHULZ
    matrix /= tf.norm(matrix) + 1e-12
    for _ in range(3):
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        matrix = a * matrix + matrix @ (b * gram + c * gram @ gram)
    return matrix
