"""What is odd about a converted data set."""

import itertools

import numpy as np

from tfmill.base import InputError, counted, some, text
from tfmill.config import settings
from tfmill.data import task_registry
from tfmill.data.quality import drift
from tfmill.data.quality.duplicates import near_duplicates, thumbnail_store
from tfmill.data.quality.findings import Conflict, Health, Leak
from tfmill.data.record_spec import AnySpec
from tfmill.data.target import IMBALANCE, TargetWithClasses
from tfmill.modalities.thumbnails import Thumbnails
from tfmill.store.records import Examples, Records, joined

_BLANK = 0.5  # levels of deviation
_NEARLY_BLANK = 3.0
BEAR_ON_THE_VERDICT = ("conflicts", "drift")  # and leaks, of which the gate speaks itself


def examine(records: Records, with_near_copies: bool) -> tuple[Health, np.ndarray]:
    """Also returns the hashes of the held-out examples that leak."""
    layout, everything = task_registry.restore_spec(records.description), records.everything.local()
    sources, is_train = everything.column("source"), everything.column("split") == "train"
    blank, nearly_blank, leaks, moments = (
        layout.input.blank_sources(everything),
        [],
        _exact_leaks(everything, is_train),
        None,
    )
    if layout.input.THUMBNAILS_SHOW_BRIGHTNESS:
        order, count = np.argsort(~is_train, kind="stable"), int(is_train.sum())
        with thumbnail_store.of(everything.take(order), layout) as thumbnails:
            moments = _moments(thumbnails)[np.argsort(order)]
            blank += sources[moments[:, 1] < _BLANK].tolist()
            nearly_blank = sources[(moments[:, 1] >= _BLANK) & (moments[:, 1] < _NEARLY_BLANK)].tolist()
            if with_near_copies and layout.input.has_near_duplicates() and 0 < count < len(order):
                leaks = _near_leaks(thumbnails, order, count) | leaks
    ranked = sorted(leaks.items(), key=lambda leak: (-leak[1][1], sources[leak[0]]))
    copies, conflicts = _copies(everything, layout.target.LABEL_COLUMN)
    health = Health.part_of(
        records.description,
        blank=blank,
        nearly_blank=nearly_blank,
        copies=copies,
        conflicts=conflicts,
        leaks=[Leak(train=sources[a], eval=sources[b], similarity=round(alike, 4)) for b, (a, alike) in ranked],
        drift=drift.between_spans(records, layout.target.CLASS_COLUMN, moments),
    )
    if counts := _class_counts(records, layout):
        present = list(filter(None, next(iter(counts.values())).values()))
        health = health.replace(counts=counts, imbalance=round(max(present) / min(present), 2))
    health = health.replace(findings=_findings(health, int((~is_train).sum())))
    health = Health.model_validate(
        dict(health.to_dict()) | layout.input.facts(everything) | layout.target.facts(everything)
    )
    return health, everything.column("digest")[list(leaks)]


def _class_counts(records: Records, layout: AnySpec) -> dict[str, dict[str, int]]:
    """Examples by split and class, if an example's label names its classes."""
    target = layout.target
    if not (isinstance(target, TargetWithClasses) and target.LABEL_COLUMN):
        return {}
    counts = {split: target.class_counts(records.split(split)).tolist() for split in records.splits}
    return {split: dict(zip(target.classes, of_split, strict=True)) for split, of_split in counts.items()}


def enforce(findings: dict[str, str], chosen: settings.Health) -> None:
    if stopping := [findings[kind] for kind in chosen.stop_on if kind in findings]:
        raise InputError("The data has findings that health.stop_on names:", *(f"  {one}" for one in stopping))


def near_leaks(trained: Examples, others: Examples, layout: AnySpec) -> np.ndarray:
    """The hashes of those of the others that are near-duplicates of a trained example, as `examine` finds them."""
    if not (layout.input.has_near_duplicates() and len(trained) and len(others)):
        return np.zeros(0, np.int64)
    both = Examples(trained.shards, joined([trained.table, others.table]))
    with thumbnail_store.of(both, layout) as thumbnails:
        return both.column("digest")[list(_near_leaks(thumbnails, np.arange(len(both)), len(trained)))]


def _moments(thumbnails: Thumbnails) -> np.ndarray:
    """Each image's mean and deviation."""
    parts = (thumbnails[start : start + 1000].astype(np.float32) for start in range(0, len(thumbnails), 1000))
    return np.concatenate([np.stack([part.mean((1, 2)), part.std((1, 2))], 1) for part in parts])


def _near_leaks(thumbnails: Thumbnails, rows: np.ndarray, training: int) -> dict[int, tuple[int, float]]:
    """The thumbnails are of these rows, and the first so many are the training split's."""
    found = near_duplicates.find(thumbnails[:training], thumbnails[training:])
    ranked = (at for at in np.argsort(found.similarity) if found.stands_out[at])  # so that the most alike stays
    return {
        int(rows[training + found.query[at]]): (int(rows[found.known[at]]), float(found.similarity[at]))
        for at in ranked
    }


def _copies(everything: Examples, label: str | None) -> tuple[list[list[str]], list[Conflict]]:
    digests = everything.column("digest")  # sorted, so copies are neighbours
    repeated = everything.where(np.isin(digests, digests[1:][digests[1:] == digests[:-1]]))
    copies, conflicts = [], []
    rows = repeated.table.select(["digest", "source", *filter(None, [label])]).to_pylist()
    for _, same in itertools.groupby(rows, lambda row: row["digest"]):
        group = sorted(same, key=lambda row: text.natural(row["source"]))
        copies.append([row["source"] for row in group])
        if label and len({row[label] for row in group}) > 1:
            conflicts.append(Conflict(sources=copies[-1], labels=[row[label] for row in group]))
    return copies, conflicts


def _exact_leaks(everything: Examples, is_train: np.ndarray) -> dict[int, tuple[int, float]]:
    digests, train = everything.column("digest"), np.flatnonzero(is_train)
    leaked = np.flatnonzero(~is_train & np.isin(digests, digests[train]))
    twins = train[np.searchsorted(digests[train], digests[leaked])]
    return {row: (twin, 1.0) for row, twin in zip(leaked.tolist(), twins.tolist(), strict=True)}


def _findings(health: Health, held_out: int) -> dict[str, str]:
    leaks, copies, conflicts = health.leaks, health.copies, health.conflicts
    blank, skipped = health.blank + health.nearly_blank, [entry["path"] for entry in health.skipped]
    texts = {
        "leaks": leaks
        and f"{counted(len(leaks), f'held-out examples ({len(leaks) / held_out:.1%}) are copies or near-duplicates')} "
        f"of training examples, and count in no score: {leaks[0].eval} of {leaks[0].train}, for one.",
        "conflicts": conflicts
        and f"{counted(len(conflicts), 'examples have')} copies under other labels: "
        f"{some(conflicts[0].sources, 3)}, for one. Keep one label for each.",
        "copies": copies and counted(sum(map(len, copies)) - len(copies), "examples are exact copies of others."),
        "blank": blank and f"{counted(len(blank), 'examples are')} blank, silent or nearly so: {some(blank, 3)}.",
        "unreadable": skipped and f"{counted(len(skipped), 'items')} cannot be used: {some(skipped, 3)}.",
        "imbalance": health.imbalance >= IMBALANCE
        and f"The classes are imbalanced: the largest has {health.imbalance:g} times the examples of the smallest.",
        "drift": drift.finding(health.drift),
    }
    return {kind: text for kind, text in texts.items() if text}
