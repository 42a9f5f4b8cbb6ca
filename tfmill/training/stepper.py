"""One training step under a strategy. Keras 3's `fit` crashes with several workers, and `strategy.run` does not."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.tasks.learner import Learner
from tfmill.tasks.preprocessing import Tensors


class Losses(NamedTuple):
    """Of the global batch."""

    mean: tf.Tensor
    each: tf.Tensor | None  # only for a design that focuses


class Stepper:
    def __init__(
        self, strategy: tf.distribute.Strategy, learner: Learner[Any], network: keras.Model, xla: bool = False
    ) -> None:
        self._strategy, self._learner, self._network, self._optimizer = strategy, learner, network, network.optimizer
        self._xla, self._eager = xla, learner.context.settings.eager
        self._step = self._make()

    def distribute(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Any:
        """Each of this worker's replicas reads its own equal part of the global batch."""

        def part(replica: tf.distribute.experimental.ValueContext) -> Tensors:
            own = np.split(np.arange(len(rows)), replica.num_replicas_in_sync)[replica.replica_id_in_sync_group]
            return tf.nest.map_structure(tf.convert_to_tensor, self._learner.prepare(rows[own], noise[own], epoch))  # type: ignore[no-any-return]

        return self._strategy.experimental_distribute_values_from_function(part)

    def __call__(self, batch: Any) -> Losses:
        """Updates the weights."""
        return self._step(batch)

    def average_statistics(self) -> None:
        """Batch norm's moving statistics drift apart between replicas, which see different examples."""
        if self._strategy.num_replicas_in_sync > 1:
            self._averaging()

    @functools.cached_property
    def _averaging(self) -> Callable[[], None]:
        floats = [weight for weight in self._network.non_trainable_weights if "float" in weight.dtype]

        def average() -> None:
            values = [tf.identity(weight.value) for weight in floats]
            means = tf.distribute.get_replica_context().all_reduce("mean", values) if values else []
            for weight, mean in zip(floats, means, strict=True):
                weight.assign(mean)

        return tf.function(lambda: self._strategy.run(average), autograph=False)  # type: ignore[no-any-return]

    def _make(self) -> Callable[[Any], Losses]:
        network, optimizer = self._network, self._optimizer
        variables = network.trainable_variables

        def gradients(batch: Tensors) -> tuple[Losses, list[tf.Tensor | None]]:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(each := self._learner.losses(network, batch))
                loss += sum(tf.cast(tf.reduce_sum(penalty), tf.float32) for penalty in network.losses)
                share = loss / self._strategy.num_replicas_in_sync  # the optimizer sums over replicas
                scaled = optimizer.scale_loss(share)
            return Losses(share, each), tape.gradient(scaled, variables)

        compiled = tf.function(gradients, jit_compile=True) if self._xla and not self._eager else gradients

        def on_replica(batch: Tensors) -> Losses:
            losses, found = compiled(batch)
            if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
                found = _overflowing_together(found)
            optimizer.apply(found, variables)
            return losses

        def step(batch: Any) -> Losses:
            shares, each = self._strategy.run(on_replica, (batch,))
            mean = self._strategy.reduce("sum", shares, None)
            with tf.control_dependencies([mean]):  # all workers must begin their collectives in one order
                return Losses(mean, self._strategy.gather(each, 0) if self._learner.design.focus_from else None)

        # Autograph is for users' own functions, which may branch on a tensor; ours need none, and it is slow.
        autograph, many_shapes = self._learner.context.settings.has_own_code, self._learner.has_many_shapes()
        graph: Callable[[Any], Losses] = tf.function(step, autograph=autograph, reduce_retracing=many_shapes)
        return step if self._eager else graph


def _overflowing_together(gradients: list[tf.Tensor | None]) -> list[tf.Tensor | None]:
    """Keras skips a step by the first replica's gradients alone. So if any replica's overflow, all get a NaN."""
    present = [at for at, gradient in enumerate(gradients) if gradient is not None]
    dense = {at: tf.convert_to_tensor(gradients[at]) for at in present}
    is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in dense.values()])
    poison = tf.distribute.get_replica_context().all_reduce("sum", tf.where(is_finite, 0.0, np.nan))
    dense[present[0]] += tf.cast(poison, dense[present[0]].dtype)
    return [dense.get(at) for at in range(len(gradients))]
