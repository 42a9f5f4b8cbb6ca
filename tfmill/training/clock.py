"""What is left of `train.minutes`."""

import math
import time

import tensorflow as tf


class Clock:
    """All workers read the same time, so that they take the same steps. They must read it equally often."""

    def __init__(self, minutes: float | None, strategy: tf.distribute.Strategy) -> None:
        self._end = time.monotonic() + 60 * (minutes or math.inf)
        self._shared = strategy if minutes and isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy) else None

    def seconds_left(self) -> float:
        left = self._end - time.monotonic()
        if self._shared:
            return float(self._shared.reduce("mean", self._shared.run(tf.identity, (tf.constant(left),)), None))
        return left
