"""Measures how many images a second the training loop can feed to a network that does almost nothing."""

import argparse
import json
import statistics
import tempfile

import tfmill

_EPOCHS = 6  # the first traces the step, and is left out
_CONSTANTS = {"mean": [120.0], "deviation": [60.0]}  # any will do, as the network need not learn


def first_pixel(input_shape: tuple[int, ...], num_classes: int) -> object:
    """Builds a linear model of an image's first pixel."""
    import keras

    images = keras.Input(input_shape)
    return keras.Model(images, keras.layers.Dense(num_classes)(images[:, 0, 0]))


def images_per_second(records: str, augmentations: list[str]) -> int:
    """Trains without validation, and returns the median rate of the epochs."""
    import tensorflow as tf

    from tfmill.training import job, train

    settings = {
        "train.model": f"{__file__}:first_pixel",
        "train.epochs": _EPOCHS,
        "train.batch_size": 500,
        "train.augment": augmentations,
    }
    recipe = tfmill.load_recipe(records, settings=settings)
    with tempfile.TemporaryDirectory() as folder:
        training = train.Training(job.Job(recipe.to_json(), records, _CONSTANTS, folder))
        loop = training.loop(tf.summary.create_noop_writer())
        loop.validate = dict
        loop.run()
    images_per_epoch = loop.learner.steps_per_epoch(loop.batch_size) * loop.batch_size
    return round(statistics.median(images_per_epoch / epoch["seconds"] for epoch in loop.history[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", help="a folder that `tfmill convert` wrote")
    records = parser.parse_args().records
    rates = {"plain": images_per_second(records, []), "augmented": images_per_second(records, ["flip", "shift"])}
    print(json.dumps(rates))


if __name__ == "__main__":
    main()
