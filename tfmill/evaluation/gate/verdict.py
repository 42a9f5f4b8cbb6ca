"""The gate's verdict: runs every check of a model, and collects the caveats that go with the result."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmill.base import counted
from tfmill.evaluation.gate import comparison, floors, new_data, slices
from tfmill.evaluation.gate.candidate import Candidate, Leaks, Rival
from tfmill.store.results import Check, Comparison, Slice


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


def judge(candidate: Candidate, rivals: Sequence[Rival] = ()) -> Verdict:
    """Decides whether a model may be pushed. It is a pure function of per-example scores.

    Args:
        candidate: The new model's scores, with the gate's settings.
        rivals: The serving version, the champion and a channel's baseline model, in this order, as far as they exist.
    """
    if not len(candidate.scored):
        text = "every held-out example repeats a training example, or shares its group with one. Hold out others"
        caveats = list(leakage_caveats(candidate.leaks))
        return Verdict([Check("trivial", False, text)], comparisons=[], caveats=caveats, champion=None, slices=[])
    comparisons = [comparison.compare(candidate, rival) for rival in rivals]
    findings = list(_checks_and_caveats(candidate, rivals, comparisons))
    return Verdict(
        checks=[finding for finding in findings if isinstance(finding, Check)],
        comparisons=comparisons,
        caveats=[finding for finding in findings if isinstance(finding, str)],
        champion=_champion(rivals, comparisons),
        slices=list(slices.measured(candidate)),
    )


def _checks_and_caveats(
    candidate: Candidate, rivals: Sequence[Rival], comparisons: Sequence[Comparison]
) -> Iterator[Check | str]:
    yield floors.beats_trivial(candidate)
    yield from floors.usable(candidate)
    yield from floors.bounds(candidate)
    yield from candidate.data_faults
    for result in comparisons:
        yield Check("baseline", result.passed, result.text)
    for rival in rivals:
        yield from comparison.losses(candidate, rival)
    yield from leakage_caveats(candidate.leaks)
    if candidate.gate.baseline == "serving":
        yield from new_data.check(candidate, rivals[0] if rivals else None)
    if candidate.gate.slices:
        yield from slices.check(candidate, rivals)
    if rivals:
        yield from comparison.forgotten(candidate, rivals[0])
        yield from comparison.below_the_record(candidate, rivals[0])


def _champion(rivals: Sequence[Rival], comparisons: Sequence[Comparison]) -> int | None:
    """A model that passed only by the tolerance does not lower the bar for the next one."""
    defeats = [
        result for result, rival in zip(comparisons, rivals, strict=True) if result.gain < 0 and rival.can_be_champion
    ]
    if not defeats:
        return None
    return min(defeats, key=lambda result: result.gain).version


def leakage_caveats(leaks: Leaks) -> Iterator[str]:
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


about_leaks = leakage_caveats  # RENAME
