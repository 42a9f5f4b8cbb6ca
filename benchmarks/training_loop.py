"""Sets up the Trainer's own loop outside a pipeline, for the benchmarks that time its parts."""

from collections.abc import Mapping

import tfmill  # isort: skip  # it sets TensorFlow up, so it must come first
import tensorflow as tf

from tfmill.training import train
from tfmill.training.job import Job
from tfmill.training.loop import Loop


def build_loop(records: str, settings: Mapping[str, object], folder: str) -> Loop:
    """Returns the loop of an image classifier, with its network initialized and no step taken.

    Args:
        records: A folder that `tfmill convert` wrote.
        settings: The recipe's settings. `train.model` must name a model that trains by gradient descent.
        folder: Where the loop writes its checkpoints.
    """
    images, _ = next(tfmill.dataset(records, batch_size=2000, seed=0).as_numpy_iterator())
    constants = {"mean": images.mean((0, 1, 2)).tolist(), "deviation": images.std((0, 1, 2)).tolist()}
    recipe = tfmill.load_recipe(records, settings=settings)
    runtime, data = train.prepare(Job(recipe.to_json(), records, constants, folder))

    estimator = runtime.task.model.estimator().estimators()[data.settings.model_choice]
    config = estimator.configure(data).overridden_by(data.settings)
    network = runtime.build(config)
    loop = runtime.make_loop(estimator.objective(data, config), network, tf.summary.create_noop_writer())
    config.initialize(network)
    return loop
