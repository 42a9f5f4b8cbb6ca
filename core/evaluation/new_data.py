"""Checks the labels of each part of the data by itself, as wrong ones can leave the overall score nearly intact.

A part is a span, or all the data if it has none. Once a model is served, it is the part's new examples that count.
"""

from collections.abc import Iterator

import numpy as np

from tfmill.core.base import counted, figures
from tfmill.core.evaluation.candidate import FEWEST, Candidate, Mask
from tfmill.core.evaluation.rivalry import Rival
from tfmill.core.formats.records import Examples, spans_in
from tfmill.core.store.results import Check
from tfmill.core.tasks.scorer import Columns, Metric, rows

_RESAMPLES = 100
_SAMPLED = 500  # of a part's new training examples


def check(candidate: Candidate, serving: Rival | None) -> Iterator[Check | str]:
    """Failed checks, and caveats for the parts that cannot be judged."""
    is_old = serving.is_old if serving else np.zeros(len(candidate.examples), bool)
    train = candidate.records.split("train")
    held_out, training = (_parts(candidate, examples) for examples in (candidate.examples, train))
    for title, mask in held_out.items():
        new, others = mask & ~is_old, is_old if is_old.sum() >= FEWEST else ~mask
        is_judged, fresh = new.sum() >= FEWEST, train.where(training[title])
        is_settled = is_judged and candidate.scorer.beats_trivial(rows(candidate.columns, new)).passed
        if is_judged and (why := _unlearned(candidate, *(rows(candidate.columns, some) for some in (new, others)))):
            whose = f"{new.sum():,} {'new ' * bool(serving)}held-out examples of {title}"
            advice = "Are their labels right? If so, try train.preset=best or another model"
            yield Check("new_data", False, f"on the {whose}, {why}. {advice}")
            is_settled = True
        if serving and serving.is_fair.any():
            fresh = _new_to(serving, fresh)
            yield from _second_opinion(serving, mask, fresh, title, is_settled)
        if not is_judged and len(held_out) > 1 and len(fresh) and (len(fresh) < FEWEST or not serving):
            few = counted(int(new.sum()), f"{'new ' * bool(serving)}held-out examples")
            yield f"The labels of {title} could not be checked, as it has {few}. Look at them, or add examples."


def _parts(candidate: Candidate, examples: Examples) -> dict[str, Mask]:
    names = [span.name for span in candidate.records.description.spans]
    return spans_in(examples, names) or {"the data": np.ones(len(examples), bool)}


def _unlearned(candidate: Candidate, part: Columns, others: Columns, *, called: str = "others") -> str:
    """What to say, if the answers are no better than the trivial one, and far worse than on any like-sized part."""
    metric, (count, pool) = candidate.metric, (len(next(iter(columns.values()))) for columns in (part, others))
    if pool < FEWEST or candidate.scorer.beats_trivial(part).passed or not is_far_below(metric, part, others):
        return ""
    here, there = figures.share(metric.measure(part), count), figures.share(metric.measure(others), pool)
    return f"{candidate.metric_name} is {here}: no better than the trivial answer, against {there} on the {called}"


def is_far_below(metric: Metric, part: Columns, others: Columns) -> bool:
    """Whether the part scores much worse than any like-sized sample of the others."""
    count, pool = (len(next(iter(columns.values()))) for columns in (part, others))
    sign, random = 1 if metric.higher_is_better else -1, np.random.default_rng(0)
    usual = [metric.measure(rows(others, random.integers(0, pool, count))) for _ in range(_RESAMPLES)]
    return sign * metric.measure(part) < min(sign * one for one in usual) - 10 * metric.tolerance


def _new_to(serving: Rival, train: Examples) -> Examples:
    """A sample of the training examples that it has not seen, of the classes that it knows."""
    scorer = serving.candidate.scorer
    is_new = ~np.isin(train.column("digest"), serving.trained_on.digests)
    sample = train.where(is_new & scorer.against(serving.layout).comparable(train)).sample(_SAMPLED, 2**26)
    return sample.where(~serving.trained_on.knows(sample, scorer.layout))


def _second_opinion(serving: Rival, part: Mask, fresh: Examples, title: str, is_settled: bool) -> Iterator[Check | str]:
    """The new model has learned its training labels, right or wrong. The serving one has not, so it is asked."""
    ours, version = serving.candidate, serving.version.title
    answers = serving.answers(fresh) if len(fresh) >= FEWEST else None
    # The old held-out examples count too, as labels may change in place.
    asked = [(ours.examples.where(part & serving.is_fair), rows(serving.columns, part[serving.is_fair]))]
    for examples, columns in asked + ([(fresh, answers)] if answers else []):
        one_of_each_family = np.unique(examples.column("fold"), return_index=True)[1]
        if swap := ours.scorer.swapped(rows(columns, one_of_each_family)):
            advice = "Are their labels swapped? If they are right now, set gate.baseline=none for one run"
            yield Check("new_data", False, f"in {title}, {version} {swap}. {advice}")
            return
    if answers and not is_settled and (why := _unlearned(ours, answers, serving.columns, called="held-out examples")):
        yield (
            f"Too few of the new examples of {title} are held out for the gate to judge. On {len(fresh):,} of those "
            f"in training, {version}'s {why}. Look at their labels, and add some of their kind to the held-out split."
        )
