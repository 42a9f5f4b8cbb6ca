"""A task's part in the gate: scores per example, the metrics over them, and the trivial answer to beat."""

import abc
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples, Records
from tfmill.store.results import Check
from tfmill.tasks.layout import L, Part

Columns = dict[str, np.ndarray]  # one row per example
Repeats = Callable[[Examples, Examples], NDArray[np.bool_]]  # which of the first are among the second, however saved
LUCK = 0.01  # a model must be this unlikely to have beaten the trivial answer by luck
_NEXT_TO_NOTHING, _USEFUL = 0.05, 1 / 3  # of a class's recall or IoU
_FALSE_ALARMS = 0.05  # over all classes
_LEARN_MORE = "Add data, hold out more of it, or try train.preset=best or another model"


class Metric(NamedTuple):
    measure: Callable[[Columns], float]
    tolerance: float  # the loss against the serving model that always passes
    higher_is_better: bool = True
    trials: Callable[[Columns], float] | None = None  # if it is a share: of how many independent yes-or-no trials
    range: tuple[float, float] = (-np.inf, np.inf)  # which its interval keeps to

    @property
    def sign(self) -> int:
        """What turns a rise in it into a gain."""
        return 1 if self.higher_is_better else -1


class Defect(NamedTuple):
    """What makes a model plainly unusable."""

    text: str
    bound: str  # a setting that would accept it
    of_class: str = ""


class Scorer(Part[L]):
    @abc.abstractmethod
    def score(self, outputs: Outputs, examples: Examples, owner: L) -> Columns:
        """Scores a batch of answers from a model whose own layout is `owner`."""

    @abc.abstractmethod
    def metrics(self) -> dict[str, Metric]: ...

    @abc.abstractmethod
    def beats_trivial(self, columns: Columns) -> Check:
        """Whether it beats the strongest answer that needs no model, and its own answers shuffled, beyond luck."""

    def constant_answers(self, columns: Columns) -> dict[str, Columns]:
        """By title, the scores of always giving one answer, where some metric could prefer that to a lucky model."""
        return {}

    def defects(self, columns: Columns) -> Iterable[Defect]:
        return ()

    def right_answers(self, columns: Columns) -> np.ndarray | None:
        """A whole number for each example, which is equal where much the same answer is right."""
        return None

    def measure(self, columns: Columns) -> dict[str, float]:
        return {name: metric.measure(columns) for name, metric in self.metrics().items()}

    def default_metric(self, train: Examples) -> str:
        return next(iter(self.metrics()))

    def details(self, columns: Columns) -> dict[str, float]:
        """Further figures that a recipe can bound, such as recall.cat."""
        return {}

    def detail_names(self) -> list[str]:
        return []

    def learned(self, train: Examples) -> list[str]:
        """The answers that a model trained on these examples can give, where they can be listed."""
        return []

    def against(self, other: L) -> Self:
        """A scorer that allows only the answers which the other layout's model can give too. Itself, if all are."""
        return self

    def comparable(self, examples: Examples) -> NDArray[np.bool_]:
        return np.ones(len(examples), bool)

    def review(self, records: Records, columns: Columns, repeats: Repeats) -> Iterable[Check]:
        """Faults of the data for which no model of it should be pushed."""
        return ()

    def collapses(self, ours: Columns, theirs: Columns, other: L, rival: str, allowed: float) -> Iterable[str]:
        """The kinds of example that a rival answers rightly, and this model no longer does."""
        return ()

    def swapped(self, columns: Columns) -> str:
        """What a model does, if its answers show that the labels were exchanged with each other."""
        return ""


def rows(columns: Columns, which: np.ndarray) -> Columns:
    return {name: values[which] for name, values in columns.items()}


def trivial(passed: bool, score: str, baseline: str, doubt: str = "", advice: str = _LEARN_MORE) -> Check:
    """The check that `beats_trivial` returns. `doubt` and `advice` end its text if it fails."""
    failure = f"{score} does not beat {baseline} by more than luck{doubt}. {advice}"
    return Check("trivial", passed, f"{score} beats {baseline}" if passed else failure)


def never_found(names: Sequence[str], scores: np.ndarray, examples: np.ndarray, kind: str) -> Iterator[Defect]:
    """The classes that score next to nothing, on so many examples that finding one in three is ruled out."""
    from scipy import special

    luck = special.bdtr(np.floor(scores * examples + 1e-9), examples, _USEFUL)
    is_sure = luck <= _FALSE_ALARMS / max(1, int(np.count_nonzero(examples)))
    for at in np.flatnonzero((scores < _NEXT_TO_NOTHING) & is_sure).tolist():
        text = f"it never finds class {names[at]} ({kind} {scores[at]:.2f} on {examples[at]:,} examples)"
        yield Defect(text, f"gate.min.{kind}.{names[at]}=0", names[at])


def luck_of_gains(gains: np.ndarray) -> float:
    """How often flipping the signs of these per-example gains at random does as well."""
    random = np.random.default_rng(0)
    total = gains.sum()
    as_good = sum((gains * random.choice([-1, 1], len(gains))).sum() >= total - 1e-9 for _ in range(999))
    return (1 + int(as_good)) / 1000
