"""Images whose boxes are in tables, with a row for each box or for each image."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable, short_list
from tfmill.data.formats import box_columns, box_forms, folder_labels, label_columns, orientation, shape_tables
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Columns, Data, Scan, Tree, read_image
from tfmill.data.formats.box_columns import BoxColumns, RowBoxes
from tfmill.data.formats.common import assembling
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind, Shape
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.tables import joining, reporting, search, undecodable
from tfmill.data.formats.tables.entry import Entry
from tfmill.data.formats.tables.table import Table
from tfmill.io import files

_FEWEST_TO_JUDGE = 20  # boxes
_PROBED_IMAGES = 2000  # of a table, by which the form of its boxes is chosen


class _Listed(NamedTuple):
    """An image, and its rows in one table."""

    image: AnnotatedImage
    rows: list[RowBoxes]

    def numbers(self) -> np.ndarray:
        return np.concatenate([np.zeros((0, 4)), *(row.numbers for row in self.rows)])


class BoxTable:
    """The source for data.format=boxes."""

    LOOKS_LIKE: ClassVar = "images with a table of boxes that has the columns path, label, xmin, ymin, xmax and ymax"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(find(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.BOXES, [], read_image, heeded=("input", "label", "encoding", "box_format"))
        tables = joining.without_overlap(find(tree, data), scan)
        reporting.record_use(tables, scan)
        scan.splits_from = reporting.describe_splits(tables)
        listed = [one for table in tables for one in _read(box_columns.find(table, data))]
        _refuse_repeats([one.image for one in listed])
        meaning = _add_shapes(listed, box_columns.find(tables[0], data), data)
        scan.labels_from = f"{short_list([table.name for table in tables])}, as {meaning}"

        others = joining.unread(search.find_tables(tree, tree.images, data), scan)
        images = [one.image for one in listed]
        images += _backgrounds(images, others, tree, scan)
        return assembling.scan_of(Contents(scan, _with_split_lists(images, others, scan)), tree, data)


def find(tree: Tree, data: Data) -> list[Table]:
    """Returns the tables whose boxes are to be learned."""
    is_asked_for = wanted(data) == Annotation.BOXES or data.format == "boxes"
    if wanted(data) and not is_asked_for:
        return []
    tables = search.find_tables(tree, tree.images, data)
    if not is_asked_for and any(map(shape_tables.has_boxes, tables)):
        tables = label_columns.about_objects(tables, folder_labels.find_if_unambiguous(tree, tree.images), data)
    return [table for table in tables if table.files and shape_tables.has_boxes(table)]


def _read(columns: BoxColumns) -> Iterator[_Listed]:
    table = columns.table
    undecodable.refuse(table, [table.file_column, *([] if columns.classes is None else [columns.classes])])
    entries = table.entries([""] * len(table.rows), metadata_columns=table.metadata_columns(*columns.used))
    by_image = defaultdict(list)
    for row, entry in zip(table.rows, entries, strict=True):
        by_image[entry.name or entry.written].append((row, entry))
    for pairs in by_image.values():
        (_, first), *others = pairs
        if other := next((entry for _, entry in others if entry.role != first.role), None):
            raise InputError(f"{first.written} is in two splits: see {first.where} and {other.where}.")
        image = AnnotatedImage(table.file, first.written, role=first.role, name=first.name or "")
        image.columns = _shared([entry for _, entry in pairs])
        listed = _Listed(image, [])
        for row, entry in pairs:
            try:
                listed.rows.append(columns.read(row))
            except Unreadable as reason:
                image.problem = f"in {entry.where}, {reason}"
        image.size = next((row.image_size for row in listed.rows if row.image_size), None)
        yield listed


def _shared(entries: Sequence[Entry]) -> Columns:
    """What all of an image's rows say is about the image, and not about one box."""
    return tuple(column for column in entries[0].columns if all(column in entry.columns for entry in entries))


