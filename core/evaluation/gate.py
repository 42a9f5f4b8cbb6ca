"""The gate's checks: the recipe's bounds, and the comparison with a model that was pushed before."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfmill.core import tasks
from tfmill.core.base import counted, some
from tfmill.core.evaluation import scoring
from tfmill.core.formats.records import Examples, spans_in
from tfmill.core.formats.served import Served
from tfmill.core.recipe.settings import Gate
from tfmill.core.store import versions
from tfmill.core.store.results import Check, Comparison
from tfmill.core.tasks.scorer import Columns, Scorer, rows

_RESAMPLES = 100
_FEWEST_NEW = 5
_WIDEST = 5  # times a metric's own tolerance


def bounds(gate: Gate, figures: Mapping[str, float]) -> Iterator[Check]:
    for side, limits, sign, miss in (("min", gate.min, 1, "is below"), ("max", gate.max, -1, "is above")):
        for name, limit in limits.items():
            key = f"gate.{side}.{name}"
            if name not in figures:
                yield Check(key, False, f"{name} has no examples to be scored on, so {key} cannot be met")
                continue
            passed = sign * (figures[name] - limit) >= -1e-12
            shown = f"{figures[name]:.4f}" if passed or round(figures[name], 4) != limit else repr(figures[name])
            yield Check(key, passed, f"{name} {shown} {'meets' if passed else miss} {key} = {limit:g}")


def forgotten(learned: list[str], serving: versions.Version) -> Iterator[Check]:
    """A class whose folder went missing leaves no examples on which the loss could show."""
    if lost := sorted(set(serving.card.learned) - set(learned)):
        advice = "Bring them back, or drop them with gate.baseline=none"
        text = f"version {serving.number} knows {some(lost)}, of which there are no training examples now. {advice}"
        yield Check("lost_classes", False, text)


@dataclass(frozen=True)
class Candidate:
    model: Served
    scorer: Scorer[Any]
    examples: Examples
    columns: Columns
    trained_on: np.ndarray

    def check_new_data(self, serving: versions.Version, name: str, spans: list[str]) -> Iterator[Check]:
        """Shuffled labels can leave the overall score nearly intact. They show where the data is new: there the
        model does no better than the trivial answer, and far worse than on any like-sized part of the old data."""
        is_old, metric = np.isin(self.examples.column("digest"), serving.scored_on()), self.scorer.metrics()[name]
        sign, random, old = 1 if metric.higher_is_better else -1, np.random.default_rng(0), np.flatnonzero(is_old)
        for title, mask in (spans_in(self.examples, spans) or {"the data": ~is_old}).items():
            new = np.flatnonzero(mask & ~is_old)
            if len(new) < _FEWEST_NEW or not len(old) or self.scorer.beats_trivial(rows(self.columns, new)).passed:
                continue
            usual = [metric.measure(rows(self.columns, random.choice(old, len(new)))) for _ in range(_RESAMPLES)]
            value = metric.measure(rows(self.columns, new))
            if sign * value < min(sign * one for one in usual) - 10 * metric.tolerance:
                text = (
                    f"on the {len(new):,} new held-out examples of {title}, {name} is {value:.4f}: no better than the "
                    f"trivial answer, against {np.mean(usual):.4f} on the older ones. Are their labels right?"
                )
                yield Check("new_data", False, text)

    def compare(self, rival: versions.Version, name: str, tolerance: float | None) -> Comparison:
        """On the classes that both know and the examples that neither trained on."""
        _, layout = tasks.restore(rival.card)
        fair, metric = self.scorer.against(layout), self.scorer.metrics()[name]
        seen = np.concatenate([self.trained_on, rival.trained_on()])
        usable = fair.comparable(self.examples) & ~np.isin(self.examples.column("digest"), seen)
        result = functools.partial(Comparison, version=rival.number, metric=name, examples=int(usable.sum()))
        if not usable.any():
            advice = "Add some, or set gate.baseline=none"
            text = f"it cannot be compared with version {rival.number}: no held-out example is new to both. {advice}"
            return result(passed=False, text=text, gain=0.0)
        shared = self.examples.where(usable)
        if fair is self.scorer:
            ours = rows(self.columns, usable)
        else:
            ours = scoring.score(self.model, self.scorer.layout, fair, shared)
        with Served(rival.folder) as model:
            theirs = scoring.score(model, layout, fair, shared, f"Scoring version {rival.number}")
        random = np.random.default_rng(0)
        draws = (random.integers(0, len(shared), len(shared)) for _ in range(_RESAMPLES))
        noise = float(np.std([metric.measure(rows(ours, d)) - metric.measure(rows(theirs, d)) for d in draws]))
        value, baseline = metric.measure(ours), metric.measure(theirs)
        gain = (value - baseline) * (1 if metric.higher_is_better else -1)
        # Few examples make the difference noisy, and that widens the tolerance; but never far, as it may be real.
        widest = max(_WIDEST * metric.tolerance, 2 / len(shared))
        allowed = max(metric.tolerance, min(2 * noise, widest)) if tolerance is None else tolerance
        passed = gain >= -allowed - 1e-12
        text = (
            f"{name} {value:.4f} is {'no worse' if gain >= 0 else 'worse'} than version {rival.number}'s "
            f"{baseline:.4f} on {counted(len(shared), 'shared examples')}"
            + f", {'but within' if passed else 'beyond'} gate.tolerance ({allowed:.4f})"
            * (gain < 0)
        )
        interval = [value - baseline - 1.96 * noise, value - baseline + 1.96 * noise]
        return result(passed=passed, text=text, gain=gain, value=value, baseline=baseline, interval=interval)
