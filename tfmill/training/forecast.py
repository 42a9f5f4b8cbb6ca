"""An early score, and an estimate of how long the run will still take."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfmill.base import number_format

_WORTH_VALIDATING = 5  # seconds of training to go
_FEWEST_STEPS = 20  # that are timed, unless a tenth of the run is less


@dataclass(kw_only=True)
class Forecaster:
    """Times the first steps, and speaks once: after a tenth of the run or after an epoch, whichever is first.

    Attributes:
        epoch_lengths: In steps.
        step_costs: For each epoch, the time of its steps against that of a full-size step.
        validate: Scores the watched examples.
        validation_examples: How many those are.
        scored_examples: How many the gate will score.
        show: Is given a sentence with the score, and the seconds to go.
        now: The clock, in seconds.
    """

    epoch_lengths: Sequence[int]
    step_costs: Sequence[float]
    validate: Callable[[], dict[str, float]]
    validation_examples: int
    scored_examples: int
    show: Callable[[str, float], None]
    now: Callable[[], float] = time.monotonic
    _full_step_seconds: list[float] = field(default_factory=list)
    _last_start: float | None = None
    _is_done: bool = False

    def before_step(self, step: int, epoch: int, time_limit: float = math.inf) -> None:
        """Is called before each step, with the seconds that `train.minutes` leaves."""
        if self._is_done:
            return
        now = self.now()
        if self._last_start is not None:
            self._full_step_seconds.append((now - self._last_start) / self.step_costs[epoch])
        self._last_start = now
        due = min(sum(self.epoch_lengths) // 10, max(self.epoch_lengths[0], _FEWEST_STEPS))
        if len(self._full_step_seconds) >= max(due, 3):
            self._is_done = True
            self._forecast(step, epoch, time_limit)

    def _forecast(self, step: int, epoch: int, time_limit: float) -> None:
        costs = np.repeat(self.step_costs, self.epoch_lengths)
        # The median passes over the steps that also traced, validated or saved.
        training_seconds = float(costs[step:].sum()) * statistics.median(self._full_step_seconds)
        if min(training_seconds, time_limit) < _WORTH_VALIDATING:
            return
        started = self.now()
        scores = self.validate()
        validation_seconds = self.now() - started
        training_seconds += (len(self.epoch_lengths) - epoch) * validation_seconds
        scoring_seconds = validation_seconds * self.scored_examples / max(self.validation_examples, 1)
        finding = f"After {step:,} of {len(costs):,} steps, {self._in_words(scores)}."
        self.show(finding, min(training_seconds, time_limit) + scoring_seconds)

    def _in_words(self, scores: dict[str, float]) -> str:
        name = next((name for name in reversed(scores) if name != "loss"), "loss")
        return f"{name} is {number_format.fraction(scores[name], self.validation_examples)}"
