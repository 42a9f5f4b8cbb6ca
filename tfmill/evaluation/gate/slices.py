"""Scores each slice, and finds those on which a model fails while the total holds."""

from collections.abc import Iterator, Sequence

from tfmill.base import figures, some
from tfmill.evaluation import intervals
from tfmill.evaluation.gate import comparison, new_data
from tfmill.evaluation.gate.candidate import FEWEST, Candidate, Mask, Rival
from tfmill.store.results import Check, Slice
from tfmill.tasks.metrics import measure, rows

_JUDGED = 10  # examples from which a slice can fail a model


def measured(candidate: Candidate) -> Iterator[Slice]:
    """Only the gate's metric gets an interval, as some take a bootstrap."""
    for (column, value), mask in candidate.slices.items():
        if mask.any():
            part = candidate.scored.where(mask)
            scores = intervals.measured({candidate.metric_name: candidate.metric}, part.columns, part.family)
            yield Slice.part_of(scores, column=column, value=value, metrics=measure(candidate.scorer, part.columns))


def check(candidate: Candidate, rivals: Sequence[Rival]) -> Iterator[Check | str]:
    masks = {f"{column} = {value or '(empty)'}": mask for (column, value), mask in candidate.slices.items()}
    judged = {title: mask for title, mask in masks.items() if mask.sum() >= _JUDGED}
    found = [one for title, mask in judged.items() if (one := _judged(candidate, title, mask, rivals))]
    yield from found
    if judged and not any(isinstance(one, Check) for one in found):
        yield Check("slice", True, f"no slice collapses, of the {len(judged):,} that are large enough to judge")
    if small := [title for title in masks if title not in judged]:
        yield f"Too few held-out examples (under {_JUDGED}) to judge {some(small)}. Add some, or join small slices."


def _judged(candidate: Candidate, title: str, mask: Mask, rivals: Sequence[Rival]) -> Check | str | None:
    where, advice = f"on the {mask.sum():,} held-out examples with {title}", "Look at their files and labels"
    for rival in rivals:
        if (mask & rival.comparable).sum() >= _JUDGED and (loss := comparison.collapse(candidate, rival, mask)):
            return Check("slice", False, f"{where}, {loss}. {advice}")
    if (rest := ~mask).sum() < FEWEST:
        return None
    part, others, metric = rows(candidate.columns, mask), rows(candidate.columns, rest), candidate.metric
    if not new_data.is_far_below(metric, part, others):
        return None
    value, usual = metric.measure(part), metric.measure(others)
    here, there = figures.share(value, int(mask.sum())), figures.share(usual, int(rest.sum()))
    gap = f"{where}, {candidate.metric_name} is {here}, against {there} on the others"
    is_halved = metric.trials and (value <= usual / 2 if metric.higher_is_better else 1 - value <= (1 - usual) / 2)
    if is_halved or not candidate.scorer.beats_baseline(part).passed:
        return Check("slice", False, f"{gap}. {advice}, and train on more of their kind")
    return f"The model is weak {gap}. Train on more of their kind."