def _refuse_repeats(images: Sequence[AnnotatedImage]) -> None:
    first_of: dict[str, AnnotatedImage] = {}
    for image in images:
        if image.name and first_of.setdefault(image.name, image) is not image:
            tables = f"{first_of[image.name].annotation_file} and {image.annotation_file}"
            raise InputError(f"{image.name} has boxes in both {tables}. Remove one, or point at one table.")


def _add_shapes(listed: Sequence[_Listed], columns: BoxColumns, data: Data) -> str:
    """Returns in words how the numbers were read."""
    numbers = np.concatenate([one.numbers() for one in listed])
    in_fractions = box_forms.are_fractions(numbers)
    probed = [one for one in listed if one.image.name][:_PROBED_IMAGES]
    fractions = [one.numbers() for one in probed] if in_fractions else _in_fractions(probed, columns.table.tree)
    table = columns.table
    if not in_fractions and not data.box_format:
        _refuse_percentages(numbers, fractions, table)
    form = box_forms.choose(
        np.concatenate([np.zeros((0, 4)), *fractions]), data, table.name, columns.forms, not in_fractions
    )
    for image, rows in listed:
        image.in_fractions = in_fractions
        image.size = None if in_fractions else image.size
        for row in rows:
            for name, edges in zip(row.names, form.corners(row.numbers).tolist(), strict=True):
                image.shapes.append(Shape(Kind.BOX, name, bounds=tuple(edges), is_crowd=row.is_crowd))
    return f"{form.description}, in {'fractions' if in_fractions else 'pixels'}"


def _refuse_percentages(numbers: np.ndarray, fractions: Sequence[np.ndarray], table: Table) -> None:
    """Read as pixels, they would all lie in the top left corner."""
    is_in_corner = [one.max(initial=0) < 0.5 for one in fractions] or [False]
    if len(numbers) >= _FEWEST_TO_JUDGE and 50 < numbers.max() <= 100 and np.mean(is_in_corner) > 0.75:
        raise InputError(
            f"No number of a box in {table.name} is over 100, and the images are much larger. If these are "
            "percentages, divide them by 100. If they are pixels, give their form in data.box_format."
        )


def _in_fractions(listed: Sequence[_Listed], tree: Tree) -> list[np.ndarray]:
    def size_of(one: _Listed) -> tuple[int, int] | None:
        return one.image.size or orientation.read_header(tree.file(one.image.name)).upright_size

    sizes = files.map_concurrently(size_of, listed, tree.root)
    return [one.numbers() / np.tile(size, 2) for one, size in zip(listed, sizes, strict=True) if size]


def _backgrounds(
    images: Sequence[AnnotatedImage], others: Sequence[Table], tree: Tree, scan: Scan
) -> list[AnnotatedImage]:
    """An image without a row shows no object if it lies among those with rows, unless it seems not to be annotated."""
    listed = {image.name for image in images}
    roles_in = defaultdict(set)
    for image in images:
        roles_in[folder_of(image.name)].update([image.role] if image.name else [])
    annotated_roles = {image.role for image in images}
    elsewhere = {name for table in others if table.role and table.role not in annotated_roles for name in table.files}
    unlisted = [name for name in tree.images if name not in listed and name not in elsewhere]
    beside = [name for name in unlisted if len(roles_in[folder_of(name)]) == 1]
    lists_backgrounds = any(image.is_blank and not image.problem for image in images)
    if lists_backgrounds or len(beside) > len(images):
        beside = []
    scan.leave_out(tree.images, "it has no row; one that shows no object needs a row without a box")
    if beside:
        scan.labels_from += f"; {len(beside):,} without a row show no object"
    return [
        AnnotatedImage(images[0].annotation_file, name, role=min(roles_in[folder_of(name)]), name=name)
        for name in beside
    ]


def _with_split_lists(images: list[AnnotatedImage], tables: Sequence[Table], scan: Scan) -> list[AnnotatedImage]:
    entries = [
        Entry(str(number), image.written, image.name, image.role, "boxes") for number, image in enumerate(images)
    ]
    kept = []
    for entry in joining.apply_split_lists(entries, tables, scan):
        kept.append(images[int(entry.where)])
        kept[-1].role = entry.role
    return kept
