"""Compares the candidate with an earlier model, on the predictions that users would get from each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfmill.base import counted, number_format, short_list
from tfmill.evaluation import statistics
from tfmill.evaluation.gate.candidate import MIN_EXAMPLES, ROUNDING_ERROR, Candidate, Mask, ReferenceModel
from tfmill.store.results import Check
from tfmill.store.scores import Comparison
from tfmill.tasks.metrics import RivalScores, rows

# In multiples of a metric's own tolerance:
_WIDEST_TOLERANCE = 5  # how far sampling noise may widen it
_OLD_DATA_DROP = 5  # the loss on the older examples that refuses a model
_SUBSET_DROP = 10  # and the loss on any other subset

_MIN_COMPARABLE_EXAMPLES = 10
_RESET_ADVICE = "set gate.baseline=none for one run"


class _PairedDifference(NamedTuple):
    """The gate's metric for both models on the same examples."""

    candidate_score: float
    reference_score: float
    gain: float  # positive if the candidate is better
    standard_error: float
    tolerance: float  # the loss that still passes

    @property
    def passed(self) -> bool:
        return self.gain >= -self.tolerance - ROUNDING_ERROR

    @property
    def interval(self) -> list[float]:
        """The 95% confidence interval of the candidate's score minus the reference model's."""
        difference = self.candidate_score - self.reference_score
        half_width = number_format.Z_95 * self.standard_error
        return [difference - half_width, difference + half_width]


def compare(candidate: Candidate, reference: ReferenceModel) -> Comparison:
    """Compares the two on the examples that neither trained on, of the classes that both know."""
    name = candidate.metric_name
    count = int(reference.is_comparable.sum())
    if not count or count < min(_MIN_COMPARABLE_EXAMPLES, reference.is_of_known_class.sum() / 2):
        few = f"only {counted(count, 'held-out examples are')}" if count else "no held-out example is"
        text = f"it cannot be compared with {reference.title}: {few} new to both. Add some, or {_RESET_ADVICE}"
        return Comparison(version=reference.number, metric=name, examples=count, passed=False, text=text, gain=0.0)
    difference = _paired_difference(candidate, reference, reference.is_comparable)
    passed, explanation = _decide(candidate, reference, difference)
    return Comparison(
        version=reference.number,
        metric=name,
        examples=count,
        passed=passed,
        text=_describe(candidate, reference, difference) + explanation,
        gain=difference.gain,
        value=difference.candidate_score,
        baseline=difference.reference_score,
        interval=difference.interval,
    )


def check_score_when_pushed(candidate: Candidate, reference: ReferenceModel) -> Iterator[Check]:
    """Fails a model that is worse than the reference model was when it was pushed.

    Records of another size, fit or depth can handicap the reference model, so that beating it today proves little.
    """
    pushed_score = reference.score_when_pushed
    is_old = reference.is_comparable & reference.is_old
    subset = is_old if is_old.sum() >= MIN_EXAMPLES else reference.is_comparable
    if pushed_score is None or not subset.any():
        return
    difference = _paired_difference(candidate, reference, subset, known_classes_only=True)
    sign = candidate.metric.sign
    is_handicapped = sign * (pushed_score - difference.reference_score) > 0
    is_worse = sign * (pushed_score - difference.candidate_score) > difference.tolerance + ROUNDING_ERROR
    if is_handicapped and is_worse:
        count = int(subset.sum())
        now = number_format.fraction(difference.candidate_score, count)
        before = number_format.fraction(pushed_score, count)
        text = f"{candidate.metric_name} {now} is worse than the {before} that {reference.title} was pushed with"
        advice = f"Go back to its data settings, widen gate.tolerance, or {_RESET_ADVICE}"
        yield Check("baseline", False, f"{text}, on examples stored its own way. {advice}")


def check_lost_classes(candidate: Candidate, reference: ReferenceModel) -> Iterator[Check]:
    """Fails a model that lacks a class. If a class's folder went missing, no example is left to show the loss."""
    lost = sorted(set(reference.learned_classes) - set(candidate.learned_classes))
    if lost:
        text = f"{reference.title} knows {short_list(lost)}, of which there are no training examples now"
        advice = "Bring them back, or name the class in data.drop or data.rename"
        yield Check("lost_classes", False, f"{text}. {advice}")


def check_hidden_losses(candidate: Candidate, reference: ReferenceModel) -> Iterator[Check]:
    """Finds what an overall score hides: a class that collapses, and old data that is forgotten for new."""
    if not reference.is_unseen.any():
        return
    candidate_columns = rows(candidate.columns, reference.is_unseen)
    reference_scores = RivalScores(reference.title, reference.columns, reference.spec.class_names or ())
    for text in candidate.metrics.collapses(candidate_columns, reference_scores, candidate.gate.tolerance or 0):
        yield Check("collapse", False, text)

    is_old = reference.is_comparable & reference.is_old
    if MIN_EXAMPLES <= is_old.sum() < reference.is_comparable.sum():
        drop = significant_drop(candidate, reference, is_old, _OLD_DATA_DROP)
        if drop:
            text = f"on the {is_old.sum():,} older held-out examples, {drop}"
            yield Check("old_data", False, f"{text}. Does the new data contradict the old?")


