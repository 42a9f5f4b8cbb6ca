"""Checks a converted data set for blank examples, duplicates, conflicting labels, leakage, imbalance and drift."""

import itertools

import numpy as np

from tfmill.base import InputError, counted, short_list, text
from tfmill.config import settings
from tfmill.data import task_registry
from tfmill.data.quality import drift, leakage, summaries
from tfmill.data.quality.duplicates import thumbnail_store
from tfmill.data.quality.findings import Conflict, Health, Leak
from tfmill.data.record_spec import AnySpec
from tfmill.data.target import IMBALANCE, Target, TargetWithClasses
from tfmill.store.records import Examples, Records

CAVEAT_KINDS = ("conflicts", "drift")  # the findings that bear on the gate's verdict; it reports leaks itself
# Standard deviations of a thumbnail, in grey levels.
_BLANK = 0.5
_NEARLY_BLANK = 3.0


def check(records: Records, with_near_copies: bool) -> tuple[Health, np.ndarray]:
    """Runs all checks.

    Args:
        records: The data set.
        with_near_copies: Whether near-duplicates of training examples count as leaks, besides exact duplicates.

    Returns:
        What was found, and the digests of the held-out examples that leak.
    """
    spec = task_registry.restore_spec(records.description)
    examples = records.everything.local()
    sources = examples.column("source")
    is_train = examples.column("split") == "train"
    blank = spec.input.blank_sources(examples)
    nearly_blank = []
    leaks = leakage.exact_leaks(examples, is_train)
    if with_near_copies:
        leaks = _near_leaks(examples, spec, is_train) | leaks
    moments = None
    if spec.input.THUMBNAILS_SHOW_BRIGHTNESS:
        moments = summaries.levels(examples, spec)
        contrast = moments[:, 1]
        blank += sources[contrast < _BLANK].tolist()
        nearly_blank = sources[(contrast >= _BLANK) & (contrast < _NEARLY_BLANK)].tolist()

    duplicates, conflicts = _duplicates_and_conflicts(examples, spec.target)
    health = Health.part_of(
        records.description,
        blank=blank,
        nearly_blank=nearly_blank,
        copies=duplicates,
        conflicts=conflicts,
        leaks=_most_similar_first(leaks, sources),
        drift=drift.between_spans(records, spec.target.CLASS_COLUMN, moments),
    )
    counts = _class_counts(records, spec)
    if counts:
        first_split = next(iter(counts.values()))
        class_sizes = [size for size in first_split.values() if size]
        health = health.replace(counts=counts, imbalance=round(max(class_sizes) / min(class_sizes), 2))
    health = health.replace(findings=_findings(health, held_out_count=int((~is_train).sum())))
    facts = spec.input.facts(examples) | spec.target.facts(examples)
    health = Health.model_validate(dict(health.to_dict()) | facts)
    return health, examples.column("digest")[list(leaks)]


def enforce(findings: dict[str, str], chosen: settings.Health) -> None:
    """Raises `InputError` if `health.stop_on` names the kind of one of the findings."""
    lines = [f"  {findings[kind]}" for kind in chosen.stop_on if kind in findings]
    if lines:
        raise InputError("The data has findings that health.stop_on names:", *lines)


def _near_leaks(examples: Examples, spec: AnySpec, is_train: np.ndarray) -> leakage.Leaks:
    train_count = int(is_train.sum())
    if not (0 < train_count < len(examples) and thumbnail_store.searchable(examples, spec).any()):
        return {}
    train_first = np.argsort(~is_train, kind="stable")
    with thumbnail_store.memory_mapped(examples.take(train_first), spec) as thumbnails:
        return leakage.near_leaks(thumbnails, train_first, train_count, leakage.by_targets(examples, spec))


def _most_similar_first(leaks: leakage.Leaks, sources: np.ndarray) -> list[Leak]:
    rows = sorted(leaks, key=lambda row: (-leaks[row].similarity, sources[row]))
    return [
        Leak(train=sources[leaks[row].train_row], eval=sources[row], similarity=round(leaks[row].similarity, 4))
        for row in rows
    ]


def _duplicates_and_conflicts(examples: Examples, target: Target) -> tuple[list[list[str]], list[Conflict]]:
    """The sources of each set of duplicates, and those sets whose labels differ."""
    label_column = target.LABEL_COLUMN
    digests = examples.column("digest")  # sorted, so duplicates are neighbours
    repeated_digests = digests[1:][digests[1:] == digests[:-1]]
    columns = ["digest", "source", label_column] if label_column else ["digest", "source"]
    rows = examples.where(np.isin(digests, repeated_digests)).table.select(columns).to_pylist()
    duplicates = []
    conflicts = []
    for digest, same_content in itertools.groupby(rows, lambda row: row["digest"]):
        group = sorted(same_content, key=lambda row: text.natural_sort_key(row["source"]))
        sources = [row["source"] for row in group]
        labels = [row[label_column] for row in group] if label_column else []
        duplicates.append(sources)
        if len(set(labels)) < 2:
            continue
        first_row = int(np.searchsorted(digests, digest))
        if target.contradict(examples.take(range(first_row, first_row + len(group)))):
            conflicts.append(Conflict(sources=sources, labels=labels))
    return duplicates, conflicts


def _class_counts(records: Records, spec: AnySpec) -> dict[str, dict[str, int]]:
    """Examples by split and class, if an example's label names its classes."""
    target = spec.target
    if not (isinstance(target, TargetWithClasses) and target.LABEL_COLUMN):
        return {}
    counts = {split: target.class_counts(records.split(split)).tolist() for split in records.splits}
    return {split: dict(zip(target.classes, of_split, strict=True)) for split, of_split in counts.items()}


def _findings(health: Health, held_out_count: int) -> dict[str, str]:
    """A sentence for each kind of problem that the data has."""
    findings = {}
    if health.leaks:
        fraction = len(health.leaks) / held_out_count
        subject = counted(len(health.leaks), f"held-out examples ({fraction:.1%}) are copies or near-duplicates")
        example = f"{health.leaks[0].eval} of {health.leaks[0].train}"
        findings["leaks"] = f"{subject} of training examples, and count in no score: {example}, for example."
    if health.conflicts:
        subject = counted(len(health.conflicts), "examples have")
        example = short_list(health.conflicts[0].sources, 3)
        findings["conflicts"] = f"{subject} copies under other labels: {example}, for example. Keep one label for each."
    if health.copies:
        surplus = sum(len(sources) - 1 for sources in health.copies)
        findings["copies"] = (
            f"{counted(surplus, 'examples are exact copies of others.')} One set is {short_list(health.copies[0], 3)}."
        )
    blank = health.blank + health.nearly_blank
    if blank:
        findings["blank"] = f"{counted(len(blank), 'examples are')} blank, silent or nearly so: {short_list(blank, 3)}."
    if health.skipped:
        paths = [entry["path"] for entry in health.skipped]
        findings["unreadable"] = f"{counted(len(paths), 'items')} cannot be used: {short_list(paths, 3)}."
    if health.imbalance >= IMBALANCE:
        findings["imbalance"] = (
            f"The classes are imbalanced: the largest has {health.imbalance:g} times the examples of the smallest."
        )
    drift_finding = drift.finding(health.drift)
    if drift_finding:
        findings["drift"] = drift_finding
    return findings
