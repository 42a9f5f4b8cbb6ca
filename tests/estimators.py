"""The parts of training and serving by themselves, without a pipeline run."""

from pathlib import Path

import pytest

from tfmill import tasks
from tfmill.data.record_spec import RecordSpec
from tfmill.modalities.constants import Constants
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.models.estimator import FittedModel, Runtime, TrainingData
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Records
from tfmill.tasks.classification.model import ClassificationModel
from tfmill.tasks.classification.target import ClassificationTarget


class _Stop(Exception):
    pass


def objective_for(data):
    """The objective that the estimator of the records in out/ would minimize."""

    def stop(config, objective):
        raise _Stop(objective)

    data.runtime.descend = stop
    task = tasks.restore(Records.open(Path("out")).description)
    with pytest.raises(_Stop) as stopped:
        task.model.estimator().fit(data)
    return stopped.value.args[0]


def objective_of(settings, constants=None, compiles=False, split="train"):
    """The same, for `Train` settings and Transform's constants. Without a split, it takes all the records."""
    records = Records.open(Path("out"))
    runtime = Runtime()
    runtime.compiles = compiles
    examples = records.split(split) if split else records.everything
    spec = tasks.restore(records.description).spec
    return objective_for(
        TrainingData(spec, settings, examples, constants=Constants(**constants or {}), runtime=runtime)
    )


def classifier_spec(shape, classes=("a", "b")):
    return RecordSpec("classification", ImageSpec(shape, "stretch"), ClassificationTarget(tuple(classes)))


def fitted(network, **params):
    """A model whose network is a plain function of its inputs."""
    return FittedModel("a stand-in", lambda inputs, training: network(inputs), Constants(), PostprocessParams(**params))


def exported_probabilities(network, images, **params):
    """What an exported classifier with this network gives."""
    model = fitted(network, **params)
    return ClassificationModel(classifier_spec(images.shape[1:])).portable(model.params).function(model)(images)
