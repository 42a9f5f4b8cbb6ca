"""Measures how many images a second the training loop can feed to a network that does almost nothing."""

import argparse
import json
import statistics
import tempfile

from benchmarks.training_loop import build_loop

_EPOCHS = 6  # the first traces the step, and is left out


def first_pixel(input_shape: tuple[int, ...], num_classes: int) -> object:
    """Builds a linear model of an image's first pixel."""
    import keras

    images = keras.Input(input_shape)
    return keras.Model(images, keras.layers.Dense(num_classes)(images[:, 0, 0]))


def images_per_second(records: str, augmentations: list[str]) -> int:
    """Trains without validation, and returns the median rate of the epochs."""
    settings = {
        "train.model": f"{__file__}:first_pixel",
        "train.epochs": _EPOCHS,
        "train.batch_size": 500,
        "train.augment": augmentations,
    }
    with tempfile.TemporaryDirectory() as folder:
        loop = build_loop(records, settings, folder)
        loop.validate = dict
        loop.run()
    images_per_epoch = loop.objective.steps_per_epoch(loop.batch_size) * loop.batch_size
    return round(statistics.median(images_per_epoch / epoch["seconds"] for epoch in loop.history[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a folder that `tfmill convert` wrote")
    records = parser.parse_args().records
    rates = {"plain": images_per_second(records, []), "augmented": images_per_second(records, ["flip", "shift"])}
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
