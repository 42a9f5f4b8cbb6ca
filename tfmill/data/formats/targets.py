"""Parses a column of labels as classes, tags or numbers."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

from tfmill.base import InputError, short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import indicators, numbers, tag_lists
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.heuristics import label_types
from tfmill.data.formats.indicators import Flag
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.sheet import title_key

# Why an example with an empty label is skipped, by the type of annotation.
MISSING_LABEL: dict[str, str] = {
    Annotation.CLASS: "no label",
    Annotation.TAGS: "no label",
    Annotation.VALUE: "its label is no number",
}
TYPES = tuple(MISSING_LABEL)
_PRESENCE_TITLES = ("confidence", "present", "presence", "ispresent", "positive", "value", "score", "probability")


def read(cells: Sequence[str], title: str, where: str, data: Data, scan: Scan) -> list[str]:
    """Parses a column's cells: as the recipe wants, else as the scan's tags or numbers, else as what they look like.

    Args:
        cells: The column's cells.
        title: The column's title, which hints at their type. It may be empty.
        where: What messages call the column.
        data: The recipe's `data` section.
        scan: Receives the type of annotation, the unit and any warnings.

    Returns:
        The `Item.label` for each cell. An empty one is missing.
    """
    if wanted(data) or scan.annotation == Annotation.CLASS:
        annotation = wanted(data) or label_types.annotation_of(cells, title, where)
        scan.annotation = annotation if annotation in TYPES else Annotation.CLASS
    if scan.annotation == Annotation.VALUE:
        return _read_numbers(cells, where, scan)
    if scan.annotation == Annotation.CLASS:
        return _read_classes(cells, where)
    return _read_tags(cells, where, scan)


def read_entries(entries: list[Entry], title: str, where: str, data: Data, scan: Scan) -> list[Entry]:
    """Does what `read` does to the entries' values. A multi-label table may also have one row for each tag."""
    cells = [entry.value for entry in entries]
    holds = [True] * len(entries)
    has_row_per_tag = wanted(data) in (None, Annotation.TAGS) and _many_files_have_several_values(entries)
    if has_row_per_tag and (wanted(data) or label_types.annotation_of(cells, title, where)) != Annotation.VALUE:
        holds = _whether_tags_hold(entries, where, data)
        scan.annotation = Annotation.TAGS
    labels = read(cells, title, where, data, scan)
    entries = [entry._replace(value=label) for entry, label in zip(entries, labels, strict=True)]
    if scan.annotation != Annotation.TAGS:
        return entries
    tags: dict[object, set[str]] = defaultdict(set)
    for entry in itertools.compress(entries, holds):
        tags[entry.example_key].update(tag_lists.unpacked(entry.value))
    return [entry._replace(value=tag_lists.packed(tags[entry.example_key])) for entry in entries]


def _whether_tags_hold(entries: list[Entry], where: str, data: Data) -> list[bool]:
    """With a row for each tag, a column such as Open Images' Confidence says whether the tag is present or absent.

    Where a file's rows differ in any other column, they may be people's opinions, or objects, and not its tags.
    """
    cells = {(entry.example_key, title, cell) for entry in entries for title, cell in entry.columns}
    title = min((title for _, title, _ in cells if title_key(title) in _PRESENCE_TITLES), default=None)
    if title is None:
        cell_counts = Counter((example, title) for example, title, _ in cells)
        varying = sorted({title for (_, title), count in cell_counts.items() if count > 1})
        if varying and not wanted(data):
            raise Ambiguous(
                f"{where} gives files several labels, in rows that also differ in {short_list(varying)}. "
                "For one label a file, keep one row for each.",
                [reading_as(Annotation.TAGS, "all of a file's labels as its tags")],
            )
        return [True] * len(entries)
    flags = [indicators.parse_flag(dict(entry.columns).get(title, "1")) for entry in entries]
    if not set(flags) <= {Flag.PRESENT, Flag.ABSENT}:
        raise InputError(
            f"{where} has a row for each tag, and the column {title} holds more than 0 and 1. "
            "Keep only the rows whose tag is present, and remove that column."
        )
    return [flag == Flag.PRESENT for flag in flags]


def _read_classes(cells: Sequence[str], where: str) -> list[str]:
    if several := next((cell for cell in cells if cell.startswith(('["', '{"'))), None):
        question = f"{where} has {several[:80]}, which is not one class."
        raise Ambiguous(question, [reading_as(Annotation.TAGS, "several tags for each example")])
    return list(cells)


def _many_files_have_several_values(entries: list[Entry]) -> bool:
    values_by_file = defaultdict(set)
    for entry in entries:
        values_by_file[entry.name, entry.segment, entry.table].add(entry.value)
    count = sum(len(values) > 1 for (name, *_), values in values_by_file.items() if name)
    return count > max(2, len(values_by_file) // 10)


def _read_numbers(cells: Sequence[str], where: str, scan: Scan) -> list[str]:
    labels = numbers.read(cells, where)
    unit = numbers.unit_of(cells, where)
    if unit and scan.unit not in ("", unit):
        raise InputError(f"{where} is in {unit}, and other labels are in {scan.unit}. Give all values in one unit.")
    scan.unit = unit or scan.unit
    return labels


def _read_tags(cells: Sequence[str], where: str, scan: Scan) -> list[str]:
    labels = tag_lists.read(cells, where)
    tags = {tag for label in set(labels) for tag in tag_lists.unpacked(label)}
    compounds = sorted(tag for tag in tags if " " in tag and tag in cells and tags.issuperset(tag.split()))
    if compounds:
        scan.notes.append(
            f"{short_list(compounds, 3)} is taken for one tag. If it is several, put commas between them."
        )
    if pairs := tag_lists.inseparable_pairs(cells, tags):
        scan.notes.append(f"{short_list(pairs, 3)} is taken for two tags. If it is one, put commas between the tags.")
    return labels
