"""Parses a field of packed examples as classes, tags, numbers, transcripts or boxes."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfmill.base import InputError, Unreadable, questions
from tfmill.data.formats import (
    box_forms,
    boxes,
    missing_labels,
    orientation,
    record_classes,
    tag_lists,
    targets,
    transcripts,
)
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import SOUND, Data, Scan, Tree
from tfmill.data.formats.common import split_lists
from tfmill.data.formats.packed import objects
from tfmill.data.formats.packed.fields import Fields, is_transcript_title
from tfmill.data.formats.packed.shards import Blob
from tfmill.data.formats.tables.sheet import as_cell
from tfmill.io import files

_UNLABELLED_ID = -1


def read(fields: Fields, title: str, tree: Tree, data: Data, scan: Scan) -> list[str]:
    """Returns each example's `Item.label`, or "" where it has none.

    Args:
        fields: The examples.
        title: The field with their labels.
        tree: The data set's files, among which a list such as classes.txt may name the class ids.
        data: The recipe's `data` section.
        scan: Receives the type of annotation and the classes.

    Raises:
        InputError: If the labels are not valid, or can be read in several ways.
    """
    where = f"In {tree.shown}, {title}"
    values = fields.values(title)
    if any(isinstance(value, dict) for value in values):
        scan.annotation = Annotation.TAGS
        return [_packed_flags(flags) if flags else "" for flags in values]
    if any(isinstance(value, list) for value in values):
        return _read_lists(fields, title, where, data, scan)
    if fields.has_class_names(title):
        cells = _per_shard(fields, title, where, _class_name)
        scan.classes = _declared_classes(fields, title, set(cells))
        return targets.read(cells, title, where, data, scan) if wanted(data) else cells
    if scan.input == SOUND and _are_transcripts(values, title, where, data):
        scan.annotation = Annotation.TEXT
        return [transcripts.normalize(as_cell(value)) for value in values]
    return _read_cells(fields, title, where, tree, data, scan)


def read_boxes(
    fields: Fields, title: str, images: Sequence[Blob | None], shown: str, data: Data, scan: Scan
) -> list[str]:
    """Does what `read` does for a field of boxes. `images` has each example's image."""
    where = f"In {shown}, {title}"
    values = fields.values(title)
    numbers = [_box_numbers(value, example.source) for example, value in zip(fields.examples, values, strict=True)]
    class_title = objects.class_title(title, fields.titles)
    names: list[Any] = [[box_forms.UNNAMED_CLASS] * len(rows) for rows in numbers]
    if class_title:
        names = _per_shard(fields, class_title, where, _class_names)
        scan.classes = _declared_classes(fields, class_title, {name for row in names for name in row})
    in_pixels = not box_forms.are_fractions(np.concatenate(numbers))
    if in_pixels:
        with files.Slices() as slices:
            numbers = [rows / np.tile(_size(image, slices), 2) for rows, image in zip(numbers, images, strict=True)]
    form = box_forms.choose(np.concatenate(numbers), data, f"{title} of {shown}", list(box_forms.FORMS), in_pixels)
    scan.annotation = Annotation.BOXES
    scan.labels_from += f", as {form.description}"
    labels = []
    for example, rows, row_names in zip(fields.examples, numbers, names, strict=True):
        if len(row_names) == 1:  # an image's one class may be given once
            row_names = row_names * len(rows)
        if len(row_names) != len(rows):
            raise InputError(f"{example.source} has {len(rows)} boxes in {title}, and {len(row_names)} classes.")
        corners = form.corners(rows).tolist()
        labels.append(boxes.packed(boxes.Box(name, *edges) for name, edges in zip(row_names, corners, strict=True)))
    return _without_withheld(labels, boxes.packed([]), fields)


def _per_shard(fields: Fields, title: str, where: str, convert: Callable[[Any, list[str]], Any]) -> list[Any]:
    """Converts each value with its own shard's class names, since splits may number the classes differently."""
    converted = []
    for shard in fields.shards:
        names = _distinct(shard.class_names.get(title, []))
        for example in shard.examples:
            try:
                converted.append(convert(example.values.get(title), names))
            except IndexError:
                value = as_cell(example.values[title])
                problem = f"{where} is {value} for {example.source}, and only {len(names):,} classes have names."
                raise InputError(problem) from None
    return converted


def _distinct(names: list[str]) -> list[str]:
    """Two ids that share a name stay two classes, such as ImageNet's bird and machine called crane."""
    counts = Counter(names)
    return [f"{name} ({number})" if counts[name] > 1 else name or str(number) for number, name in enumerate(names)]


def _class_name(value: Any, names: list[str]) -> str:
    if not names or not isinstance(value, int):
        return as_cell(value)
    return "" if value <= _UNLABELLED_ID else names[value]


def _class_names(value: Any, names: list[str]) -> list[str]:
    elements = value if isinstance(value, list) else [value]
    return [_class_name(element, names) for element in elements if element is not None]


