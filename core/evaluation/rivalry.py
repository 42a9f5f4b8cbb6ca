"""Holds a model against one that was pushed before, on the answers that users would get from each."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfmill.core import tasks
from tfmill.core.base import counted, figures, some
from tfmill.core.evaluation import intervals
from tfmill.core.evaluation.candidate import FEWEST, Candidate, Mask
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Served
from tfmill.core.likeness.seen import Seen
from tfmill.core.store.results import Check, Comparison
from tfmill.core.store.versions import Card, Version
from tfmill.core.tasks.layout import Layout
from tfmill.core.tasks.scorer import Columns, Scorer, rows

_WIDEST = 5  # times a metric's own tolerance
_FEWEST_SHARED = 10


class _Change(NamedTuple):
    value: float
    baseline: float
    gain: float
    noise: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.gain >= -self.allowed - 1e-12


@dataclass(frozen=True)
class Rival:
    version: Version
    candidate: Candidate

    @functools.cached_property
    def layout(self) -> Layout:
        """With its classes called what they are called today."""
        return tasks.restore(self.version.card)[1].renamed(self.candidate.data)

    @functools.cached_property
    def trained_on(self) -> Seen:
        return Seen.read(self.version.extra(Card.TRAINED_ON))

    @functools.cached_property
    def _scored_on(self) -> Seen:
        return Seen.read(file) if (file := self.version.extra(Card.SCORED_ON)).exists() else Seen.nothing()

    @functools.cached_property
    def is_old(self) -> Mask:
        """The held-out examples that it was scored on."""
        return self._scored_on.knows(self.candidate.examples, self.candidate.scorer.layout)

    @functools.cached_property
    def is_fair(self) -> Mask:
        """The held-out examples that it never trained on, in any form, nor on another of their family; no leaks."""
        ours = self.candidate
        digests, family = ours.examples.column("digest"), intervals.families(ours.examples)
        seen = np.isin(digests, self.trained_on.digests)
        unsure = ~seen & ~np.isin(digests, self._scored_on.digests)
        seen[unsure] = self.trained_on.knows(ours.examples.where(unsure), ours.scorer.layout)
        is_fair = ~np.isin(family, family[seen]) & ~ours.leaked
        if (leaks := self.version.extra(Card.LEAKED)).exists():  # their originals may have left the data since
            is_fair &= ~Seen.read(leaks).knows(ours.examples, ours.scorer.layout)
        return is_fair

    @property
    def can_be_champion(self) -> bool:
        """Not with fewer classes, which is an easier task; nor with old names, as data.rename may leave the recipe."""
        ours = self.candidate
        has_old_names = not ours.data.rename.keys().isdisjoint(self.version.card.classes or ())
        return bool(self.version.number) and not has_old_names and ours.scorer.against(self.layout) is ours.scorer

    @functools.cached_property
    def columns(self) -> Columns:
        """Its answers on the fair examples."""
        return self.answers(self.candidate.examples.where(self.is_fair))

    def answers(self, examples: Examples) -> Columns:
        with Served(self.version.folder) as model:
            label = f"Scoring {self.version.title}"
            return self.candidate.place.score(model, self.layout, self.candidate.scorer, examples, label)

    def forgotten(self) -> Iterator[Check]:
        """A class whose folder went missing leaves no examples on which the loss could show."""
        learned = set(filter(None, map(self.candidate.data.class_name, self.version.card.learned)))
        if lost := sorted(learned - set(self.candidate.learned)):
            advice = "Bring them back, or name the class in data.drop or data.rename"
            text = f"{self.version.title} knows {some(lost)}, of which there are no training examples now"
            yield Check("lost_classes", False, f"{text}. {advice}")

    def compare(self) -> Comparison:
        """On the fair examples of the classes that both know."""
        ours, name, title, shared = self.candidate, self.candidate.metric_name, self.version.title, self.comparable
        count = int(shared.sum())
        result = functools.partial(Comparison, version=self.version.number, metric=name, examples=count)
        if not count or count < min(_FEWEST_SHARED, (self._shared & ~ours.leaked).sum() / 2):
            advice = "Add some, or set gate.baseline=none for one run"
            few = counted(count, "held-out examples are") if count else "no held-out example is"
            text = f"it cannot be compared with {title}: {'only ' * bool(count)}{few} new to both. {advice}"
            return result(passed=False, text=text, gain=0.0)
        change, ending = self._change(shared), ""
        (value, baseline, gain, *_), passed = change, change.passed
        interval = [value - baseline + side * figures.Z * change.noise for side in (-1, 1)]
        own = intervals.measured({name: ours.metric}, rows(ours.columns, shared), ours.examples.where(shared))
        places = figures.apart(value, baseline, figures.decimals(value, own.intervals.get(name)))
        if not passed and ours.gate.tolerance is None and self._is_the_price_of_new_classes(shared):
            passed, ending = True, ", but only as it now has more classes to choose from, which gain more"
        elif gain < 0:
            ending = f", {'but within' if passed else 'beyond'} gate.tolerance ({change.allowed:.2g})"
            ending += ". Look at what changed in the data or the settings, or widen the tolerance" * (not passed)
        text = (
            f"{name} {value:.{places}f} is {'no worse' if gain >= 0 else 'worse'} than {title}'s "
            f"{baseline:.{places}f} on {counted(count, 'shared examples')}{ending}"
        )
        return result(passed=passed, text=text, gain=gain, value=value, baseline=baseline, interval=interval)

    def losses(self) -> Iterator[Check]:
        """What an overall score hides: a class that collapses, and old data that is given up for new."""
        ours, title = self.candidate, self.version.title
        if not self.is_fair.any():
            return
        pair = rows(ours.columns, self.is_fair), self.columns
        for text in ours.scorer.collapses(*pair, self.layout, title, ours.gate.tolerance or 0):
            yield Check("collapse", False, text)
        old = self.comparable & self.is_old
        if FEWEST <= old.sum() < self.comparable.sum() and (loss := self.collapse(old, _WIDEST)):
            text = f"on the {old.sum():,} older held-out examples, {loss}"
            yield Check("old_data", False, f"{text}. Does the new data contradict the old?")

    def collapse(self, part: Mask, tolerances: int = 2 * _WIDEST) -> str:
        """What to say, if the model loses more than so many of the metric's tolerances there, and not by luck."""
        ours, part = self.candidate, part & self.comparable
        change = self._change(part, ours.scorer.against(self.layout))
        if -change.gain <= max(change.allowed, tolerances * ours.metric.tolerance, 3 * change.noise):
            return ""
        now, before = (figures.share(value, int(part.sum())) for value in (change.value, change.baseline))
        return f"{ours.metric_name} is {now}, against {self.version.title}'s {before}"

    @functools.cached_property
    def comparable(self) -> Mask:
        return self._shared & self.is_fair

    @functools.cached_property
    def _shared(self) -> Mask:
        return self.candidate.scorer.against(self.layout).comparable(self.candidate.examples)

    def _is_the_price_of_new_classes(self, shared: Mask) -> bool:
        """If it tells the old classes apart as well as ever, and is no worse once the new ones count too."""
        narrowed = self.candidate.scorer.against(self.layout)
        if narrowed is self.candidate.scorer:
            return False
        return self._change(self.is_fair).gain > 0 and self._change(shared, narrowed).passed

    def _change(self, chosen: Mask, scorer: Scorer[Layout] | None = None) -> _Change:
        candidate, examples = self.candidate, self.candidate.examples.where(chosen)
        ours, theirs = rows(candidate.columns, chosen), rows(self.columns, chosen[self.is_fair])
        if scorer and scorer is not candidate.scorer:
            ours = candidate.place.score(candidate.model, candidate.scorer.layout, scorer, examples)
        measure, usual = candidate.metric.measure, candidate.metric.tolerance
        family = intervals.families(examples)
        noise = intervals.deviation(lambda some: measure(rows(ours, some)) - measure(rows(theirs, some)), family)
        value, baseline = measure(ours), measure(theirs)
        gain = (value - baseline) * (1 if candidate.metric.higher_is_better else -1)
        # Few examples make the difference noisy, and that widens the tolerance; but never far, as it may be real.
        widened = max(usual, min(2 * noise, max(_WIDEST * usual, 2 / len(examples))))
        allowed = widened if candidate.gate.tolerance is None else candidate.gate.tolerance
        return _Change(value, baseline, gain, noise, allowed)