def significant_drop(
    candidate: Candidate, reference: ReferenceModel, subset: Mask, tolerances: int = _SUBSET_DROP
) -> str | None:
    """Describes the candidate's loss on a subset, if that is over three standard errors and so many tolerances."""
    subset = subset & reference.is_comparable
    difference = _paired_difference(candidate, reference, subset, known_classes_only=True)
    allowed_loss = max(difference.tolerance, tolerances * candidate.metric.tolerance, 3 * difference.standard_error)
    if -difference.gain <= allowed_loss:
        return None
    count = int(subset.sum())
    now = number_format.fraction(difference.candidate_score, count)
    before = number_format.fraction(difference.reference_score, count)
    return f"{candidate.metric_name} is {now}, against {reference.title}'s {before}"


def _decide(candidate: Candidate, reference: ReferenceModel, difference: _PairedDifference) -> tuple[bool, str]:
    """Whether the comparison passes, and the end of the sentence that says so."""
    if difference.passed:
        return True, f", but within gate.tolerance ({difference.tolerance:.2g})" if difference.gain < 0 else ""
    if candidate.gate.tolerance is None and _is_explained_by_new_classes(candidate, reference):
        return True, ", but only as it now has more classes to choose from, which gain more"
    if reference.has_provenance:
        advice = "Look at what changed in the data or the settings, or widen the tolerance"
    else:
        advice = f"It may have trained on them: bring its folder in provenance/ along, or {_RESET_ADVICE}"
    beyond = f", beyond gate.tolerance ({difference.tolerance:.2g})" if difference.gain < 0 else ""
    return False, f"{beyond}. {advice}"


def _describe(candidate: Candidate, reference: ReferenceModel, difference: _PairedDifference) -> str:
    name = candidate.metric_name
    score = difference.candidate_score
    measured = candidate.measure_subset(reference.is_comparable)
    places = number_format.decimals(score, measured.intervals.get(name))
    places = number_format.decimals_to_distinguish(score, difference.reference_score, places)
    relation = "no worse" if difference.gain >= 0 else "worse"
    return (
        f"{name} {score:.{places}f} is {relation} than {reference.title}'s {difference.reference_score:.{places}f} "
        f"on {counted(measured.scored_examples, 'shared examples')}"
    )


def _is_explained_by_new_classes(candidate: Candidate, reference: ReferenceModel) -> bool:
    """Whether the candidate is better once its new classes count too, and tells the old ones apart as well as ever."""
    if reference.restricted_candidate_columns is None:
        return False
    if not _paired_difference(candidate, reference, reference.is_unseen).gain > 0:
        return False
    return _paired_difference(candidate, reference, reference.is_comparable, known_classes_only=True).passed


def _paired_difference(
    candidate: Candidate, reference: ReferenceModel, subset: Mask, *, known_classes_only: bool = False
) -> _PairedDifference:
    """Compares the two by a paired bootstrap.

    Args:
        candidate: The new model.
        reference: The earlier model.
        subset: Some of the examples that the reference model has not seen.
        known_classes_only: Whether the candidate may predict only the classes that the reference model knows.
    """
    among_unseen = subset[reference.is_unseen]
    reference_columns = rows(reference.columns, among_unseen)
    if known_classes_only and reference.restricted_candidate_columns is not None:
        candidate_columns = rows(reference.restricted_candidate_columns, among_unseen)
    else:
        candidate_columns = rows(candidate.columns, subset)
    measure = candidate.metric.measure

    def difference_on(resample: np.ndarray) -> float:
        return measure(rows(candidate_columns, resample)) - measure(rows(reference_columns, resample))

    group_ids = statistics.group_ids(candidate.scores.groups[subset])
    standard_error = statistics.standard_error(difference_on, group_ids)
    candidate_score = measure(candidate_columns)
    reference_score = measure(reference_columns)
    gain = (candidate_score - reference_score) * candidate.metric.sign
    tolerance = _tolerance(candidate, standard_error, len(group_ids))
    return _PairedDifference(candidate_score, reference_score, gain, standard_error, tolerance)


def _tolerance(candidate: Candidate, standard_error: float, examples: int) -> float:
    if candidate.gate.tolerance is not None:
        return candidate.gate.tolerance
    # Few examples make the difference noisy, and that widens the tolerance; but never far, as the loss may be real.
    default = candidate.metric.tolerance
    widest = max(_WIDEST_TOLERANCE * default, 2 / examples)
    return max(default, min(2 * standard_error, widest))
