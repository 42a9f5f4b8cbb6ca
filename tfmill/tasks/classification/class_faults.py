"""Faults of single classes, which an overall score hides."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from tfmill.base import number_format, short_list
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks.metrics import Columns, FindRepeats, RivalScores
from tfmill.tasks.significance import ALPHA, FAMILY_WISE_ALPHA, fisher_p_value

_COLLAPSE = 0.5  # the fraction of a class's recall that is left
_LEAST_LOSS = 0.2  # of recall, that is held against a model
_FEWEST = 3  # examples
_MOST_CONFUSED = 5  # pairs of classes that are searched for copies
_JOIN_OR_LEARN = "If the two are one class, join them with data.rename; if not, try train.preset=best or another model"


def collapses(columns: Columns, rival: RivalScores, names: Sequence[str], tolerance: float) -> Iterator[str]:
    """The classes that lost half their recall, or a fifth to a new class that the model cannot tell them from."""
    from scipy import special

    labels = columns["label"]
    predicted = columns["predicted"]
    is_right = predicted == labels
    was_right = rival.columns["predicted"] == labels

    def per_class(mask: np.ndarray) -> np.ndarray:
        return np.bincount(labels[mask], minlength=len(names))

    counts = np.bincount(labels, minlength=len(names))
    now = per_class(is_right)
    before = per_class(was_right)
    lost = per_class(was_right & ~is_right)
    won = per_class(is_right & ~was_right)
    known = set(rival.classes)
    for class_id in np.flatnonzero(before - now > max(_LEAST_LOSS, tolerance) * counts).tolist():
        taken_for, _ = Counter(predicted[(labels == class_id) & ~is_right].tolist()).most_common(1)[0]
        is_new = names[taken_for] not in known
        p_value = special.bdtr(won[class_id], lost[class_id] + won[class_id], 0.5)  # McNemar's exact test
        is_significant = p_value <= FAMILY_WISE_ALPHA / np.count_nonzero(before)
        is_halved = now[class_id] <= _COLLAPSE * before[class_id] and is_significant
        is_gone = is_new and not now[class_id] and before[class_id] >= _FEWEST
        if (
            is_halved
            or is_gone
            or (is_new and lost[class_id] >= _FEWEST and not _tells_apart(columns, class_id, taken_for))
        ):
            count = counts[class_id]
            recall, earlier_recall = (number_format.fraction(right[class_id] / count, count) for right in (now, before))
            advice = _JOIN_OR_LEARN if is_new else "Look at the labels of both"
            yield (
                f"the recall of {names[class_id]} is {recall} on {count:,} examples, against {rival.title}'s "
                f"{earlier_recall}: it takes them for {names[taken_for]}. {advice}"
            )


def swapped(columns: Columns, names: Sequence[str]) -> str:
    """What to say, if the usual predictions form a cycle, as they do not where a model is merely lost."""
    counts = np.bincount(columns["label"])
    pairs = Counter(zip(columns["label"].tolist(), columns["predicted"].tolist(), strict=True))
    usual = {
        label: predicted
        for (label, predicted), times in pairs.items()
        if label != predicted and times >= max(_FEWEST, 0.6 * counts[label])
    }
    while True:  # drops the chains that lead into a cycle, or nowhere
        in_cycle = {label: other for label, other in usual.items() if other in usual and label in usual.values()}
        if len(in_cycle) == len(usual):
            break
        usual = in_cycle
    cycle = [f"most {names[label]} for {names[predicted]}" for label, predicted in sorted(usual.items())]
    return f"takes {short_list(cycle, 3)}" if cycle else ""


def copied(examples: Examples, names: Sequence[str], columns: Columns, find_repeats: FindRepeats) -> Iterator[Check]:
    """A class that mostly repeats another's examples, as a folder does that was copied by mistake.

    Files that were saved again count only if the model cannot tell the classes apart: `blurred` may repeat `sharp`.
    """
    all_labels = examples.column("label")
    digests, labels = np.unique(np.stack([examples.column("digest"), all_labels]), axis=1)
    counts = np.bincount(labels, minlength=len(names))

    def smaller_first(first: int, second: int) -> tuple[int, int]:
        return (first, second) if (counts[first], second) < (counts[second], first) else (second, first)

    twins = np.flatnonzero(digests[1:] == digests[:-1])
    shared = Counter(map(smaller_first, labels[twins], labels[twins + 1]))
    is_wrong = columns["label"] != columns["predicted"]
    mistakes = zip(columns["label"][is_wrong], columns["predicted"][is_wrong], strict=True)
    confused = Counter(smaller_first(label, predicted) for label, predicted in mistakes if counts[predicted])
    for (copy, original), _ in confused.most_common(_MOST_CONFUSED):
        if not _tells_apart(columns, original, copy):
            repeats = find_repeats(examples.where(all_labels == copy), examples.where(all_labels == original))
            shared[copy, original] = min(int(repeats.sum()), counts[copy])
    for (copy, original), count in shared.items():
        if count > counts[copy] / 2:
            text = f"{count:,} of the {counts[copy]:,} examples of {names[copy]} are also in {names[original]}"
            yield Check("copied_class", False, f"{text}. Remove one of the two classes, or name it in data.drop")


def _tells_apart(columns: Columns, old: int, new: int) -> bool:
    """Whether the new class is predicted more often for its own examples than for the old one's, by Fisher's test."""
    table = [np.bincount(columns["predicted"][columns["label"] == label] == new, minlength=2) for label in (old, new)]
    return fisher_p_value(np.array(table)) <= ALPHA
