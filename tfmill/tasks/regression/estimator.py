"""How a regression model is trained. Unless the recipe asks, nothing is augmented that could change the number."""

import dataclasses
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.modalities.image import flipping
from tfmill.models import losses
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.losses import Loss
from tfmill.models.network_runner import LabelledOutputs, NetworkRunner
from tfmill.models.probe_labels import ProbeLabels, TrainingLoss
from tfmill.models.rows import Rows
from tfmill.store.records import Examples
from tfmill.tasks.pooled.estimator import PooledEstimator
from tfmill.tasks.pooled.objective import PooledObjective
from tfmill.tasks.regression import metrics
from tfmill.tasks.regression.target import RegressionTarget

_CHARBONNIER_EPSILON = 0.05  # spreads, within which the absolute error is rounded off
_EXTRAPOLATION = 0.25  # of the training values' range, by which a prediction may pass them


class ValueLabels(ProbeLabels):
    """Scaled values, as a column. The probe is a ridge regression."""

    @classmethod
    def strata(cls, labels: np.ndarray) -> np.ndarray:
        return labels[:, 0]

    def example_scores(self, logits: Rows) -> np.ndarray:
        """What is saved of the median's mean absolute error."""
        baseline_error = np.abs(self.labels - np.median(self.labels)).mean()
        return np.asarray(1 - np.abs(logits[:] - self.labels)[:, 0] / max(baseline_error, 1e-9))

    def training_loss(self, rows: slice, logits: np.ndarray, weights: np.ndarray) -> TrainingLoss:
        errors = logits - self.labels[rows].T.astype(np.float32)
        gradient = weights[:, None] * errors
        return TrainingLoss(float(np.sum(gradient * errors, dtype=float)) / 2, gradient, weights.sum(1, keepdims=True))


class RegressionObjective(PooledObjective):
    def safe_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        """A shift would change a position, and nothing could tell. A flip is tested."""
        return ("flip",) if "flip" in suggested else ()

    def mirror_is_safe(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        return flipping.mirror_keeps_values(pixels, labels[:, 0])

    def choose_balance(self) -> str:
        return "none"

    def loss_function(self, name: str) -> Loss:
        return losses.lookup(name).per_example if name else _charbonnier


class RegressionEstimator(PooledEstimator[RegressionTarget]):
    OBJECTIVE: ClassVar = RegressionObjective
    PROBE_LABELS: ClassVar = ValueLabels

    def fit(self, data: AnyData) -> FittedModel:
        if data.settings.balance not in ("auto", "none"):
            data.runtime.note("train.balance does not apply, as regression has no classes.")
        return super().fit(data)

    def labels_of(self, examples: Examples) -> np.ndarray:
        return self.target.scaled(examples.column("label"))[:, None]

    def measure(self, outputs: LabelledOutputs, data: AnyData) -> dict[str, float]:
        labels = outputs.labels[:, 0]
        predicted = outputs.logits[:, 0].astype(float).clip(*self._bounds(data.train))
        columns = {"label": self.target.unscaled(labels), "predicted": self.target.unscaled(predicted)}
        return {"loss": float(np.abs(labels - predicted).mean()), "mae": metrics.mae(columns)}

    def calibrate(
        self, fitted: FittedModel, held_out: LabelledOutputs | None, run: NetworkRunner, data: AnyData
    ) -> FittedModel:
        return dataclasses.replace(fitted, params=fitted.params.replace(bounds=self._bounds(data.train)))

    def _bounds(self, train: Examples) -> tuple[float, float]:
        labels = self.labels_of(train)
        room = _EXTRAPOLATION * np.ptp(labels)
        return float(labels.min() - room), float(labels.max() + room)


def _charbonnier(targets: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
    """A smooth absolute error."""
    return tf.sqrt((targets - predicted)[:, 0] ** 2 + _CHARBONNIER_EPSILON**2) - _CHARBONNIER_EPSILON
