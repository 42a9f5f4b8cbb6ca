"""Whether files of boxes merely accompany plain data: class folders, a table of labels, or mask files."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from tfmill.base import InputError
from tfmill.data.formats import SOURCES, file_names, folder_labels, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import documents, examples
from tfmill.data.formats.heuristics import label_types

_FROM_SHAPES = (None, Annotation.BOXES, Annotation.MASK, Annotation.CLASS, Annotation.TAGS)
_OVERLAYS = "AnnotationsVisualization/"  # where labelme draws the boxes on grey copies of the photos
_STRAY_FRACTION = 0.1  # if fewer of the images in class folders have boxes, those were only tried out


class Preview(NamedTuple):
    """What a sample of the annotation files holds: each image's classes of objects, and whether any has an outline."""

    classes_of: dict[str, set[str]]
    has_outlines: bool


def is_asked_for(data: Data) -> bool:
    """Returns whether the recipe names inputs or labels that no file of boxes has."""
    return bool(data.input or data.label or data.label_from) or wanted(data) not in _FROM_SHAPES


def fits(tree: Tree, data: Data, file_of: Mapping[str, str], preview: Preview) -> bool:
    """Returns whether the data is to be read without its boxes.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        file_of: Each annotated image's annotation file.
        preview: What some of these files hold.
    """
    if tree.focus or wanted(data) == Annotation.BOXES:
        return False
    may_have_masks = any(name not in file_of and _OVERLAYS not in name for name in examples.images(tree))
    if wanted(data) == Annotation.MASK:
        return may_have_masks and (not preview.has_outlines or _is_claimed_by("masks", tree, data))
    if _folders_give_classes(tree, data, file_of, preview):
        return True
    if _may_have_label_table(tree, data, file_of) and _is_claimed_by("csv", tree, data):
        return True
    return may_have_masks and not wanted(data) and _is_claimed_by("masks", tree, data)


def _folders_give_classes(tree: Tree, data: Data, file_of: Mapping[str, str], preview: Preview) -> bool:
    """They do if the boxes only repeat them, or if the recipe asks for one class for each image."""
    class_of = {example.name: example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
    if len(set(class_of.values())) < 2 or class_of.keys().isdisjoint(file_of):
        return False
    if wanted(data):
        return wanted(data) == Annotation.CLASS
    are_strays = len(file_of) < _STRAY_FRACTION * len(class_of) and not documents.with_suffix(tree, ".yaml", ".yml")
    pairs = [(class_of.get(image), name) for image, names in preview.classes_of.items() for name in names]
    return are_strays or not pairs or label_types.are_one_to_one(pairs)


def _may_have_label_table(tree: Tree, data: Data, file_of: Mapping[str, str]) -> bool:
    """A train.txt beside boxes lists the images, often with those boxes. It has classes if the recipe says so."""
    tables = set(filter(file_names.is_table, tree.names)).difference(file_of.values())
    lists = {name for name in tables if name.lower().endswith(".txt") and splits.role(file_names.stem(name))}
    return bool(tables if wanted(data) == Annotation.CLASS else tables - lists)


def _is_claimed_by(format_name: str, tree: Tree, data: Data) -> bool:
    """Asks without the task, since a source may claim anything for its own task."""
    with contextlib.suppress(InputError):  # such as for a table of the same boxes
        return SOURCES.get(format_name).claims(tree, dataclasses.replace(data, task=None))
    return False
