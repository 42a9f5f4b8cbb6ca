"""The objects that Pascal VOC's and YOLO's files mark in an image, read as boxes or drawn as a mask."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tfmill.base import Unreadable, text
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes, outlines
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import examples
from tfmill.data.formats.common.examples import Example
from tfmill.io import files


class Shape(NamedTuple):
    """One object: its box, and its outline if it has one. Polygons are x0, y0, x1, y1 and so on, in fractions."""

    box: boxes.Box
    polygons: Sequence[Sequence[float]] = ()


# Returns the shapes in the annotation file of an image, given both names. It raises Unreadable for a bad file.
ReadShapes = Callable[[str, str], list[Shape]]


def read_all(file_of: Mapping[str, str], read: ReadShapes, tree: Tree, scan: Scan) -> dict[str, list[Shape]]:
    """Returns the shapes of each image, and skips those whose annotation file is bad."""

    def attempt(image: str) -> list[Shape] | Unreadable:
        try:
            return read(image, file_of[image])
        except Unreadable as reason:
            return reason

    shapes_of = {}
    for image, result in zip(file_of, files.map_concurrently(attempt, file_of, tree.root), strict=True):
        if isinstance(result, Unreadable):
            examples.skip(image, f"{file_of[image]}: {result}", scan)
        else:
            shapes_of[image] = result
    scan.used.update(file_of.values())
    return shapes_of


def annotation_of(shapes_of: Mapping[str, list[Shape]], tree: Tree, data: Data) -> Annotation:
    """Returns whether the shapes are read as boxes or as masks. Data in which most images lack an outline is boxes.

    Raises:
        Ambiguous: If both fit, and the recipe does not say.
    """
    marked = [shapes for shapes in shapes_of.values() if shapes]
    outlined = list(filter(_are_outlined, marked))
    if wanted(data):
        return Annotation.MASK if outlined and wanted(data) == Annotation.MASK else Annotation.BOXES
    if 2 * len(outlined) <= len(marked):
        return Annotation.BOXES
    if len(outlined) < len(marked):
        raise boxes_or_masks(f"{tree.shown} has polygons, and {len(marked) - len(outlined):,} images with plain boxes.")
    return Annotation.MASK


def boxes_or_masks(finding: str) -> Ambiguous:
    """Returns the question for data that has both boxes and regions. `finding` is a sentence that says what it has."""
    readings = [
        reading_as(Annotation.MASK, "the class of each pixel"),
        reading_as(Annotation.TAGS, "the classes that each image shows"),
    ]
    return Ambiguous(f"{finding} What is to be learned? tfmill does not have detection yet.", readings)


def complete(
    scan: Scan, shapes_of: Mapping[str, list[Shape]], roles: Mapping[str, str], classes: Sequence[str], tree: Tree
) -> Scan:
    """Gives a scan of boxes or masks its items and its classes, and returns it.

    Args:
        scan: The scan, whose annotation is set.
        shapes_of: The shapes of each image.
        roles: The role of each image.
        classes: The classes that the data lists, in its order. Others follow by name.
        tree: The data set's files.
    """
    if scan.annotation == Annotation.MASK:
        drawings = {image: _drawing(shapes) for image, shapes in shapes_of.items() if _are_outlined(shapes)}
        scan.leave_out(shapes_of.keys() - drawings.keys(), "one of its objects has a box and no outline")
        examples.add_items([Example(image, roles[image], label) for image, label in drawings.items()], tree, scan)
        return outlines.as_segmentation(scan, classes)
    labels = {image: boxes.packed(shape.box for shape in shapes) for image, shapes in shapes_of.items()}
    examples.add_items([Example(image, roles[image], label) for image, label in labels.items()], tree, scan)
    shown = {shape.box.label for shapes in shapes_of.values() for shape in shapes}
    ordered = dict.fromkeys([*classes, *sorted(shown, key=text.natural_sort_key)])
    scan.classes = [name for name in ordered if name in shown]
    return scan


def _are_outlined(shapes: list[Shape]) -> bool:
    return all(shape.polygons for shape in shapes)


def _drawing(shapes: list[Shape]) -> str:
    regions = [outlines.Polygons(shape.box.label, shape.polygons) for shape in shapes]
    return outlines.packed(regions, in_fractions=True)
