"""The third part of a task: scores for each example, the metrics over them, and the baseline to beat."""

import abc
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfmill.config.settings import Gate
from tfmill.data.record_spec import AnySpec, RecordSpec
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples, Records
from tfmill.store.results import Check
from tfmill.tasks.part import InputT, Part, TargetT

Columns = dict[str, np.ndarray]  # per-example scores: each has a row for each example, or `bytes` of any length
FindRepeats = Callable[
    [Examples, Examples], NDArray[np.bool_]
]  # which of the first are among the second, however saved


class Metric(NamedTuple):
    """One figure over many examples.

    Attributes:
        measure: Computes it from the per-example scores. It runs on hundreds of bootstrap resamples.
        tolerance: The loss against the served model that always passes.
        trials: If it is a fraction: of how many independent yes-or-no trials, for a Wilson interval.
        range: Which its interval keeps to.
        quantization_tolerance: What an int8 export may lose, if that is not the `tolerance`.
        applies: Whether the examples allow it, as an AUROC needs both kinds. If not, `tfmill evaluate` leaves it out.
    """

    measure: Callable[[Columns], float]
    tolerance: float
    higher_is_better: bool = True
    trials: Callable[[Columns], float] | None = None
    range: tuple[float, float] = (-np.inf, np.inf)
    quantization_tolerance: float | None = None
    applies: Callable[[Columns], object] = lambda columns: True

    @property
    def sign(self) -> int:
        """What turns a rise in it into a gain."""
        return 1 if self.higher_is_better else -1


class Defect(NamedTuple):
    """What makes a model plainly unusable."""

    text: str
    bound: str  # a setting that would accept it
    of_class: str = ""


class RivalScores(NamedTuple):
    """An earlier model's scores on the same examples as the candidate's."""

    title: str
    columns: Columns
    classes: Iterable[str]  # that it knows


class Metrics(Part[InputT, TargetT]):
    """Scores predictions, and gives the gate its rules. All but `score` are pure functions of per-example scores.

    Args:
        spec: Of the records that are scored.
        among: The only classes that may be predicted, to compare two models on those that both know.

    Attributes:
        PER_CLASS: The kinds of figure that `per_class` gives for each class, such as "recall".
        OF_PROBABILITIES: The starts of the names of the metrics that depend on more than the model's decisions.
    """

    PER_CLASS: ClassVar[tuple[str, ...]] = ()
    OF_PROBABILITIES: ClassVar[tuple[str, ...]] = ()

    def __init__(self, spec: RecordSpec[InputT, TargetT], among: frozenset[str] | None = None) -> None:
        super().__init__(spec)
        self.among = among

    @abc.abstractmethod
    def score(self, outputs: Outputs, examples: Examples, model_target: TargetT) -> Columns:
        """Scores what the signature `examples` gave for a batch.

        Args:
            outputs: The signature's.
            examples: The batch.
            model_target: The target of the model that is scored, whose class ids may differ from the records'.
        """

    @abc.abstractmethod
    def definitions(self) -> dict[str, Metric]:
        """The task's metrics by name."""

    @abc.abstractmethod
    def beats_baseline(self, columns: Columns) -> Check:
        """Whether the model is significantly better than the strongest prediction that ignores the input.

        Make the result with `significance.baseline_check`.
        """

    def requests(self, records: list[bytes]) -> list[bytes]:
        """What the model is given of a batch. A task may add altered records, whose outputs `score` then gets too."""
        return records

    def default_metric(self, train: Examples) -> str:
        """The one that the gate goes by, unless the recipe names another."""
        return next(iter(self.definitions()))

    def needs_exact_outputs(self, gate: Gate) -> bool:
        """Whether the verdict rests on a metric that an engine of a lower precision would change."""
        return any(name.startswith(self.OF_PROBABILITIES) for name in (gate.metric or "", *gate.min, *gate.max))

    def per_class(self, columns: Columns) -> dict[str, float]:
        """Further figures that a recipe can bound, such as recall.cat."""
        return {}

    def support(self, columns: Columns) -> dict[str, int]:
        """How many things each metric and each figure of `per_class` rests on, if all are fractions.

        Those figures then get confidence intervals too, and none is narrower than so many things allow.
        """
        return {}

    def constant_baselines(self, columns: Columns) -> dict[str, Columns]:
        """By title, the scores of always predicting the same, where some metric could prefer that to a weak model."""
        return {}

    def untouched_baseline(self, columns: Columns) -> Columns | None:
        """The scores of the pretrained model that this one was adapted from, if that does the task by itself."""
        return None

    def defects(self, columns: Columns) -> Iterable[Defect]:
        """What makes the model unusable although it beats the baseline, such as a class that it never finds."""
        return ()

    def target_ids(self, columns: Columns) -> np.ndarray | None:
        """A whole number for each example, which is equal where much the same prediction is right."""
        return None

    def collapses(self, columns: Columns, rival: RivalScores, tolerance: float) -> Iterable[str]:
        """A sentence for each kind of example that the rival gets right, and this model no longer does."""
        return ()

    def swapped_labels(self, columns: Columns) -> str:
        """What a model does, if its predictions show that labels were exchanged with each other."""
        return ""

    def data_faults(self, records: Records, columns: Columns, find_repeats: FindRepeats) -> Iterable[Check]:
        """Faults of the data for which no model of it should be pushed."""
        return ()


AnyMetrics = Metrics[Any, Any]


def rows(columns: Columns, chosen: np.ndarray) -> Columns:
    """The scores of some of the examples, by a mask or by their rows."""
    return {name: values[chosen] for name, values in columns.items()}


def measure(metrics: AnyMetrics, columns: Columns) -> dict[str, float]:
    """The value of each metric."""
    return {name: metric.measure(columns) for name, metric in metrics.definitions().items()}


def names(metrics: AnyMetrics) -> list[str]:
    """All that a recipe can bound: the metrics, and the figures of each class."""
    per_class = [f"{kind}.{name}" for kind in metrics.PER_CLASS for name in metrics.spec.class_names or ()]
    return [*metrics.definitions(), *per_class]


def restricted_to(metrics: AnyMetrics, other: AnySpec) -> AnyMetrics:
    """Metrics that allow only the classes which a model of the other spec knows too; the same, if it knows all."""
    ours = frozenset(metrics.spec.predicted_classes)
    shared = ours.intersection(other.class_names or ())
    return metrics if shared == ours else type(metrics)(metrics.spec, shared)


def comparable(metrics: AnyMetrics, examples: Examples) -> NDArray[np.bool_]:
    """Which examples restricted metrics can be right about: all, unless each example has just one class."""
    if metrics.among is None or not metrics.target.CLASS_COLUMN:
        return np.ones(len(examples), bool)
    return np.array([name in metrics.among for name in examples.column(metrics.target.CLASS_COLUMN)], bool)
