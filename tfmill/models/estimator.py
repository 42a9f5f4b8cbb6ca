"""The estimator contract: `fit(data)` gives a model. Gradient descent is one kind, and the linear probe another."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError, events
from tfmill.config import user_code
from tfmill.config.settings import Train
from tfmill.data.record_spec import InputT, RecordSpec, TargetT
from tfmill.modalities.constants import Constants
from tfmill.modalities.modality import FixedSizeModality
from tfmill.modalities.windows import Windows
from tfmill.models import window_pooling
from tfmill.models.workers import Workers
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView, LabelIssues, ResolvedModel, Selection

if TYPE_CHECKING:
    from tfmill.models.gradient_descent import ModelConfig, Objective
    from tfmill.models.knn import OutlierDetector

T = TypeVar("T")
Validator = Callable[[Examples], dict[str, float]]  # gives the loss and some metrics
_SMALLEST_BATCH = 8  # of examples that have many windows
_WORTH_A_FORECAST = 5  # seconds


class Runtime:
    """Where an estimator runs. This one has a CPU and no time limit; the Trainer's adds the training loop.

    Attributes:
        device: CPU, GPU or TPU.
        compiles: Whether XLA compiles the training step, which then takes few shapes and nothing sparse.
        is_final: Whether the fitted model is going to be saved. It is not in a search's trial, or on a worker other
            than the chief, and there an estimator skips what only serving needs.
        notes: What the run's summary says about the training.
    """

    device = "CPU"
    compiles = False
    is_final = True

    def __init__(self) -> None:
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        """Tells the user of a choice that was made for them, or of a setting that does not apply."""
        self.notes.append(text)

    def forecast(self, finding: str, seconds: float) -> None:
        """Shows an early score, and how long the run will still take, unless it is about to end.

        Args:
            finding: A sentence with the score.
            seconds: For the rest of training, and for scoring the gate's split.
        """
        if self.is_final and seconds >= _WORTH_A_FORECAST:
            events.listener().say(f"Early     {finding} About {_duration(seconds)} to go, with scoring.")

    def seconds_left(self) -> float:
        """Of `train.minutes`."""
        return math.inf

    def descend(self, config: ModelConfig, objective: Objective) -> FittedModel:
        """Builds the configured network, and minimizes the objective under the distribution strategy."""
        raise TypeError("Only the Trainer's runtime can take training steps.")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{5 * round(seconds / 5)} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


@dataclasses.dataclass(frozen=True)
class TrainingData(Generic[InputT, TargetT]):
    """The examples that an estimator is fitted on, and all that it may adapt itself to.

    Attributes:
        spec: What the records hold.
        settings: The recipe's `train` settings, with `auto` resolved.
        train: The examples to fit on.
        validation: Others that may choose a threshold or a temperature, if any are set aside. The gate sees neither.
        constants: Transform's.
        resolved: The model that `train.model` came to, with its pretrained weights.
        metric: The recipe's `gate.metric`, for which thresholds are tuned.
        checks_labels: Whether suspect training labels are to be listed.
        cache: A folder for features that outlasts the run.
        find_groups: Gives a value for each training example, which near-duplicates share.
        scored_examples: How many the gate will score, which counts in an estimate of the time.
        workers: Who shares the extraction of frozen features.
    """

    spec: RecordSpec[InputT, TargetT]
    settings: Train
    train: Examples
    validation: Examples | None = None
    constants: Constants = dataclasses.field(default_factory=Constants)
    resolved: ResolvedModel = dataclasses.field(default_factory=ResolvedModel)
    metric: str | None = None
    checks_labels: bool = False
    cache: Path | None = None
    find_groups: Callable[[], np.ndarray] | None = None
    scored_examples: int = 0
    workers: Workers = dataclasses.field(default_factory=Workers)
    runtime: Runtime = dataclasses.field(default_factory=Runtime)

    @property
    def modality(self) -> FixedSizeModality[Any]:
        """For a model that needs all inputs at one size."""
        modality = self.spec.input.MODALITY(self.spec.input)
        assert isinstance(modality, FixedSizeModality)
        return modality

    def groups(self) -> np.ndarray:
        """A value for each training example, which those share that must stay in one cross-validation fold."""
        return self.find_groups() if self.find_groups else self.train.column("fold")

    def by_preset(self, quick: T, standard: T, best: T) -> T:
        return {"quick": quick, "standard": standard, "best": best}[self.settings.preset]

    def requested_batch_size(self) -> int | None:
        """The recipe's, which may come from the user's function."""
        requested = self.settings.batch_size
        if not isinstance(requested, str):
            return requested
        size = user_code.call(requested, examples=len(self.train))
        if not isinstance(size, int) or size < 2:
            raise InputError(f"{requested} must return a whole number from 2, not {size!r}.")
        return size

    def batch_size(self, usual: int) -> int:
        """The recipe's, or else the usual one, made smaller if an epoch would have fewer than eight steps.

        The usual one counts windows, so long examples come in smaller batches.
        """
        windows = round(self.spec.input.mean_windows(self.train))
        usual = max(usual // windows, min(usual, _SMALLEST_BATCH))
        return self.requested_batch_size() or min(usual, max(16, len(self.train) // 64 * 8))

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self.train) / batch_size)

    def epochs(self, usual: int, batch_size: int, fewest_steps: int) -> int:
        """The usual number, or more if small data would get too few steps from it."""
        return max(usual, math.ceil(fewest_steps / self.steps_per_epoch(batch_size)))


AnyData = TrainingData[Any, Any]


@dataclasses.dataclass(frozen=True)
class FittedModel:
    """A trained network, with all else that its signatures are made from.

    Attributes:
        title: What the summary calls the model.
        network: From normalized inputs to logits or other raw outputs.
        constants: Transform's.
        params: Thresholds and the like, which are stored with the model.
        validate: Scores it on some examples, which is how a search judges a trial.
        view: How its pretrained backbone looks at an image, if the next model is to look in the same way.
        selection: What measuring settled about that backbone's use.
        score: On examples that did not shape its weights, if it has rivals to be compared with; 1 at best.
        outlier_detector: Tells inputs that are unlike the training data.
        features_reveal_input: Whether an example could be read back from its features, so that none may be kept.
        label_issues: The training examples that deserve a second look.
        pooling: How the windows of an example are pooled.
    """

    title: str
    network: keras.Model
    constants: Constants
    params: PostprocessParams = dataclasses.field(default_factory=PostprocessParams)
    validate: Validator | None = None
    view: BackboneView | None = None
    selection: Selection | None = None
    score: float | None = None
    outlier_detector: OutlierDetector | None = None
    features_reveal_input: bool = False
    label_issues: LabelIssues = dataclasses.field(default_factory=LabelIssues)
    pooling: window_pooling.Pooling = window_pooling.peaks

    def infer(self, inputs: Any, **options: Any) -> tf.Tensor:
        """Calls the network outside training. Where the inputs are `Windows`, it gives a row for each example."""
        if isinstance(inputs, Windows):
            activations = window_pooling.run(self.network, inputs, self.pooling)
            return activations if options.get("with_activations") else activations.logits
        return self.network(inputs, training=False, **options)

    @property
    def backbone_pixels(self) -> int:
        """How many pixels its backbone enlarges an image to; 0 if it has none."""
        return math.prod(self.view.size) if self.view else 0


class Estimator(Protocol):
    """A way to get a model from data. Making one is cheap: all the work is in `fit`.

    Example:
        fitted = GradientDescent(configure, MyObjective).fit(data)
        logits = fitted.infer(inputs)
    """

    def fit(self, data: AnyData) -> FittedModel:
        """Trains a model on `data.train`."""
