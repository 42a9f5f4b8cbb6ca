"""The gate: every check of a model, and the caveats that go with its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tfmill.core.base import counted, figures
from tfmill.core.evaluation import new_data, slice_checks, slicing
from tfmill.core.evaluation.candidate import Candidate, Mask
from tfmill.core.evaluation.rivalry import Rival
from tfmill.core.formats.records import Examples
from tfmill.core.likeness.seen import Seen
from tfmill.core.recipe.settings import Gate
from tfmill.core.store.results import Check, Comparison, Measured, Slice
from tfmill.core.store.versions import Version
from tfmill.core.tasks.scorer import rows


class Verdict(NamedTuple):
    checks: list[Check]
    comparisons: list[Comparison]
    caveats: list[str]
    champion: int | None
    slices: list[Slice]


def judge(candidate: Candidate, versions: Sequence[Version]) -> Verdict:
    """`versions` are the serving one, the champion and a channel's baseline, as far as there are any."""
    scorer, rivals = candidate.scorer, [Rival(version, candidate) for version in versions]
    comparisons = [rival.compare() for rival in rivals]

    def repeats(some: Examples, others: Examples) -> Mask:
        return Seen.of(others, scorer.layout).knows(some, scorer.layout)

    found: list[Check | str] = [
        _beats_trivial(candidate),
        *bounds(candidate.gate, candidate.scores, scorer.details(candidate.columns)),
        *scorer.review(candidate.records, candidate.columns, repeats),
        *(Check("baseline", one.passed, one.text) for one in comparisons),
        *(check for rival in rivals for check in rival.losses()),
        *_leaks(candidate),
    ]
    if candidate.gate.baseline == "serving":
        found += new_data.check(candidate, rivals[0] if rivals else None)
    slices = slicing.of(candidate.records, candidate.gate.slices)
    if candidate.gate.slices:
        found += slice_checks.check(candidate, slices, rivals)
    if rivals:
        found += [*rivals[0].forgotten(), *_stored_otherwise(rivals[0])]
    # A model that passed only by the tolerance does not lower the bar for the next one.
    better = [one for one, rival in zip(comparisons, rivals, strict=True) if one.gain < 0 and rival.can_be_champion]
    champion = min(better, key=lambda one: one.gain, default=None)
    checks, caveats = [one for one in found if isinstance(one, Check)], [one for one in found if isinstance(one, str)]
    return Verdict(
        checks,
        comparisons,
        caveats,
        champion.version if champion else None,
        list(slice_checks.measured(candidate, slices)),
    )


def bounds(gate: Gate, scores: Measured, details: Mapping[str, float]) -> Iterator[Check]:
    values = {**scores.metrics, **details}
    for side, limits, sign, miss in (("min", gate.min, 1, "is below"), ("max", gate.max, -1, "is above")):
        for name, limit in limits.items():
            key = f"gate.{side}.{name}"
            if name not in values:
                yield Check(key, False, f"{name} has no examples to be scored on, so {key} cannot be met")
                continue
            passed = sign * ((value := values[name]) - limit) >= -1e-12
            places = figures.apart(value, limit, figures.decimals(value, scores.intervals.get(name)))
            yield Check(key, passed, f"{name} {value:.{places}f} {'meets' if passed else miss} {key} = {limit:g}")


def _beats_trivial(candidate: Candidate) -> Check:
    """Copies would make a lucky answer count many times, and leaks a learned one."""
    if candidate.unrelated.any():
        check = candidate.scorer.beats_trivial(rows(candidate.columns, candidate.unrelated))
        text = "without copies and near copies, " * (not candidate.unrelated.all()) + check.text
    else:
        check = Check("trivial", False, text := "every held-out example repeats a training example. Hold out others")
    if not check.passed and candidate.leaked.mean() > 0.5:
        text += ". If the leaks are different things that only look alike, set health.near_copies=false"
    return Check(check.name, check.passed, text)


def _leaks(candidate: Candidate) -> Iterator[str]:
    if not (count := int(candidate.leaked.sum())):
        return
    effect, clean = "so the score says nothing about new data", candidate.without_leaks
    if clean:
        effect = f"and without them {candidate.metric_name} is {clean.shown(candidate.metric_name)}"
        details = candidate.scorer.details(rows(candidate.columns, ~candidate.leaked))
        missed = [check.name for check in bounds(candidate.gate, clean, details) if not check.passed]
        effect += f", which misses {', '.join(missed)}" * bool(missed)
    remedy = "Say what belongs together with data.group_by, or if they only look alike, set health.near_copies=false"
    if candidate.records.description.own_splits:
        remedy = "Remove them from one of the splits"
    repeat = counted(count, f"examples of the {len(candidate.examples):,} held out repeat")
    yield f"{repeat} a training example, {effect}. {remedy}; tfmill check --json lists them."


def _stored_otherwise(serving: Rival) -> Iterator[str]:
    """The serving model gets today's records, which hold the pictures as the new model takes them."""
    ours, theirs = serving.candidate.scorer.layout, serving.layout
    if (ours.settings(), ours.picture_bits()) != (theirs.settings(), theirs.picture_bits()):
        yield (
            f"{serving.version.title.capitalize()} was made for examples stored another way, which may lower its score "
            "here. To score it on the files themselves, run tfmill evaluate without the changed data settings."
        )
