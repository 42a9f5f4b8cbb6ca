"""How many images a second the training loop takes with a network that does next to nothing. Argument: records."""

import json
import statistics
import sys
import tempfile

import tfmill

_EPOCHS = 6  # the first traces the step, and is left out


def rate(records: str, settings: dict[str, object]) -> int:
    import tensorflow as tf

    from tfmill.training import job, train

    model = {"train.model": f"{__file__}:first_pixel", "train.epochs": _EPOCHS, "train.batch_size": 500}
    recipe = tfmill.load_recipe(records, settings=model | settings)
    with tempfile.TemporaryDirectory() as folder:
        training = train.Training(job.Job(recipe.to_json(), records, {"mean": [120.0], "deviation": [60.0]}, folder))
        loop = training.loop(tf.summary.create_noop_writer())
        loop.validate = dict
        loop.run()
    pictures = loop.learner.steps_per_epoch(loop.batch_size) * loop.batch_size
    return round(statistics.median(pictures / epoch["seconds"] for epoch in loop.history[1:]))


def first_pixel(input_shape: tuple[int, ...], num_classes: int) -> object:
    import keras

    pixels = keras.Input(input_shape)
    return keras.Model(pixels, keras.layers.Dense(num_classes)(pixels[:, 0, 0]))


if __name__ == "__main__":
    cases: dict[str, dict[str, object]] = {"plain": {"train.augment": []}, "augmented": {"train.augment": "flip,shift"}}
    print(json.dumps({name: rate(sys.argv[1], settings) for name, settings in cases.items()}))
