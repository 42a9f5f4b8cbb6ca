"""Parses a column of labels for its task: classification, multi-label classification or regression."""

from collections import defaultdict
from collections.abc import Sequence

from tfmill.base import InputError, short_list
from tfmill.data.formats import numbers, tag_lists
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.tables.entry import Entry

# Why an example with an empty label is skipped, by task.
MISSING_LABEL: dict[str, str] = {
    Annotation.CLASS: "no label",
    Annotation.TAGS: "no label",
    Annotation.VALUE: "its label is no number",
}
TYPES = tuple(MISSING_LABEL)


def read(cells: Sequence[str], title: str, where: str, data: Data, scan: Scan) -> list[str]:
    """Chooses the task for a column, and parses its cells.

    Args:
        cells: The column's cells.
        title: The column's title, which hints at the task. It may be empty.
        where: What messages call the column.
        data: The recipe's `data` section. data.task overrides the guess.
        scan: Receives the task, the unit and any warnings.

    Returns:
        The `Item.label` for each cell. An empty one is missing.
    """
    if wanted(data) or scan.annotation == Annotation.CLASS:
        task = wanted(data) or label_types.annotation_of(cells, title, where)
        scan.annotation = task if task in TYPES else Annotation.CLASS
    if scan.annotation == Annotation.VALUE:
        return _read_numbers(cells, where, scan)
    if scan.annotation == Annotation.CLASS:
        return list(cells)
    return _read_tags(cells, scan)


def read_entries(entries: list[Entry], title: str, where: str, data: Data, scan: Scan) -> list[Entry]:
    """Does what `read` does to the entries' values. A multi-label table may also have one row for each tag."""
    cells = [entry.value for entry in entries]
    may_have_row_per_tag = not wanted(data) and _many_files_have_several_values(entries)
    if may_have_row_per_tag and label_types.annotation_of(cells, title, where) == Annotation.CLASS:
        scan.annotation = Annotation.TAGS
    labels = read(cells, title, where, data, scan)
    entries = [entry._replace(value=label) for entry, label in zip(entries, labels, strict=True)]
    if scan.annotation != Annotation.TAGS:
        return entries
    tags: dict[object, set[str]] = defaultdict(set)
    for entry in entries:
        tags[entry.example_key].update(tag_lists.unpacked(entry.value))
    return [entry._replace(value=tag_lists.packed(tags[entry.example_key])) for entry in entries]


def _many_files_have_several_values(entries: list[Entry]) -> bool:
    values_by_file = defaultdict(set)
    for entry in entries:
        values_by_file[entry.name, entry.segment].add(entry.value)
    count = sum(len(values) > 1 for (name, _), values in values_by_file.items() if name)
    return count > max(2, len(values_by_file) // 10)


def _read_numbers(cells: Sequence[str], where: str, scan: Scan) -> list[str]:
    labels = numbers.read(cells, where)
    unit = numbers.unit_of(cells, where)
    if unit and scan.unit not in ("", unit):
        raise InputError(f"{where} is in {unit}, and other labels are in {scan.unit}. Give all values in one unit.")
    scan.unit = unit or scan.unit
    return labels


def _read_tags(cells: Sequence[str], scan: Scan) -> list[str]:
    labels = tag_lists.read(cells)
    tags = {tag for label in set(labels) for tag in tag_lists.unpacked(label)}
    compounds = sorted(tag for tag in tags if " " in tag and tag in cells and tags.issuperset(tag.split()))
    if compounds:
        scan.notes.append(
            f"{short_list(compounds, 3)} is taken for one tag. If it is several, put commas between them."
        )
    if pairs := tag_lists.inseparable_pairs(cells, tags):
        scan.notes.append(f"{short_list(pairs, 3)} is taken for two tags. If it is one, put commas between the tags.")
    return labels
