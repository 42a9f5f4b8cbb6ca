"""Checks the labels of each part of the data by itself, as wrong ones can leave the overall score nearly intact."""

from collections.abc import Iterator

import numpy as np

from tfmill.core.base import counted, figures
from tfmill.core.evaluation.candidate import FEWEST, Candidate, Mask
from tfmill.core.evaluation.rivalry import Rival
from tfmill.core.formats.records import Examples, spans_in
from tfmill.core.store.results import Check
from tfmill.core.tasks.scorer import Columns, rows

_RESAMPLES = 100
_SAMPLED = 500  # of a part's new training examples


def check(candidate: Candidate, serving: Rival | None) -> Iterator[Check | str]:
    """Failed checks, and caveats for the parts that cannot be judged. A part is what a span has that is new."""
    is_old = serving.is_old if serving else np.zeros(len(candidate.examples), bool)
    train = candidate.records.split("train")
    if serving:
        train = train.where(~np.isin(train.column("digest"), serving.trained_on.digests))
    held_out, training = (_parts(candidate, examples) for examples in (candidate.examples, train))
    for title, mask in held_out.items():
        new, whose = mask & ~is_old, f"{'new ' * bool(serving)}held-out examples of {title}"
        if new.sum() >= FEWEST:
            others = is_old if is_old.sum() >= FEWEST else ~new
            if against := _unlearned(candidate, rows(candidate.columns, new), rows(candidate.columns, others)):
                yield Check("new_data", False, f"on the {new.sum():,} {whose}, {against}. Are their labels right?")
        elif serving:
            yield from _in_training_alone(serving, train.where(training[title]), title, new)
        elif len(held_out) > 1:
            yield _unchecked(title, new)
        if serving and serving.is_fair.any():
            # All of a part, as labels may change in place; and its new examples, which the rest would outnumber.
            swaps = (candidate.scorer.swapped(rows(serving.columns, some[serving.is_fair])) for some in (mask, new))
            if swap := next(filter(None, swaps), ""):
                advice = "Are their labels swapped? If they are right now, set gate.baseline=none for one run"
                yield Check("new_data", False, f"in {title}, version {serving.version.number} {swap}. {advice}")


def _parts(candidate: Candidate, examples: Examples) -> dict[str, Mask]:
    names = [span.name for span in candidate.records.description.spans]
    return spans_in(examples, names) or {"the data": np.ones(len(examples), bool)}


def _unchecked(title: str, held_out: Mask) -> str:
    few = counted(int(held_out.sum()), "held-out examples")
    return f"The labels of {title} could not be checked, as it has {few}. Look at them, or give it more examples."


def _unlearned(candidate: Candidate, part: Columns, others: Columns) -> str:
    """What to say, if the answers are no better than the trivial one, and far worse than on any like-sized part."""
    metric, (count, pool) = candidate.metric, (len(next(iter(columns.values()))) for columns in (part, others))
    if pool < FEWEST or candidate.scorer.beats_trivial(part).passed:
        return ""
    sign, random = 1 if metric.higher_is_better else -1, np.random.default_rng(0)
    usual = [metric.measure(rows(others, random.integers(0, pool, count))) for _ in range(_RESAMPLES)]
    if sign * (value := metric.measure(part)) >= min(sign * one for one in usual) - 10 * metric.tolerance:
        return ""
    here, there = figures.share(value, count), figures.share(metric.measure(others), pool)
    return f"{candidate.metric_name} is {here}: no better than the trivial answer, against {there} on the others"


def _in_training_alone(serving: Rival, train: Examples, title: str, held_out: Mask) -> Iterator[str]:
    """New examples with hardly any held out. The model has learned them by heart, so the serving one is asked."""
    ours, sample = serving.candidate, train.sample(_SAMPLED, 2**26)
    sample = sample.where(~serving.trained_on.knows(sample, ours.scorer.layout))
    if not len(sample):
        return
    sample = sample.where(ours.scorer.against(serving.layout).comparable(sample))
    if len(sample) < FEWEST or not serving.is_fair.any():
        yield from [_unchecked(title, held_out)] * (bool(ours.records.description.spans) and not held_out.any())
        return
    answers, version = serving.answers(sample), f"version {serving.version.number}"
    swap, unlearned = ours.scorer.swapped(answers), _unlearned(ours, answers, serving.columns)
    if swap or unlearned:
        doubt = f"{version} {swap}" if swap else f"{version}'s {unlearned}"
        yield (
            f"Too few of the new examples of {title} are held out for the gate to judge. On {len(sample):,} of those "
            f"in training, {doubt}. Look at their labels, and add some of their kind to the held-out split."
        )
