"""Holds a model against one that was pushed before, on the answers that users would get from each."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from tfmill.base import counted, figures, some
from tfmill.evaluation import intervals
from tfmill.evaluation.gate.candidate import FEWEST, Candidate, Mask, Rival
from tfmill.store.results import Check, Comparison
from tfmill.tasks.metrics import RivalScores, rows

_WIDEST = 5  # times a metric's own tolerance
_FEWEST_SHARED = 10
_RESET = "set gate.baseline=none for one run"


class _Change(NamedTuple):
    value: float
    baseline: float
    gain: float
    noise: float
    allowed: float

    @property
    def passed(self) -> bool:
        return self.gain >= -self.allowed - 1e-12


def compare(ours: Candidate, rival: Rival) -> Comparison:
    """On the fair examples of the classes that both know."""
    name, shared = ours.metric_name, rival.comparable
    count = int(shared.sum())
    result = functools.partial(Comparison, version=rival.number, metric=name, examples=count)
    if not count or count < min(_FEWEST_SHARED, rival.is_shared.sum() / 2):
        few = f"only {counted(count, 'held-out examples are')}" if count else "no held-out example is"
        text = f"it cannot be compared with {rival.title}: {few} new to both. Add some, or {_RESET}"
        return result(passed=False, text=text, gain=0.0)
    change, ending = _change(ours, rival, shared), ""
    (value, baseline, gain, *_), passed = change, change.passed
    interval = [value - baseline + side * figures.Z * change.noise for side in (-1, 1)]
    own = intervals.measured({name: ours.metric}, rows(ours.columns, shared), ours.scored.family[shared])
    places = figures.apart(value, baseline, figures.decimals(value, own.intervals.get(name)))
    if not passed and ours.gate.tolerance is None and _is_the_price_of_new_classes(ours, rival):
        passed, ending = True, ", but only as it now has more classes to choose from, which gain more"
    elif gain < 0:
        ending = f", {'but within' if passed else 'beyond'} gate.tolerance ({change.allowed:.2g})"
    if not passed and rival.has_provenance:
        ending += ". Look at what changed in the data or the settings, or widen the tolerance"
    elif not passed:
        ending += f". It may have trained on them: bring its folder in provenance/ along, or {_RESET}"
    text = (
        f"{name} {value:.{places}f} is {'no worse' if gain >= 0 else 'worse'} than {rival.title}'s "
        f"{baseline:.{places}f} on {counted(count, 'shared examples')}{ending}"
    )
    return result(passed=passed, text=text, gain=gain, value=value, baseline=baseline, interval=interval)


def below_the_record(ours: Candidate, rival: Rival) -> Iterator[Check]:
    """Records of another size, fit or depth can handicap the rival, so the score that it was pushed with counts too."""
    old = rival.comparable & rival.is_old
    part = old if old.sum() >= FEWEST else rival.comparable
    if rival.recorded is None or not part.any():
        return
    change, sign = _change(ours, rival, part, is_narrowed=True), ours.metric.sign
    if (
        sign * (rival.recorded - change.baseline) > 0
        and sign * (rival.recorded - change.value) > change.allowed + 1e-12
    ):
        now, before = (figures.share(value, int(part.sum())) for value in (change.value, rival.recorded))
        text = f"{ours.metric_name} {now} is worse than the {before} that {rival.title} was pushed with"
        advice = f"Go back to its data settings, widen gate.tolerance, or {_RESET}"
        yield Check("baseline", False, f"{text}, on examples stored its own way. {advice}")


def forgotten(ours: Candidate, rival: Rival) -> Iterator[Check]:
    """A class whose folder went missing leaves no examples on which the loss could show."""
    if lost := sorted(set(rival.learned) - set(ours.learned)):
        advice = "Bring them back, or name the class in data.drop or data.rename"
        text = f"{rival.title} knows {some(lost)}, of which there are no training examples now"
        yield Check("lost_classes", False, f"{text}. {advice}")


def losses(ours: Candidate, rival: Rival) -> Iterator[Check]:
    """What an overall score hides: a class that collapses, and old data that is given up for new."""
    if not rival.is_fair.any():
        return
    theirs = RivalScores(rival.title, rival.columns, rival.layout.class_names or ())
    for text in ours.scorer.collapses(rows(ours.columns, rival.is_fair), theirs, ours.gate.tolerance or 0):
        yield Check("collapse", False, text)
    old = rival.comparable & rival.is_old
    if FEWEST <= old.sum() < rival.comparable.sum() and (loss := collapse(ours, rival, old, _WIDEST)):
        text = f"on the {old.sum():,} older held-out examples, {loss}"
        yield Check("old_data", False, f"{text}. Does the new data contradict the old?")


def collapse(ours: Candidate, rival: Rival, part: Mask, tolerances: int = 2 * _WIDEST) -> str:
    """What to say, if the model loses more than so many of the metric's tolerances there, and not by luck."""
    part = part & rival.comparable
    change = _change(ours, rival, part, is_narrowed=True)
    if -change.gain <= max(change.allowed, tolerances * ours.metric.tolerance, 3 * change.noise):
        return ""
    now, before = (figures.share(value, int(part.sum())) for value in (change.value, change.baseline))
    return f"{ours.metric_name} is {now}, against {rival.title}'s {before}"


def _is_the_price_of_new_classes(ours: Candidate, rival: Rival) -> bool:
    """If it tells the old classes apart as well as ever, and is no worse once the new ones count too."""
    if rival.narrowed is None:
        return False
    return _change(ours, rival, rival.is_fair).gain > 0 and _change(ours, rival, rival.comparable, True).passed


def _change(candidate: Candidate, rival: Rival, chosen: Mask, is_narrowed: bool = False) -> _Change:
    """On some of the fair examples. If `is_narrowed`, the candidate is kept to the classes that the rival knows."""
    ours, theirs = rows(candidate.columns, chosen), rows(rival.columns, chosen[rival.is_fair])
    if is_narrowed and rival.narrowed is not None:
        ours = rows(rival.narrowed, chosen[rival.is_fair])
    measure, usual = candidate.metric.measure, candidate.metric.tolerance
    family = intervals.numbered(candidate.scored.family[chosen])
    noise = intervals.deviation(lambda some: measure(rows(ours, some)) - measure(rows(theirs, some)), family)
    value, baseline = measure(ours), measure(theirs)
    gain = (value - baseline) * candidate.metric.sign
    # Few examples make the difference noisy, and that widens the tolerance; but never far, as it may be real.
    widened = max(usual, min(2 * noise, max(_WIDEST * usual, 2 / len(family))))
    allowed = widened if candidate.gate.tolerance is None else candidate.gate.tolerance
    return _Change(value, baseline, gain, noise, allowed)
