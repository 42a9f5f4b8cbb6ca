"""Every check of a model, and the caveats that go with its verdict."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmill.base import counted
from tfmill.evaluation.gate import comparison, floors, new_data, slices
from tfmill.evaluation.gate.candidate import Candidate, Leaks, Rival
from tfmill.store.results import Check, Comparison, Slice


class Verdict(NamedTuple):
    checks: list[Check]
    comparisons: list[Comparison]
    caveats: list[str]
    champion: int | None
    slices: list[Slice]

    @property
    def is_blessed(self) -> bool:
        return all(check.passed for check in self.checks)


def judge(candidate: Candidate, rivals: Sequence[Rival] = ()) -> Verdict:
    """`rivals` are the serving version, the champion and a channel's baseline, as far as there are any."""
    if not len(candidate.scored):
        text = "every held-out example repeats a training example, or shares its group with one. Hold out others"
        return Verdict([Check("trivial", False, text)], [], list(about_leaks(candidate.leaks)), None, [])
    comparisons = [comparison.compare(candidate, rival) for rival in rivals]
    found: list[Check | str] = [
        floors.beats_trivial(candidate),
        *floors.usable(candidate),
        *floors.bounds(candidate),
        *candidate.data_faults,
        *(Check("baseline", one.passed, one.text) for one in comparisons),
        *(check for rival in rivals for check in comparison.losses(candidate, rival)),
        *about_leaks(candidate.leaks),
    ]
    if candidate.gate.baseline == "serving":
        found += new_data.check(candidate, rivals[0] if rivals else None)
    if candidate.gate.slices:
        found += slices.check(candidate, rivals)
    if rivals:
        found += [*comparison.forgotten(candidate, rivals[0]), *comparison.below_the_record(candidate, rivals[0])]
    # A model that passed only by the tolerance does not lower the bar for the next one.
    better = [one for one, rival in zip(comparisons, rivals, strict=True) if one.gain < 0 and rival.can_be_champion]
    champion = min(better, key=lambda one: one.gain, default=None)
    return Verdict(
        checks=[one for one in found if isinstance(one, Check)],
        comparisons=comparisons,
        caveats=[one for one in found if isinstance(one, str)],
        champion=champion.version if champion else None,
        slices=list(slices.measured(candidate)),
    )


def about_leaks(leaks: Leaks) -> Iterator[str]:
    """Says what was set aside, and how to have it counted."""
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
