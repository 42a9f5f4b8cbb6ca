"""Checks the labels of each part of the data by itself, as wrong ones can leave the overall score nearly intact.

A part is a span, or all the data if it has none. Once a model is served, it is the part's new examples that count.
"""

from collections.abc import Iterator

import numpy as np

from tfmill.base import counted, figures
from tfmill.evaluation.gate.candidate import FEWEST, Candidate, Part, Rival, Scored
from tfmill.store.results import Check
from tfmill.tasks.metrics import Columns, Metric, rows

_RESAMPLES = 100


def check(candidate: Candidate, serving: Rival | None) -> Iterator[Check | str]:
    """Failed checks, and caveats for the parts that cannot be judged."""
    is_old = serving.is_old if serving else np.zeros(len(candidate.scored), bool)
    examples = "new held-out examples" if serving else "held-out examples"
    for title, part in candidate.parts.items():
        new = part.held_out & ~is_old
        others = is_old if is_old.sum() >= FEWEST else ~part.held_out
        is_judged = new.sum() >= FEWEST
        is_settled = is_judged and candidate.scorer.beats_baseline(rows(candidate.columns, new)).passed
        if is_judged and (why := _unlearned(candidate, *(rows(candidate.columns, some) for some in (new, others)))):
            advice = "Are their labels right? If so, try train.preset=best or another model"
            yield Check("new_data", False, f"on the {new.sum():,} {examples} of {title}, {why}. {advice}")
            is_settled = True
        if serving and serving.is_fair.any():
            yield from _second_opinion(candidate, serving, part, title, is_settled)
        has_no_opinion = part.new_in_training < FEWEST or not serving
        if not is_judged and len(candidate.parts) > 1 and part.new_in_training and has_no_opinion:
            few = counted(int(new.sum()), examples)
            yield f"The labels of {title} could not be checked, as it has {few}. Look at them, or add examples."


def _unlearned(candidate: Candidate, part: Columns, others: Columns, *, called: str = "others") -> str:
    """What to say, if the answers are no better than the trivial one, and far worse than on any like-sized part."""
    metric, (count, pool) = candidate.metric, (len(next(iter(columns.values()))) for columns in (part, others))
    if pool < FEWEST or candidate.scorer.beats_baseline(part).passed or not is_far_below(metric, part, others):
        return ""
    here, there = figures.share(metric.measure(part), count), figures.share(metric.measure(others), pool)
    return f"{candidate.metric_name} is {here}: no better than the trivial answer, against {there} on the {called}"


def is_far_below(metric: Metric, part: Columns, others: Columns) -> bool:
    """Whether the part scores much worse than any like-sized sample of the others."""
    count, pool = (len(next(iter(columns.values()))) for columns in (part, others))
    sign, random = metric.sign, np.random.default_rng(0)
    usual = [metric.measure(rows(others, random.integers(0, pool, count))) for _ in range(_RESAMPLES)]
    return sign * metric.measure(part) < min(sign * one for one in usual) - 10 * metric.tolerance


def _second_opinion(ours: Candidate, serving: Rival, part: Part, title: str, is_settled: bool) -> Iterator[Check | str]:
    """The new model has learned its training labels, right or wrong. The serving one has not, so it is asked."""
    # The old held-out examples count too, as labels may change in place.
    held_out = Scored(serving.columns, ours.scored.family[serving.is_fair]).where(part.held_out[serving.is_fair])
    fresh = part.second_opinion
    for scored in [held_out] if fresh is None else [held_out, fresh]:
        if swap := ours.scorer.swapped_labels(scored.one_of_each_family()):
            advice = "Are their labels swapped? If they are right now, set gate.baseline=none for one run"
            yield Check("new_data", False, f"in {title}, {serving.title} {swap}. {advice}")
            return
    if (
        fresh
        and not is_settled
        and (why := _unlearned(ours, fresh.columns, serving.columns, called="held-out examples"))
    ):
        advice = "Look at their labels, and add some of their kind to the held-out split."
        yield (
            f"Too few of the new examples of {title} are held out for the gate to judge. On {len(fresh):,} of those in "
            f"training, {serving.title}'s {why}. {advice}"
        )
