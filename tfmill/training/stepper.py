"""One training step under a strategy. Keras 3's `fit` crashes with several workers, and `strategy.run` does not."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities.preprocessing import Tensors
from tfmill.models.gradient_descent import Objective

Gradients = list[tf.Tensor | None]


class Losses(NamedTuple):
    """Of the global batch."""

    mean: tf.Tensor
    per_example: tf.Tensor | None  # only for hard example sampling


class Stepper:
    """Calling it with a batch from `distribute` updates the network's weights by its optimizer."""

    def __init__(
        self, strategy: tf.distribute.Strategy, objective: Objective, network: keras.Model, xla: bool = False
    ) -> None:
        self._strategy = strategy
        self._objective = objective
        self._network = network
        self._variables = network.trainable_variables
        settings = objective.data.settings
        self._gradients = self._losses_and_gradients
        self._step = self._run_step
        if not settings.eager:
            if xla:
                self._gradients = tf.function(self._losses_and_gradients, jit_compile=True)
            # AutoGraph is for users' own functions, which may branch on a tensor. Ours need none, and it is slow.
            self._step = tf.function(
                self._run_step, autograph=settings.has_user_code, reduce_retracing=objective.has_many_shapes
            )

    def __call__(self, batch: Any) -> Losses:
        return self._step(batch)

    def distribute(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Any:
        """Each of this worker's replicas reads its own equal part of the global batch."""

        def replica_batch(replica: tf.distribute.experimental.ValueContext) -> Any:
            part = np.split(np.arange(len(rows)), replica.num_replicas_in_sync)[replica.replica_id_in_sync_group]
            return tf.nest.map_structure(tf.convert_to_tensor, self._objective.batch(rows[part], noise[part], epoch))

        return self._strategy.experimental_distribute_values_from_function(replica_batch)

    def average_statistics(self) -> None:
        """Batch norm's moving statistics drift apart between replicas, which see different examples."""
        if self._strategy.num_replicas_in_sync > 1:
            self._average_statistics()

    @functools.cached_property
    def _average_statistics(self) -> Callable[[], None]:
        statistics = [weight for weight in self._network.non_trainable_weights if "float" in weight.dtype]

        def average() -> None:
            values = [tf.identity(weight.value) for weight in statistics]
            means = tf.distribute.get_replica_context().all_reduce("mean", values) if values else []
            for weight, mean in zip(statistics, means, strict=True):
                weight.assign(mean)

        return tf.function(lambda: self._strategy.run(average), autograph=False)  # type: ignore[no-any-return]

    def _run_step(self, batch: Any) -> Losses:
        replica_means, per_example = self._strategy.run(self._step_on_replica, (batch,))
        mean = self._strategy.reduce("sum", replica_means, None)
        if not self._objective.config.hard_examples_from:
            return Losses(mean, None)
        with tf.control_dependencies([mean]):  # all workers must begin their collectives in one order
            return Losses(mean, self._strategy.gather(per_example, 0))

    def _step_on_replica(self, batch: Tensors) -> Losses:
        losses, gradients = self._gradients(batch)
        optimizer = self._network.optimizer
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            gradients = _overflowing_together(gradients)
        is_used = [gradient is not None for gradient in gradients]  # a backbone may sit out the first epochs
        optimizer.apply(
            list(itertools.compress(gradients, is_used)), list(itertools.compress(self._variables, is_used))
        )
        return losses

    def _losses_and_gradients(self, batch: Tensors) -> tuple[Losses, Gradients]:
        with tf.GradientTape() as tape:
            per_example = self._objective.losses(self._network, batch)
            penalties = sum(tf.cast(tf.reduce_sum(penalty), tf.float32) for penalty in self._network.losses)
            # The optimizer sums over the replicas.
            loss = (tf.reduce_mean(per_example) + penalties) / self._strategy.num_replicas_in_sync
            scaled_loss = self._network.optimizer.scale_loss(loss)
        return Losses(loss, per_example), tape.gradient(scaled_loss, self._variables)


def _overflowing_together(gradients: Gradients) -> Gradients:
    """Keras skips a step by the first replica's gradients alone. So if any replica's overflow, all get a NaN."""
    dense = {index: tf.convert_to_tensor(gradient) for index, gradient in enumerate(gradients) if gradient is not None}
    is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(gradient)) for gradient in dense.values()])
    nan_if_any = tf.distribute.get_replica_context().all_reduce("sum", tf.where(is_finite, 0.0, np.nan))
    first = min(dense)
    dense[first] += tf.cast(nan_if_any, dense[first].dtype)
    return [dense.get(index) for index in range(len(gradients))]
