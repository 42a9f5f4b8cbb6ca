"""Milliseconds that a pushed classifier takes with all its views, and with one. Argument: a version's folder."""

import json
import sys

import tfmill  # noqa: F401  # so that TensorFlow is set up as it is for the Evaluator
from benchmarks.measuring import in_turns


def main(folder: str) -> dict[str, dict[str, float]]:
    import tensorflow as tf

    model = tf.saved_model.load(folder)

    def timed(count: int, rounds: int) -> dict[str, float]:
        images = tf.random.uniform([count, 32, 32, 3])
        pixels = tf.cast(images * 255, tf.uint8)
        # Calling the model gives one view's features, which lack only the linear head.
        calls = {"all": lambda: model.signatures["tensor"](pixels=pixels), "one": lambda: model(images)}
        return {name: 1000 * seconds for name, seconds in in_turns(calls, rounds, 2).items()}

    return {"1": timed(1, 100), "128": timed(128, 8)}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
