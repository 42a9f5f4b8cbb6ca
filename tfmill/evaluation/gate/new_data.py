"""Checks the labels of each span by itself, as wrong ones can leave the overall score nearly intact.

Data without spans counts as one span. Once a model is served, it is a span's new examples that count.
"""

from collections.abc import Iterator

import numpy as np

from tfmill.base import counted, number_format
from tfmill.evaluation import statistics
from tfmill.evaluation.gate.candidate import (
    MIN_EXAMPLES,
    Candidate,
    ExampleScores,
    Finding,
    ReferenceModel,
    SpanExamples,
)
from tfmill.store.results import Check
from tfmill.tasks.metrics import Columns, rows


def check(candidate: Candidate, served: ReferenceModel | None) -> Iterator[Finding]:
    """Yields a failed check for each span whose labels look wrong, and a caveat for each that cannot be judged."""
    for title, span in candidate.spans.items():
        yield from _check_span(candidate, served, title, span)


def _check_span(
    candidate: Candidate, served: ReferenceModel | None, title: str, span: SpanExamples
) -> Iterator[Finding]:
    is_old = served.is_old if served else np.zeros(len(candidate.scores), bool)
    is_new = span.held_out & ~is_old
    new_count = int(is_new.sum())
    noun = "new held-out examples" if served else "held-out examples"

    is_decided = False  # whether the held-out examples show the labels to be right, or wrong
    if new_count >= MIN_EXAMPLES:
        new_columns = rows(candidate.columns, is_new)
        is_other = is_old if is_old.sum() >= MIN_EXAMPLES else ~span.held_out
        failure = _chance_level_failure(candidate, new_columns, rows(candidate.columns, is_other), "others")
        if failure:
            advice = "Are their labels right? If so, try train.preset=best or another model"
            yield Check("new_data", False, f"on the {new_count:,} {noun} of {title}, {failure}. {advice}")
        is_decided = bool(failure) or candidate.metrics.beats_baseline(new_columns).passed

    # The new model has learned its training labels, right or wrong. The served one has not, so it can test them.
    if served and served.is_unseen.any():
        swap = _swapped_labels(candidate, served, span)
        if swap:
            advice = "Are their labels swapped? If they are right now, set gate.baseline=none for one run"
            yield Check("new_data", False, f"in {title}, {served.title} {swap}. {advice}")
        elif not is_decided:
            yield from _training_label_caveat(candidate, served, title, span)

    served_has_checked = served is not None and span.new_in_training >= MIN_EXAMPLES
    if new_count < MIN_EXAMPLES and len(candidate.spans) > 1 and span.new_in_training and not served_has_checked:
        few = counted(new_count, noun)
        yield f"The labels of {title} could not be checked, as it has {few}. Look at them, or add examples."


def _swapped_labels(candidate: Candidate, served: ReferenceModel, span: SpanExamples) -> str | None:
    """Describes what the served version does, if its predictions show that the span's labels were exchanged."""
    # The old held-out examples count too, as labels may change in place.
    on_unseen = ExampleScores(served.columns, candidate.scores.groups[served.is_unseen])
    on_held_out = on_unseen.where(span.held_out[served.is_unseen])
    for scores in (on_held_out, span.served_scores):
        if scores is not None:
            swap = candidate.metrics.swapped_labels(scores.one_per_group())
            if swap:
                return swap
    return None


def _training_label_caveat(
    candidate: Candidate, served: ReferenceModel, title: str, span: SpanExamples
) -> Iterator[str]:
    """Warns if the served version is at chance level on the span's new training examples."""
    if not span.served_scores:
        return
    failure = _chance_level_failure(candidate, span.served_scores.columns, served.columns, "held-out examples")
    if failure:
        yield (
            f"Too few of the new examples of {title} are held out for the gate to judge. "
            f"On {len(span.served_scores):,} of those in training, {served.title}'s {failure}. "
            "Look at their labels, and add some of their kind to the held-out split."
        )


def _chance_level_failure(candidate: Candidate, subset: Columns, others: Columns, others_title: str) -> str | None:
    """Describes a subset's score, if it is no better than the naive baseline and far worse than on the others."""
    metric = candidate.metric
    other_count = statistics.example_count(others)
    if other_count < MIN_EXAMPLES or candidate.metrics.beats_baseline(subset).passed:
        return None
    if not statistics.is_far_worse(metric, subset, others):
        return None
    on_subset = number_format.fraction(metric.measure(subset), statistics.example_count(subset))
    on_others = number_format.fraction(metric.measure(others), other_count)
    return (
        f"{candidate.metric_name} is {on_subset}: no better than the naive baseline, "
        f"against {on_others} on the {others_title}"
    )
