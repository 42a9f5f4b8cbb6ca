"""Times the forward and backward pass of the `fast` network in float32, with and without Winograd convolution."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from benchmarks.measuring import print_row
from tfmill.models import convnet
from tfmill.models.head_config import HeadConfig

_SHAPE = (32, 32, 3)
_REPEATS = 7


def make_step(preset: convnet.Preset, uses_winograd: bool) -> Callable[[], object]:
    network = convnet.build(_SHAPE, HeadConfig(10), preset.widths, 1, 0.6, preset.activation, lambda _: uses_winograd)
    images = tf.constant(np.random.default_rng(0).normal(size=(preset.batch_size, *_SHAPE)), tf.float32)

    @tf.function
    def gradients(images: tf.Tensor) -> object:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(network(images, training=True) ** 2)
        return tape.gradient(loss, network.trainable_variables)

    gradients(images)  # traces it
    return lambda: gradients(images)


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def main() -> None:
    print_row("Preset", "Plain", "Winograd", "Speed-up")
    for name, preset in convnet.PRESETS.items():
        steps = [make_step(preset, uses_winograd) for uses_winograd in (False, True)]
        rounds = [[seconds(step) for step in steps] for _ in range(_REPEATS)]  # in turns, so that noise hits both
        plain, winograd = map(statistics.median, zip(*rounds, strict=True))
        print_row(name, f"{plain * 1000:.0f} ms", f"{winograd * 1000:.0f} ms", f"{plain / winograd:.2f}")


if __name__ == "__main__":
    main()