def _declared_classes(fields: Fields, title: str, present: set[str]) -> list[str]:
    declared = (name for shard in fields.shards for name in _distinct(shard.class_names.get(title, [])))
    return [name for name in dict.fromkeys(declared) if name in present]


def _are_transcripts(values: Sequence[Any], title: str, where: str, data: Data) -> bool:
    if wanted(data):
        return wanted(data) == Annotation.TEXT
    if is_transcript_title(title):
        return True
    texts = [value for value in values if isinstance(value, str) and not value.isdecimal()]
    if 2 * len(set(texts)) <= len(values) or not any(" " in cell for cell in texts):
        return False
    readings = [reading_as(Annotation.TEXT, "transcripts"), reading_as(Annotation.CLASS, "a class for each value")]
    raise questions.Ambiguous(f"{where} has another text for most clips. Is it what is said?", readings, texts[:3])


def _read_cells(fields: Fields, title: str, where: str, tree: Tree, data: Data, scan: Scan) -> list[str]:
    values = fields.values(title)
    cells = [missing_labels.cleaned(as_cell(value)) for value in values]
    roles = [example.role for example in fields.examples]
    if missing_labels.leaves_out_minus_one(cells, roles, where, data):
        values = [None if cell == "-1" else value for cell, value in zip(cells, values, strict=True)]
    present = [row for row, value in enumerate(values) if value is not None]
    if not present:
        return [""] * len(cells)
    heading = "class" if title.endswith("cls") else title  # which holds class ids, however many there are
    parsed = targets.read([cells[row] for row in present], heading, where, data, scan)
    labelled = {row: label for row, label in zip(present, parsed, strict=True) if label}
    if scan.annotation == Annotation.CLASS:
        names = record_classes.class_names(tree, data, list(labelled.values()), [[]] * len(labelled), scan)
        labelled = dict(zip(labelled, names, strict=True))
    return [labelled.get(row, "") for row in range(len(cells))]


def _read_lists(fields: Fields, title: str, where: str, data: Data, scan: Scan) -> list[str]:
    values = fields.values(title)
    lists = [value for value in values if isinstance(value, list)]
    elements = [element for value in lists for element in value]
    lengths = set(map(len, lists))
    are_indicators = len(lengths) == 1 and min(lengths) > 1 and all(element in (0, 1) for element in elements)
    if not are_indicators and any(isinstance(element, float | list | dict) for element in elements):
        if lengths == {1}:
            return targets.read(list(map(as_cell, values)), title, where, data, scan)
        raise InputError(f"{where} has {as_cell(max(lists, key=len))[:80]}, which is no class, number or list of tags.")

    def marked_classes(flags: Any, names: list[str]) -> list[str]:
        return _class_names(np.flatnonzero(flags or []).tolist(), names if len(names) == min(lengths) else [])

    rows = _per_shard(fields, title, where, marked_classes if are_indicators else _class_names)
    scan.classes = _declared_classes(fields, title, {name for row in rows for name in row})
    is_one_hot = are_indicators and all(sum(value) == 1 for value in lists)
    has_one_each = all(len(row) <= 1 for row in rows)
    if (is_one_hot and not wanted(data)) or (has_one_each and wanted(data) in (Annotation.CLASS, Annotation.VALUE)):
        cells = ["".join(row) for row in rows]
        return targets.read(cells, title, where, data, scan) if wanted(data) else cells
    scan.annotation = Annotation.TAGS
    labels = [
        "" if value in (None, [_UNLABELLED_ID]) else tag_lists.packed(filter(None, row))
        for value, row in zip(values, rows, strict=True)
    ]
    return _without_withheld(labels, tag_lists.packed([]), fields)


def _packed_flags(flags: dict[str, Any]) -> str:
    present = [tag for tag, flag in flags.items() if flag]
    return tag_lists.packed(present, unknown=[tag for tag, flag in flags.items() if flag is None])


def _without_withheld(labels: list[str], empty: str, fields: Fields) -> list[str]:
    """A held-out split in which no example has any tag or box was published without its labels."""
    roles = [example.role for example in fields.examples]
    withheld = split_lists.withheld(role for role, label in zip(roles, labels, strict=True) if label not in ("", empty))
    return ["" if role in withheld else label for role, label in zip(roles, labels, strict=True)]


def _box_numbers(value: Any, source: str) -> np.ndarray:
    try:
        numbers = np.atleast_2d(np.array(value or np.empty((0, 4)), float))
    except (ValueError, TypeError):
        numbers = np.empty((1, 0))
    if numbers.shape[1:] != (4,) or not np.isfinite(numbers).all():
        raise InputError(f"{source} has the boxes {as_cell(value)[:80]}, and a box must be four numbers.")
    return numbers


def _size(image: Blob | None, slices: files.Slices) -> tuple[int, int]:
    """Returns the upright width and height. An image that cannot be read is skipped later, with its boxes."""
    with contextlib.suppress(Unreadable):
        return orientation.read_header(image.read(slices) if image else b"").upright_size or (1, 1)
    return 1, 1
