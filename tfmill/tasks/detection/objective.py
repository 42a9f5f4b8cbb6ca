"""Trains a detector on views of the images."""

from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities.preprocessing import Tensors
from tfmill.models.dense.objective import ViewObjective
from tfmill.models.dense.schedule import Schedule
from tfmill.models.dense.view_cache import View
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.gradient_descent import ModelConfig
from tfmill.tasks.detection import heatmaps, losses, symmetry, target, views
from tfmill.tasks.detection.geometry import Objects
from tfmill.tasks.detection.heatmaps import DenseTargets
from tfmill.tasks.detection.validation import Validation


class DetectionObjective(ViewObjective[Objects]):
    FLIP_OBJECTION: ClassVar = "that changes their objects"

    def __init__(self, data: AnyData, config: ModelConfig, schedule: Schedule) -> None:
        super().__init__(data, config, schedule, data.spec.target.box_counts(data.train) > 0)
        self.validation = Validation(data, config.params.candidates, self.held_out_map)

    def view(self, record: bytes, pixels: np.ndarray, numbers: np.ndarray) -> View[Objects]:
        return views.view(self.framing, pixels, target.objects_in(record), numbers)

    def targets(self, label: Objects) -> dict[str, np.ndarray]:
        return heatmaps.encode(label, self.framing.size, len(self.data.spec.target.classes))._asdict()

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        targets = DenseTargets(*(batch[name] for name in DenseTargets._fields))
        return losses.per_image(self.outputs(network, batch), targets)

    def validator(self, network: keras.Model) -> Validator:
        return self.validation.validator(network)

    def unsafe_axes(self) -> set[int]:
        records = self.data.train.sample(300, 2**27).read()
        return symmetry.unsafe_axes(
            (self.data.spec.input.values(record), target.objects_in(record)) for record in records
        )
