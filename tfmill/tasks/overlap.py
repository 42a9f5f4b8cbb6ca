"""Scores for answers that are sets, of tags or of pixels: by how much of each class is hit, missed and added."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tfmill.base import figures
from tfmill.tasks.inputs.named import Named
from tfmill.tasks.narrowing import N, Narrowing
from tfmill.tasks.scorer import LUCK, Columns, Defect, luck_of_gains, never_found

KINDS = ("hit", "missed", "added")  # the columns, each of examples x classes
_COLLAPSE, _NOTICED = 0.5, 0.2  # of a class's score: the share that is left, and the least loss that counts
_TOGETHER = 0.05  # the same, for the mean over all the classes that two models share


class Overlapping(Narrowing[N]):
    def places(self, owner: Named) -> np.ndarray:
        """Our id for each of another model's outputs; one past our last for a class that does not count."""
        counted = self.layout.ids if self.among is None else self.among
        return np.array([self.layout.ids[name] if name in counted else self.layout.outputs for name in owner.classes])


def totals(columns: Columns) -> list[np.ndarray]:
    return [columns[kind].sum(0, dtype=np.float64) for kind in KINDS]


def present(columns: Columns) -> np.ndarray:
    hit, missed, _ = totals(columns)
    return np.asarray(hit + missed > 0)


def by_class(columns: Columns) -> dict[str, np.ndarray]:
    hit, missed, added = totals(columns)
    wholes = {
        "recall": hit + missed,
        "precision": hit + added,
        "f1": hit + (missed + added) / 2,
        "iou": hit + missed + added,
    }
    return {kind: hit / np.maximum(whole, 1e-9) for kind, whole in wholes.items()}


def details(columns: Columns, names: Sequence[str], kinds: Sequence[str]) -> dict[str, float]:
    each = by_class(columns)
    ids = np.flatnonzero(present(columns)).tolist()
    return {f"{kind}.{names[at]}": float(each[kind][at]) for kind in kinds for at in ids}


def weakest(columns: Columns, names: Sequence[str], kind: str) -> str:
    """For the verdict, since a mean hides a class that is never found."""
    each = details(columns, names, [kind])
    lowest = sorted(each, key=each.__getitem__)[:1]
    return "".join(f" (the lowest {kind} is {one.partition('.')[2]}'s, {each[one]:.2f})" for one in lowest)


def defects(columns: Columns, names: Sequence[str], kind: str) -> Iterator[Defect]:
    having = np.count_nonzero(columns["hit"] + columns["missed"], 0)
    return never_found(names, by_class(columns)[kind], having, kind)


def collapses(
    ours: Columns, theirs: Columns, names: Sequence[str], known: Collection[str], kind: str, rival: str, allowed: float
) -> Iterator[str]:
    """Classes that lost half their score; or a loss on all the known ones, which a new class's gain would hide."""
    now, before = by_class(ours)[kind], by_class(theirs)[kind]
    shared = np.flatnonzero(present(ours) & [name in known for name in names])
    worse = _errors(ours) - _errors(theirs)
    count = len(worse)
    for at in shared.tolist():
        is_halved = now[at] <= _COLLAPSE * before[at] and before[at] - now[at] > max(_NOTICED, allowed)
        if is_halved and luck_of_gains(worse[:, at]) <= 5 * LUCK:
            here, there = (figures.share(one[at], count) for one in (now, before))
            yield f"the {kind} of {names[at]} is {here}, against {rival}'s {there}. Look at its labels"
    if 0 < len(shared) < present(ours).sum():
        mean, earlier = now[shared].mean(), before[shared].mean()
        if earlier - mean > max(_TOGETHER, allowed) and luck_of_gains(worse[:, shared].sum(1)) <= LUCK:
            here, there = figures.share(mean, count), figures.share(earlier, count)
            yield f"the mean {kind} of what {rival} knows too is {here}, against its {there}. Look at their labels"


def _errors(columns: Columns) -> np.ndarray:
    return np.asarray(columns["missed"].astype(np.float64) + columns["added"])
