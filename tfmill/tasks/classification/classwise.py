"""Faults of single classes, which an overall score hides."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tfmill.base import figures, some
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks.scorer import LUCK, Columns, Repeats

_COLLAPSE = 0.5  # of a class's recall
_JOIN_OR_LEARN = "If the two are one class, join them with data.rename; if not, try train.preset=best or another model"
_NOTICED = 0.2  # the least loss of recall that is held against a model
_FALSE_ALARMS = 0.05  # over all classes
_MOST_CONFUSED = 5  # pairs of classes that are searched for copies


def collapses(
    ours: Columns, theirs: Columns, names: Sequence[str], known: Collection[str], rival: str, allowed: float
) -> Iterator[str]:
    """The classes that lost half their recall, or a fifth to a new class that the model cannot tell them from."""
    from scipy import special

    labels, predicted = ours["label"], ours["predicted"]
    is_right, was_right = predicted == labels, theirs["predicted"] == labels
    counts, now, before, lost, won = (
        np.bincount(labels[mask], minlength=len(names))
        for mask in (labels >= 0, is_right, was_right, was_right & ~is_right, is_right & ~was_right)
    )
    for at in np.flatnonzero(before - now > max(_NOTICED, allowed) * counts).tolist():
        ((taker, _),) = Counter(predicted[(labels == at) & ~is_right].tolist()).most_common(1)
        is_new, luck = names[taker] not in known, special.bdtr(won[at], lost[at] + won[at], 0.5)
        is_halved = now[at] <= _COLLAPSE * before[at] and luck <= _FALSE_ALARMS / np.count_nonzero(before)
        is_gone = is_new and not now[at] and before[at] >= 3
        if is_halved or is_gone or (is_new and lost[at] >= 3 and not _tells_apart(ours, at, taker)):
            recall, earlier = (figures.share(right[at] / counts[at], counts[at]) for right in (now, before))
            advice = _JOIN_OR_LEARN if is_new else "Look at the labels of both"
            yield (
                f"the recall of {names[at]} is {recall} on {counts[at]:,} examples, against {rival}'s {earlier}: "
                f"it takes them for {names[taker]}. {advice}"
            )


def _tells_apart(columns: Columns, old: int, new: int) -> bool:
    """Whether the new class is the answer for its own examples more often than for the old one's, beyond luck."""
    from scipy import stats

    table = [np.bincount(columns["predicted"][columns["label"] == at] == new, minlength=2) for at in (old, new)]
    return bool(stats.fisher_exact(table, "greater").pvalue <= LUCK)


def swapped(columns: Columns, names: Sequence[str]) -> str:
    """What to say, if the usual answers go round in a circle, as they do not where a model is merely lost."""
    counts = np.bincount(columns["label"])
    pairs = Counter(zip(columns["label"].tolist(), columns["predicted"].tolist(), strict=True))
    usual = {real: said for (real, said), n in pairs.items() if real != said and n >= max(3, 0.6 * counts[real])}
    while len(kept := {real: said for real, said in usual.items() if said in usual and real in usual.values()}) < len(
        usual
    ):
        usual = kept
    circle = [f"most {names[real]} for {names[said]}" for real, said in sorted(usual.items())]
    return f"takes {some(circle, 3)}" if circle else ""


def copied(examples: Examples, names: Sequence[str], columns: Columns, repeats: Repeats) -> Iterator[Check]:
    """A class that mostly repeats another's examples, as a folder does that was copied by mistake.

    Files that were saved again count only if the model cannot tell the classes apart: `blurred` may repeat `sharp`.
    """
    every = examples.column("label")
    digests, labels = np.unique(np.stack([examples.column("digest"), every]), axis=1)
    twins, counts = np.flatnonzero(digests[1:] == digests[:-1]), np.bincount(labels, minlength=len(names))

    def smaller_first(one: int, other: int) -> tuple[int, int]:
        return (one, other) if (counts[one], other) < (counts[other], one) else (other, one)

    shared = Counter(map(smaller_first, labels[twins], labels[twins + 1]))
    is_wrong = columns["label"] != columns["predicted"]
    mistakes = zip(columns["label"][is_wrong], columns["predicted"][is_wrong], strict=True)
    confused = Counter(smaller_first(real, said) for real, said in mistakes if counts[said])
    for (copy, original), _ in confused.most_common(_MOST_CONFUSED):
        if not _tells_apart(columns, original, copy):
            found = repeats(examples.where(every == copy), examples.where(every == original))
            shared[copy, original] = min(int(found.sum()), counts[copy])
    for (copy, original), count in shared.items():
        if count > counts[copy] / 2:
            text = f"{count:,} of the {counts[copy]:,} examples of {names[copy]} are also in {names[original]}"
            yield Check("copied_class", False, f"{text}. Remove one of the two classes, or name it in data.drop")
