"""How a classifier is trained: its loss, the balance of its classes, its calibration and its outlier detector."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.modalities import augmentation
from tfmill.models import convnet, knn
from tfmill.models.estimator import AnyData, Estimator, FittedModel
from tfmill.models.forest import RandomForest
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.models.linear_probe import TransferModel
from tfmill.models.losses import Loss
from tfmill.models.network_runner import LabelledOutputs, NetworkRunner
from tfmill.models.probe_labels import ClassLabels
from tfmill.store.records import Examples
from tfmill.tasks.classification import calibration, label_issues, losses
from tfmill.tasks.classification.metrics import OF_DECISIONS, ClassificationMetrics
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.pooled.estimator import PooledEstimator
from tfmill.tasks.pooled.objective import PooledObjective

_FEWEST_FOR_HARD_EXAMPLES = {"image": 20_000}  # by the input's feature; the presets for it were made on images


class ClassificationObjective(PooledObjective):
    def choose_balance(self) -> str:
        balance = _balance(self.data)
        if balance != "none":
            self.data.runtime.note(f"The classes are balanced by {balance}.")
        return balance

    def loss_function(self, name: str) -> Loss:
        return losses.named(name or "crossentropy")

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(labels, len(self.data.spec.target.classes))

    def weighted(self, losses: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        if self.balance != "weights":
            return losses
        counts = np.bincount(self.labels, minlength=len(self.data.spec.target.classes))
        class_weights = len(self.labels) / np.count_nonzero(counts) / np.maximum(counts, 1)
        return losses * tf.gather(class_weights.astype(np.float32), labels)

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """With balancing by sampling, each class fills an equal part of the epoch."""
        if self.balance != "sampling":
            return super().order(random, steps, batch_size)
        classes = np.unique(self.labels)
        per_class = math.ceil(steps * batch_size / len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(self.labels == label)), per_class) for label in classes]
        return np.resize(random.permutation(np.concatenate(drawn)), (steps, batch_size))


class ClassificationEstimator(PooledEstimator[ClassificationTarget]):
    OBJECTIVE: ClassVar = ClassificationObjective
    PROBE_LABELS: ClassVar = ClassLabels

    def estimators(self) -> dict[str, Estimator]:
        return super().estimators() | {"fast": self._by_gradient_descent(_configure_convnet), "forest": _Forest()}

    def labels_of(self, examples: Examples) -> np.ndarray:
        return examples.column("label")

    def measure(self, outputs: LabelledOutputs, data: AnyData) -> dict[str, float]:
        of_label = special.log_softmax(outputs.logits, 1)[np.arange(len(outputs.labels)), outputs.labels]
        loss = -np.maximum(of_label, np.log(1e-9)).mean()
        columns = {"label": outputs.labels, "predicted": outputs.logits.argmax(1)}
        names = ("accuracy", ClassificationMetrics(data.spec).default_metric(data.train))
        return {"loss": float(loss), **{name: OF_DECISIONS[name](columns) for name in names}}

    def calibrate(
        self, fitted: FittedModel, held_out: LabelledOutputs | None, run: NetworkRunner, data: AnyData
    ) -> FittedModel:
        probe = fitted.probe if isinstance(fitted, TransferModel) else None
        params = fitted.params
        if probe and probe.extractor.map_shape:
            params = params.replace(evidence=True)
        if held_out:
            params = calibration.tune(params, held_out, self._metric_to_tune_for(fitted, data))
        if not held_out or len(held_out.labels) < calibration.FEWEST_FOR_TEMPERATURE:
            data.runtime.note("There are too few examples to calibrate the probabilities on.")
        fitted = dataclasses.replace(fitted, params=params, outlier_detector=_detector(fitted, held_out, run, data))
        if not data.checks_labels:
            return fitted
        issues = label_issues.by_probe(probe, self.target) if probe else label_issues.by_raw_features(data)
        return dataclasses.replace(fitted, label_issues=issues)

    def _metric_to_tune_for(self, fitted: FittedModel, data: AnyData) -> str | None:
        """Logistic regression on even classes has its best threshold at one half, and tuning would add noise."""
        is_probe = isinstance(fitted, TransferModel) and fitted.is_frozen
        if is_probe and not data.metric and not self.target.is_imbalanced(data.train):
            return None
        return data.metric or ClassificationMetrics(data.spec).default_metric(data.train)


class _Forest:
    def fit(self, data: AnyData) -> FittedModel:
        is_balanced = _balance(data) != "none"
        if is_balanced:
            data.runtime.note("The classes are balanced by weights.")
        data.runtime.note("This model takes no training steps, so epochs, optimizer and the like do not apply.")
        return RandomForest(len(data.spec.target.classes), is_balanced).fit(data)


def _balance(data: AnyData) -> str:
    if data.settings.balance != "auto":
        return data.settings.balance
    return "sampling" if data.spec.target.is_imbalanced(data.train) else "none"


def _configure_convnet(data: AnyData, head: HeadConfig) -> ModelConfig:
    """Balancing has its own idea of which examples matter, and with mixup a loss belongs to two."""
    has_own_losses = _balance(data) == "none" and augmentation.MIXUP not in (data.settings.augment or ())
    is_large = len(data.train) >= _FEWEST_FOR_HARD_EXAMPLES.get(data.spec.input.FEATURE, math.inf)
    return convnet.configure(data, head, may_sample_hard_examples=has_own_losses and is_large)


def _detector(
    fitted: FittedModel, held_out: LabelledOutputs | None, run: NetworkRunner, data: AnyData
) -> knn.OutlierDetector | None:
    if isinstance(fitted, TransferModel) and fitted.is_frozen:
        labels = fitted.probe.labels
        return knn.fit_detector(fitted.probe.features, labels.labels, labels.groups, None)
    if not held_out or not held_out.features.shape[1] or fitted.features_reveal_input:
        return None
    known = data.train.take(knn.representatives(data.train.column("label")))
    outputs = run(known, known.column("label"))
    # Fine-tuning moves features so little that, for want of others, its own examples can give the threshold.
    uses_own = isinstance(fitted, TransferModel) and len(held_out.features) < knn.FEWEST_EXAMPLES
    return knn.fit_detector(
        outputs.features, outputs.labels, known.column("fold"), None if uses_own else held_out.features
    )
