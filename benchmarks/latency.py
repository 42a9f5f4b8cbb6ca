"""Measures a pushed classifier's milliseconds per request on CIFAR-10's test images, by batch size."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

import tfmill  # noqa: F401  # so that TensorFlow is set up as it is for the Evaluator
from benchmarks import cifar_files
from benchmarks.measuring import median_seconds

_REQUESTS_BY_BATCH_SIZE = {1: 100, 128: 4}


def mean_milliseconds(signature: Any, images: np.ndarray, batch_size: int, requests: int) -> float:
    """Averages over real images, because an image's content decides whether it gets test-time augmentation."""
    import tensorflow as tf

    batches = [tf.constant(batch) for batch in np.split(images[: requests * batch_size], requests)]
    calls = {"predict": lambda: [signature(pixels=batch) for batch in batches]}
    return 1000 * median_seconds(calls, rounds=3, warm_up=1)["predict"] / requests


def main() -> None:
    import tensorflow as tf

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("version", help="a version's folder")
    arguments = parser.parse_args()

    images, _ = cifar_files.load(arguments.data, cifar_files.TEST_FILE)
    model = tf.saved_model.load(arguments.version)
    latencies = {
        batch_size: mean_milliseconds(model.signatures["tensor"], images, batch_size, requests)
        for batch_size, requests in _REQUESTS_BY_BATCH_SIZE.items()
    }
    print(json.dumps(latencies))


if __name__ == "__main__":
    main()
