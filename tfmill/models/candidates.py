"""The candidate contract: a model that can be tried briefly, so that `auto` spends the preset's time on the best."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from tfmill.base import events
from tfmill.models import probe_sample
from tfmill.models.estimator import AnyData, Estimator, FittedModel, Runtime
from tfmill.models.probe_labels import ProbeLabels

TRIAL_EXAMPLES = 500
_TRIAL_STEPS = 40
_TRIAL_BATCH = 64
_GAIN_FROM_FULL_TRAINING = (1, 2, 3)  # by preset: how many times smaller the odds of an error get than in a trial


class Trial(NamedTuple):
    """What a brief training showed. Scores are on examples that it was not fitted on, and are 1 at best."""

    score: float | None  # None where a brief training would tell nothing
    examples: int  # that it was fitted on
    ceiling: float  # the most that the full training can be hoped to score


@runtime_checkable
class Candidate(Protocol):
    """An estimator that `auto` can measure against others."""

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        """Fits on a small sample of `data.train`. Any training steps go to `runtime`, which keeps nothing."""

    def fit(self, data: AnyData) -> FittedModel:
        """Trains in full."""


def gain_from_data(examples: int, more: int) -> float:
    """How many times smaller the odds of an error may get. Learning curves are power laws, and few are steeper."""
    return math.sqrt(max(1, more / examples))


def with_fewer_errors(score: float, factor: float) -> float:
    """The score at which the odds of an error are so many times smaller."""
    score = max(score, 0.01)
    return 1 / (1 + (1 - score) / score / factor)


def train_the_best(trials: Sequence[Trial], train: Callable[[int], float | None]) -> int:
    """Trains the most promising candidate, and then any whose ceiling lies above what has been reached.

    Args:
        trials: One for each candidate. Of equals, the first wins.
        train: Trains the candidate with that index in full and gives its score, or None if no time is left for it.

    Returns:
        The index of the winner.
    """
    scores: dict[int, float] = {}
    for index in sorted(range(len(trials)), key=lambda index: -trials[index].ceiling):
        if scores and trials[index].ceiling <= max(scores.values()):
            break
        score = train(index)
        if score is not None:
            scores[index] = score
    return max(sorted(scores), key=scores.__getitem__)


@dataclasses.dataclass(frozen=True)
class FromScratch:
    """A network without pretraining as a candidate. Its trial is a few steps of its smallest size.

    Attributes:
        estimator: Trains it.
        labels: Gives the training labels.
        score: Scores a fitted model on the validation examples.
    """

    estimator: Estimator
    labels: Callable[[AnyData], ProbeLabels]
    score: Callable[[FittedModel, AnyData], float]

    def fit(self, data: AnyData) -> FittedModel:
        return self.estimator.fit(data)

    def try_briefly(self, data: AnyData, runtime: Runtime) -> Trial:
        assert data.validation
        labels = self.labels(data)
        rows = probe_sample.order(labels, data.train.column("digest"))[: probe_sample.at_least(TRIAL_EXAMPLES, labels)]
        validation = data.validation.sample(2 * TRIAL_EXAMPLES)
        # As one long epoch, since each epoch's end takes time, and so does each resolution.
        repeated = data.train.take(np.resize(rows, max(len(rows), _TRIAL_STEPS * _TRIAL_BATCH)))
        settings = dataclasses.replace(data.settings, preset="quick", epochs=1, batch_size=_TRIAL_BATCH, augment=())
        brief = dataclasses.replace(data, train=repeated, validation=validation, settings=settings, runtime=runtime)
        with events.listener().progress("Trying from scratch", None), events.listening(events.Listener()):
            score = self.score(self.estimator.fit(brief), brief)
        factor = gain_from_data(len(rows), len(data.train)) * data.by_preset(*_GAIN_FROM_FULL_TRAINING)
        return Trial(score, len(rows), with_fewer_errors(score, factor))
