"""Scores on held-out examples, as the Evaluator's result, model cards and run summaries keep them."""

from collections.abc import Sequence

from tfmill.base import number_format
from tfmill.store.stored import Stored

BASELINE = "the baseline model"  # what messages call a model to compare with that has no version number


class Measured(Stored):
    """Metrics on some examples. The defaults stand for no examples."""

    metrics: dict[str, float] = {}
    intervals: dict[str, list[float]] = {}  # 95% confidence intervals, by metric
    scored_examples: int = 0

    def shown(self, metric: str) -> str:
        """Returns a metric's value as text, with its confidence interval if it has one."""
        return number_format.with_interval(self.metrics[metric], self.intervals.get(metric))


class Slice(Measured):
    """Metrics on the examples that have one value in a column."""

    column: str
    value: str


class EvaluationScores(Measured):
    """A model's scores on the gate's split. The defaults stand for a model that was not scored."""

    metric: str | None = None  # the one that the gate goes by
    details: dict[str, float] = {}  # such as each class's recall
    without_leaks: Measured | None = None  # the same scores, if leaked examples were set aside


class RecordedScores(EvaluationScores):
    """The scores in a model card or a summary, which always states these fields."""

    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    scored_examples: int


class Comparison(Stored):
    """A new model's comparison with a pushed version. The last three fields are absent if they share no example."""

    version: int  # 0 for a channel's baseline model
    metric: str
    examples: int
    passed: bool
    text: str
    gain: float
    value: float = 0  # the new model's
    baseline: float = 0  # the version's
    interval: Sequence[float] = ()  # of the difference

    @property
    def rival(self) -> str:
        """What the report calls the model that was compared with."""
        return f"version {self.version}" if self.version else BASELINE

    @property
    def change(self) -> str:
        """The difference as text, with its sign and its confidence interval."""
        sign = "+" if self.value >= self.baseline else ""
        return sign + number_format.with_interval(self.value - self.baseline, self.interval)
