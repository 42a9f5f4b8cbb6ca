"""Milliseconds that pushed classifiers take on CIFAR-10's test images. Arguments: the data, and versions' folders."""

import functools
import json
import sys
from pathlib import Path

import tfmill  # noqa: F401  # so that TensorFlow is set up as it is for the Evaluator
from benchmarks import cifar_files
from benchmarks.measuring import in_turns


def main(data: str, *folders: str) -> dict[str, list[float]]:
    """Means over real images, since how many views one takes depends on what it shows."""
    import tensorflow as tf

    pixels, _ = cifar_files.load(Path(data), "test_batch.bin")
    models = {folder: tf.saved_model.load(folder) for folder in folders}

    def timed(count: int, requests: int) -> list[float]:
        batches = [tf.constant(pixels[at * count : (at + 1) * count]) for at in range(requests)]

        def asking(folder: str) -> object:
            return [models[folder].signatures["tensor"](pixels=batch) for batch in batches]

        calls = {folder: functools.partial(asking, folder) for folder in folders}
        return [1000 * seconds / requests for seconds in in_turns(calls, 3, 1).values()]

    return {"1": timed(1, 100), "128": timed(128, 4)}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
