"""The gate's verdict: runs every check of a model, and collects the caveats that go with the result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmill.base import counted
from tfmill.evaluation.gate import comparison, floors, new_data, slices
from tfmill.evaluation.gate.candidate import Candidate, Finding, LeakCounts, ReferenceModel
from tfmill.store.results import Check
from tfmill.store.scores import Comparison, Slice


class Verdict(NamedTuple):
    """What the gate decided, and why.

    Attributes:
        checks: All that passed or failed.
        comparisons: One with each earlier model.
        caveats: What the user should know, though it refuses no model.
        champion: The earlier version that scored best, if any beat the candidate. The next model must match it too.
        slices: The scores of each slice.
    """

    checks: list[Check]
    comparisons: list[Comparison]
    caveats: list[str]
    champion: int | None
    slices: list[Slice]

    @property
    def is_blessed(self) -> bool:
        """Whether every check passed, which TFX calls a blessing."""
        return all(check.passed for check in self.checks)


def judge(candidate: Candidate, references: Sequence[ReferenceModel] = ()) -> Verdict:
    """Decides whether a model may be pushed. It is a pure function of per-example scores.

    Args:
        candidate: The new model's scores, with the gate's settings.
        references: The served version, the champion and a channel's baseline model, in this order, if they exist.
    """
    if not len(candidate.scores):
        text = "every held-out example repeats a training example, or shares its group with one. Hold out others"
        caveats = list(leakage_caveats(candidate.leaks))
        return Verdict([Check("trivial", False, text)], comparisons=[], caveats=caveats, champion=None, slices=[])
    comparisons = [comparison.compare(candidate, reference) for reference in references]
    findings = list(_checks_and_caveats(candidate, references, comparisons))
    return Verdict(
        checks=[finding for finding in findings if isinstance(finding, Check)],
        comparisons=comparisons,
        caveats=[finding for finding in findings if isinstance(finding, str)],
        champion=_champion(references, comparisons),
        slices=list(slices.measure_slices(candidate)),
    )


def _checks_and_caveats(
    candidate: Candidate, references: Sequence[ReferenceModel], comparisons: Sequence[Comparison]
) -> Iterator[Finding]:
    yield floors.check_beats_baseline(candidate)
    yield from floors.check_no_worse_than_untouched(candidate)
    yield from floors.check_usable(candidate)
    yield from floors.check_bounds(candidate)
    yield from candidate.data_faults
    for result in comparisons:
        yield Check("baseline", result.passed, result.text)
    for reference in references:
        yield from comparison.check_hidden_losses(candidate, reference)
    yield from leakage_caveats(candidate.leaks)
    if candidate.gate.baseline == "serving":
        yield from new_data.check(candidate, references[0] if references else None)
    if candidate.gate.slices:
        yield from slices.check(candidate, references)
    if references:
        yield from comparison.check_lost_classes(candidate, references[0])
        yield from comparison.check_score_when_pushed(candidate, references[0])


def _champion(references: Sequence[ReferenceModel], comparisons: Sequence[Comparison]) -> int | None:
    """A model that passed only by the tolerance does not lower the bar for the next one."""
    defeats = [
        result
        for result, reference in zip(comparisons, references, strict=True)
        if result.gain < 0 and reference.can_be_champion
    ]
    if not defeats:
        return None
    return min(defeats, key=lambda result: result.gain).version


def leakage_caveats(leaks: LeakCounts) -> Iterator[str]:
    """Yields a sentence for each kind of leaked example that was left out, with how to have it counted."""
    if leaks.repeats:
        yield (
            f"Not counted: {counted(leaks.repeats, 'held-out examples that repeat')} a training example. "
            "If they only look alike, set health.near_copies=false."
        )
    if leaks.in_trained_groups:
        yield (
            f"Not counted: {counted(leaks.in_trained_groups, 'held-out examples')} of a group that is in training too. "
            "If the model is meant only for the groups that it knows, set data.group_by=none."
        )
