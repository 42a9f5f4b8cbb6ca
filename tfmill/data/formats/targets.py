"""Reads a column of labels as what it holds: classes, tags or numbers."""

from collections import defaultdict
from collections.abc import Sequence

from tfmill.base import InputError, some
from tfmill.data.formats import numbers, tag_lists
from tfmill.data.formats.base import Data, Scan
from tfmill.data.formats.evidence import labels
from tfmill.data.formats.tables.table import Entry

MISSING = {"classification": "no label", "tagging": "no label", "regression": "its label is no number"}
TASKS = tuple(MISSING)


def read(cells: Sequence[str], title: str, where: str, data: Data, scan: Scan) -> list[str]:
    """Sets the scan's task. Returns the items' labels; an empty one is missing. `where` names the column."""
    if data.task or scan.task == "classification":
        task = data.task or labels.task_of(cells, title, where)
        scan.task = task if task in TASKS else "classification"
    if scan.task == "regression":
        found, unit = numbers.read(cells, where), numbers.unit_of(cells, where)
        if unit and scan.unit not in ("", unit):
            raise InputError(f"{where} is in {unit}, and other labels are in {scan.unit}. Give all values in one unit.")
        scan.unit = unit or scan.unit
        return found
    if scan.task == "classification":
        return list(cells)
    found = tag_lists.read(cells)
    tags = {tag for label in set(found) for tag in tag_lists.unpacked(label)}
    if spaced := sorted(tag for tag in tags if " " in tag and tag in cells and tags.issuperset(tag.split())):
        scan.notes.append(f"{some(spaced, 3)} is taken for one tag. If it is several, put commas between them.")
    if halves := tag_lists.inseparable(cells, tags):
        scan.notes.append(f"{some(halves, 3)} is taken for two tags. If it is one, put commas between the tags.")
    return found


def of_rows(rows: list[Entry], title: str, where: str, data: Data, scan: Scan) -> list[Entry]:
    """As `read`. A table may also have a row for each tag of a file."""
    by_file = defaultdict(set)
    for row in rows:
        by_file[row.name, row.part].add(row.value)
    several = sum(len(values) > 1 for (name, _), values in by_file.items() if name)
    has_a_row_for_each = several > max(2, len(by_file) // 10)
    cells = [row.value for row in rows]
    if has_a_row_for_each and not data.task and labels.task_of(cells, title, where) == "classification":
        scan.task = "tagging"
    rows = [row._replace(value=one) for row, one in zip(rows, read(cells, title, where, data, scan), strict=True)]
    if scan.task != "tagging":
        return rows
    tags: dict[object, set[str]] = defaultdict(set)
    for row in rows:
        tags[row.name or row.where, row.part].update(tag_lists.unpacked(row.value))
    return [row._replace(value=tag_lists.packed(tags[row.name or row.where, row.part])) for row in rows]
