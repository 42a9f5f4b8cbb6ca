"""Fits the model that `train.model` names for a pooled task, and then its thresholds and calibration."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar, Generic

import numpy as np

from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.models import convnet, mlp, model_selection, user_model, window_pooling
from tfmill.models.candidates import Candidate, FromScratch, Trial
from tfmill.models.estimator import AnyData, Estimator, FittedModel, Runtime, Validator
from tfmill.models.fine_tuning import ProbeThenFineTune
from tfmill.models.gradient_descent import GradientDescent, ModelConfig, Objective
from tfmill.models.head_config import HeadConfig
from tfmill.models.linear_probe import LinearProbe, TransferModel
from tfmill.models.network_runner import LabelledOutputs, NetworkRunner
from tfmill.models.probe_labels import ProbeLabels
from tfmill.store.records import Examples
from tfmill.tasks.part import TargetT
from tfmill.tasks.pooled.objective import PooledObjective

Configure = Callable[[AnyData, HeadConfig], ModelConfig]


class PooledEstimator(abc.ABC, Generic[TargetT]):
    """A subclass says what its labels are, how they are learned, and what is tuned once the network is trained.

    Attributes:
        OBJECTIVE: Its loss and its balancing, for gradient descent.
        PROBE_LABELS: How a linear probe is fitted to its labels.
    """

    OBJECTIVE: ClassVar[type[PooledObjective]]
    PROBE_LABELS: ClassVar[type[ProbeLabels]]

    def __init__(self, target: TargetT, head: HeadConfig) -> None:
        self.target = target
        self.head = head

    @abc.abstractmethod
    def labels_of(self, examples: Examples) -> np.ndarray:
        """One row for each example."""

    @abc.abstractmethod
    def measure(self, outputs: LabelledOutputs, data: AnyData) -> dict[str, float]:
        """The loss, and the metrics to show while training."""

    @abc.abstractmethod
    def calibrate(
        self, fitted: FittedModel, held_out: LabelledOutputs | None, run: NetworkRunner, data: AnyData
    ) -> FittedModel:
        """Adds thresholds and the like to a trained model.

        Args:
            fitted: The model.
            held_out: Its outputs for examples that did not shape its weights, if there are any.
            run: Gives its outputs for other examples.
            data: With the examples that it was trained on.
        """

    def fit(self, data: AnyData) -> FittedModel:
        data.modality.check(data.settings)
        kind = data.settings.model_choice or model_selection.FAST
        note = model_selection.little_data_note(data.spec.input, self.head.outputs, len(data.train))
        if note and kind != PRETRAINED and not data.resolved.rivals:
            data.runtime.note(note)
        fitted = self.estimators()[kind].fit(data)
        fitted = dataclasses.replace(
            fitted,
            params=fitted.params.replace(mirror=fitted.params.mirror),  # which is stored even if it is off
            validate=fitted.validate or self._validator(fitted, data),
        )
        if not data.runtime.is_final:
            return fitted
        run = NetworkRunner(fitted, data.modality)
        if isinstance(fitted, TransferModel):
            held_out: LabelledOutputs | None = fitted.held_out
            data = dataclasses.replace(data, train=fitted.trained_on)
        else:
            held_out = run(data.validation, self.labels_of(data.validation)) if data.validation else None
        if held_out and data.resolved.rivals:
            fitted = dataclasses.replace(fitted, score=self._score(held_out, data))
        return self.calibrate(fitted, held_out, run, data)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        """Makes it a `Candidate`, for the kinds of model that `auto` chooses among."""
        data.modality.check(data.settings)
        estimator = self.estimators()[data.settings.model_choice]
        if not isinstance(estimator, Candidate):
            estimator = FromScratch(estimator, self.probe_labels, self._validation_score)
        return estimator.try_briefly(data, runtime)

    def estimators(self) -> dict[str, Estimator]:
        """By the kind of `train.model`."""
        probe = LinearProbe(self.probe_labels, may_sample=True, pooling=window_pooling.usual(self.head))
        return {
            "fast": self._by_gradient_descent(convnet.configure),
            "linear": self._by_gradient_descent(mlp.linear),
            "dense": self._by_gradient_descent(mlp.dense),
            FUNCTION: self._by_gradient_descent(user_model.configure),
            PRETRAINED: ProbeThenFineTune(probe, self._objective),
        }

    def probe_labels(self, data: AnyData) -> ProbeLabels:
        return self.PROBE_LABELS.of(self.labels_of(data.train), data.groups(), self.head.outputs, data.settings)

    def _score(self, outputs: LabelledOutputs, data: AnyData) -> float:
        """On the scale of a linear probe's cross-validation."""
        groups = np.arange(len(outputs.labels))
        return self.PROBE_LABELS.of(outputs.labels, groups, self.head.outputs, data.settings).score(outputs.logits)

    def _validation_score(self, fitted: FittedModel, data: AnyData) -> float:
        assert data.validation
        return self._score(NetworkRunner(fitted, data.modality)(data.validation, self.labels_of(data.validation)), data)

    def _by_gradient_descent(self, configure: Configure) -> GradientDescent:
        return GradientDescent(lambda data: configure(data, self.head), self._objective)

    def _objective(self, data: AnyData, config: ModelConfig) -> Objective:
        return self.OBJECTIVE(data, config, self.labels_of, lambda fitted: self._validator(fitted, data))

    def _validator(self, fitted: FittedModel, data: AnyData) -> Validator:
        run = NetworkRunner(fitted, data.modality)
        return lambda examples: self.measure(run(examples, self.labels_of(examples)), data)
