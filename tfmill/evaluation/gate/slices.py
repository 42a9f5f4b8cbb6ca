"""Scores each slice of the held-out examples, and finds those on which a model fails while its overall score holds."""

from collections.abc import Iterator, Sequence

from tfmill.base import number_format, short_list
from tfmill.evaluation import statistics
from tfmill.evaluation.gate import comparison
from tfmill.evaluation.gate.candidate import MIN_EXAMPLES, Candidate, Finding, Mask, ReferenceModel
from tfmill.store.results import Check
from tfmill.store.scores import Slice
from tfmill.tasks.metrics import Metric, measure, rows

_MIN_SLICE_EXAMPLES = 10  # a smaller slice cannot fail a model
_ADVICE = "Look at their files and labels"


def measure_slices(candidate: Candidate) -> Iterator[Slice]:
    """Yields the metrics of each non-empty slice. Only the gate's gets an interval, as some take a bootstrap."""
    for (column, value), mask in candidate.slices.items():
        if mask.any():
            metrics = measure(candidate.metrics, rows(candidate.columns, mask))
            yield Slice.part_of(candidate.measure_subset(mask), column=column, value=value, metrics=metrics)


def check(candidate: Candidate, references: Sequence[ReferenceModel]) -> Iterator[Finding]:
    """Yields a failed check for each slice that collapses, and caveats for those that are weak or too small."""
    masks = {f"{column} = {value or '(empty)'}": mask for (column, value), mask in candidate.slices.items()}
    large = {title: mask for title, mask in masks.items() if mask.sum() >= _MIN_SLICE_EXAMPLES}
    too_small = [title for title in masks if title not in large]

    has_failed = False
    for title, mask in large.items():
        where = f"on the {mask.sum():,} held-out examples with {title}"
        finding = _against_references(candidate, references, mask, where) or _against_the_rest(candidate, mask, where)
        if finding:
            has_failed |= isinstance(finding, Check)
            yield finding
    if large and not has_failed:
        yield Check("slice", True, f"no slice collapses, of the {len(large):,} that are large enough to judge")
    if too_small:
        problem = f"Too few held-out examples (under {_MIN_SLICE_EXAMPLES}) to judge {short_list(too_small)}."
        yield f"{problem} Add some, or join small slices."


def _against_references(
    candidate: Candidate, references: Sequence[ReferenceModel], mask: Mask, where: str
) -> Check | None:
    for reference in references:
        if (mask & reference.is_comparable).sum() >= _MIN_SLICE_EXAMPLES:
            drop = comparison.significant_drop(candidate, reference, mask)
            if drop:
                return Check("slice", False, f"{where}, {drop}. {_ADVICE}")
    return None


def _against_the_rest(candidate: Candidate, mask: Mask, where: str) -> Finding | None:
    rest_count = int((~mask).sum())
    if rest_count < MIN_EXAMPLES:
        return None
    metric = candidate.metric
    slice_columns = rows(candidate.columns, mask)
    rest_columns = rows(candidate.columns, ~mask)
    if not statistics.is_far_worse(metric, slice_columns, rest_columns):
        return None
    slice_score = metric.measure(slice_columns)
    rest_score = metric.measure(rest_columns)
    on_slice = number_format.fraction(slice_score, int(mask.sum()))
    on_rest = number_format.fraction(rest_score, rest_count)
    gap = f"{where}, {candidate.metric_name} is {on_slice}, against {on_rest} on the others"
    if _is_halved(metric, slice_score, rest_score) or not candidate.metrics.beats_baseline(slice_columns).passed:
        return Check("slice", False, f"{gap}. {_ADVICE}, and train on more of their kind")
    return f"The model is weak {gap}. Train on more of their kind."


def _is_halved(metric: Metric, slice_score: float, rest_score: float) -> bool:
    """Whether the slice has at most half the rest's fraction of successes, where the metric is a fraction."""
    if not metric.trials:
        return False
    if metric.higher_is_better:
        return slice_score <= rest_score / 2
    return 1 - slice_score <= (1 - rest_score) / 2
