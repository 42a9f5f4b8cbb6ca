"""Milliseconds that a pushed classifier takes with all its views, and with one. Argument: a version's folder."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import tfmill.components  # noqa: F401  # so that TensorFlow is set up as it is for the Evaluator


def milliseconds(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):  # they take turns, since the machine's speed wanders
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(each[2:]) for name, each in times.items()}


def main(folder: str) -> dict[str, dict[str, float]]:
    import tensorflow as tf

    model = tf.saved_model.load(folder)

    def timed(count: int, rounds: int) -> dict[str, float]:
        images = tf.random.uniform([count, 32, 32, 3])
        pixels = tf.cast(images * 255, tf.uint8)
        # Calling the model gives one view's features, which lack only the linear head.
        return milliseconds(
            {"all": lambda: model.signatures["tensor"](pixels=pixels), "one": lambda: model(images)}, rounds
        )

    return {"1": timed(1, 100), "128": timed(128, 8)}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
