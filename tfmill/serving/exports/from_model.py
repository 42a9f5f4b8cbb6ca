"""Makes the `Portable` that export formats take, from a SavedModel or from a model that is yet to be trained."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfmill.io import temp_folders
from tfmill.io.savedmodel import session
from tfmill.modalities.modality import TensorFunction
from tfmill.models.estimator import FittedModel
from tfmill.serving.exports import base
from tfmill.store.records import Examples, Records
from tfmill.store.versions import ModelInfo
from tfmill.tasks.model import PortableSpec
from tfmill.tasks.task import BoundTask
from tfmill.training import saving

_CALIBRATION_EXAMPLES = 300


def spec_of(task: BoundTask, about: ModelInfo) -> PortableSpec | None:
    """How the model is exported, if its task allows that."""
    return task.model.portable(about.tuned)


def of_saved_model(folder: Path, task: BoundTask, about: ModelInfo, train: Examples | None) -> base.Portable:
    """`train` are the examples that int8 is calibrated on, if there are any."""
    with session.loading(folder) as path:
        loaded = tf.saved_model.load(path)
    # The function holds on to `loaded`, which owns the weights.
    return _portable(lambda values: getattr(loaded, saving.PORTABLE)(values), task, about, train)


def try_formats(model: FittedModel, task: BoundTask, records: Records, formats: Sequence[str]) -> None:
    """Converts a model to each format, and throws the result away. Raises `InputError` if one cannot hold it."""
    spec = task.model.portable(model.params)
    assert spec, "the recipe's formats were checked against the task"
    about = ModelInfo.part_of(records.description, tuned=model.params)
    portable = _portable(spec.function(model), task, about, records.split("train"))
    for name in formats:
        with temp_folders.for_block() as folder:
            base.write(name, portable, folder)


def _portable(function: TensorFunction, task: BoundTask, about: ModelInfo, train: Examples | None) -> base.Portable:
    def calibration() -> Iterator[np.ndarray]:
        for record in train.sample(_CALIBRATION_EXAMPLES, 2**23).read() if train else ():
            yield task.spec.input.values(task.spec.input.export_record(record))[None]

    spec = spec_of(task, about)
    assert spec, "the caller checks that the task can be exported"
    modality = task.modality
    return base.Portable(function, spec.shape, spec.output, calibration, about, modality.TENSOR_NAME, modality.DTYPE)
