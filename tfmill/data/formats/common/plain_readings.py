"""Whether files of shapes merely accompany plain data: class folders, a table of labels, or mask files."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfmill.base import InputError, short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import SOURCES, file_names, folder_labels, mask_matching, splits
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import documents, examples
from tfmill.data.formats.heuristics import label_types

_FROM_SHAPES = (None, Annotation.BOXES, Annotation.MASK, Annotation.CLASS, Annotation.TAGS)
_OVERLAYS = "AnnotationsVisualization/"  # where labelme draws the boxes on grey copies of the photos
_STRAY_FRACTION = 0.1  # if fewer of the images in class folders have shapes, those were only tried out


class Preview(NamedTuple):
    """What a sample of the annotation files holds: each image's classes of objects, and whether any has an outline."""

    classes_of: dict[str, set[str]]
    has_outlines: bool


def is_asked_for(data: Data) -> bool:
    """Returns whether the recipe names inputs or labels that no file of boxes has."""
    return bool(data.input or data.label or data.label_from) or wanted(data) not in _FROM_SHAPES


def fits(tree: Tree, data: Data, file_of: Mapping[str, str], preview: Preview) -> bool:
    """Returns whether the data is to be read without its loose files of boxes, one for each image.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        file_of: Each annotated image's annotation file.
        preview: What some of these files hold.
    """
    if tree.focus or wanted(data) == Annotation.BOXES:
        return False
    if wanted(data) == Annotation.MASK and preview.has_outlines:
        return may_have_masks(tree, file_of) and _is_claimed_by("masks", tree, data)
    if wanted(data) == Annotation.MASK:
        return may_have_masks(tree, file_of) or _has_table_of_masks(tree, data)
    if _boxes_accompany_folders(tree, data, file_of, preview):
        return True
    if _may_have_label_table(tree, data, file_of) and _is_claimed_by("csv", tree, data):
        return True
    return not wanted(data) and may_have_masks(tree, file_of) and _is_claimed_by("masks", tree, data)


def may_have_masks(tree: Tree, annotated: Collection[str]) -> bool:
    """Returns whether other images are named as the masks of these would be. A training run's plots are not."""
    others = sorted(name for name in set(examples.images(tree)).difference(annotated) if _OVERLAYS not in name)
    groups = mask_matching.match(sorted(annotated), others) if annotated and others else []
    return len(mask_matching.matched_photos(groups)) > _STRAY_FRACTION * len(annotated)


def folders_count(tree: Tree, data: Data, preview: Preview, annotated_count: int) -> bool:
    """Returns whether class folders count: they are asked for, few images have shapes, or boxes only repeat them."""
    class_of = folder_classes(tree) if wanted(data) in (None, Annotation.CLASS) else {}
    if not class_of:
        return False
    if wanted(data) or annotated_count < _STRAY_FRACTION * len(class_of):
        return True
    return not preview.has_outlines and _repeats_folders(tree, preview)


def ask_if_outlines_repeat_folders(tree: Tree, data: Data, preview: Preview) -> None:
    """Raises `Ambiguous` if the outlines in each class folder have a class of their own, and the recipe is silent."""
    if wanted(data) or data.format or tree.focus or not (preview.has_outlines and _repeats_folders(tree, preview)):
        return
    folders = short_list(sorted(set(folder_classes(tree).values())))
    readings = [
        reading_as(Annotation.MASK, "masks of the outlines"),
        reading_as(Annotation.CLASS, "each image's folder as its class"),
    ]
    raise Ambiguous(f"{tree.shown} has outlines, and the class folders {folders}. Which is to be learned?", readings)


def folder_classes(tree: Tree) -> dict[str, str]:
    """Returns the class folder of each image that lies in one, or nothing if there are not several."""

    def find() -> dict[str, str]:
        classes = {example.name: example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
        return classes if len(set(classes.values())) > 1 else {}

    return tree.once(__name__, find)


def _repeats_folders(tree: Tree, preview: Preview) -> bool:
    class_of = folder_classes(tree)
    images = preview.classes_of.keys() & class_of.keys()
    return label_types.are_one_to_one((class_of[image], name) for image in images for name in preview.classes_of[image])


def _boxes_accompany_folders(tree: Tree, data: Data, file_of: Mapping[str, str], preview: Preview) -> bool:
    if folder_classes(tree).keys().isdisjoint(file_of):
        return False
    if not any(preview.classes_of.values()):
        return folders_count(tree, data, preview, 0)
    is_no_trial = bool(documents.with_suffix(tree, ".yaml", ".yml"))
    return folders_count(tree, data, preview, len(tree.images if is_no_trial else file_of))


def _may_have_label_table(tree: Tree, data: Data, file_of: Mapping[str, str]) -> bool:
    """A train.txt beside boxes lists the images, often with those boxes. It has classes if the recipe says so."""
    tables = set(filter(file_names.is_table, tree.names)).difference(file_of.values())
    lists = {name for name in tables if name.lower().endswith(".txt") and splits.role(file_names.stem(name))}
    return bool(tables if wanted(data) == Annotation.CLASS else tables - lists)


def _has_table_of_masks(tree: Tree, data: Data) -> bool:
    return _is_claimed_by("csv", tree, data) or _is_claimed_by("pairs", tree, data)


def _is_claimed_by(format_name: str, tree: Tree, data: Data) -> bool:
    """Asks without the task, since a source may claim anything for its own task."""
    with contextlib.suppress(InputError):  # such as for a table of the same boxes
        return SOURCES.get(format_name).claims(tree, dataclasses.replace(data, task=None))
    return False
