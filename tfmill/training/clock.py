"""The time budget of a training run, `train.minutes`."""

import math
import time

import tensorflow as tf


class Clock:
    """Counts down a time budget, alike on all workers, so that they take the same steps.

    Args:
        minutes: The budget from now on, or None for no limit.
        strategy: The distribution strategy that training runs under.
    """

    def __init__(self, minutes: float | None, strategy: tf.distribute.Strategy) -> None:
        self._deadline = time.monotonic() + 60 * (minutes or math.inf)
        self._strategy = strategy
        self._is_shared = bool(minutes) and isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)

    def seconds_left(self) -> float:
        """Returns the time that is left. Workers average theirs in an all-reduce, so all must call it equally often."""
        seconds = self._deadline - time.monotonic()
        if not self._is_shared:
            return seconds
        per_replica = self._strategy.run(tf.identity, (tf.constant(seconds),))
        return float(self._strategy.reduce("mean", per_replica, None))
