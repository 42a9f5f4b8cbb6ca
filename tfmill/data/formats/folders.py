"""Images in one folder per class, with or without split folders or lists of splits."""

from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, some
from tfmill.data.formats import placing, sides, splits
from tfmill.data.formats.base import Data, Scan, Tree, read_picture
from tfmill.data.formats.evidence import Handover, OtherTask, boxes, namesakes
from tfmill.data.formats.placing import Placed
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.table import Entry

_INPUTS = frozenset("image images img imgs rgb input inputs source stimuli".split())
_PHOTOS = frozenset("image images img imgs jpg png photo photos jpegimages frames".split())


class ClassFolders:
    LOOKS_LIKE: ClassVar = "images in a folder per class: CLASS/a.jpg, or train/CLASS/a.jpg and test/CLASS/b.jpg"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and bool(tree.pictures)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan("classification", [], read_picture, labels_from="the folders' names", heeded=())
        is_settled = bool(data.task or data.format)
        if not is_settled:
            _refuse_other_tasks(tree, placing.if_clear(tree, tree.pictures), scan)
        placed = placing.place(tree, tree.pictures)
        tables = [] if data.format else search.tables(tree, tree.pictures, data)
        classes = {one.label.lower() for one in placed}
        if not placed or (len(classes) == 1 and classes <= _PHOTOS and len(tree.names) > len(tree.pictures)):
            raise _no_classes(tree, [table.name for table in tables])
        if is_settled:
            placed = _without_masks(tree, placed, scan)
        scan.leave_out(set(tree.pictures) - {one.name for one in placed}, "in no class folder")
        scan.notes += placing.nesting(placed)
        scan.splits_from = "the folders' names"
        entries = [Entry(one.name, one.name, one.name, one.role, one.label) for one in placed]
        joining.add_items(joining.split_by_lists(entries, tables, scan), tree, scan, ("", "no class name"))
        scan.heeded = ("input", "encoding") if scan.used & {table.file for table in tables} else ()
        return scan


def _no_classes(tree: Tree, tables: list[str]) -> InputError:
    others = sorted(set(tree.names) - set(tree.pictures))
    about = f" {tables[0]} names files, and has no label column." if tables else ""
    about = about or (f" No labels for them could be read from {some(others, 3)}." if others else "")
    about += f" These are hidden by a dot: {some(tree.hidden, 3)}." if tree.hidden else ""
    return InputError(
        f"The images in {tree.shown} are not in class folders, so there is only one class.{about} Put each class "
        "in its own folder, add a table of file names and labels, or set data.label_from if the names hold the labels."
    )


def _refuse_other_tasks(tree: Tree, placed: list[Placed], scan: Scan) -> None:
    labels, roles = {one.name: one.label for one in placed}, {one.name: one.role for one in placed}
    classes = set(labels.values())
    names = list(labels) if len(classes) > 1 else tree.pictures
    otherwise = "To classify by folder, set data.task=classification."
    seen = namesakes.Namesakes(tree, names)
    if seen.masks():
        raise Handover("masks")
    boxes.check_beside(tree, names, labels)
    photos = [label for label in classes if _PHOTOS.intersection(splits.words(label)[-1:])]
    if photos and any(map(namesakes.speaks_of_masks, classes - set(photos))) and len(classes) == 2:
        raise Handover("masks")

    def are_rivals(one: str, other: str) -> bool:  # within a class, they are copies for augmentation
        in_one_class = one in labels and labels[one] == labels.get(other) and len(classes) > 1
        return roles.get(one) == roles.get(other) and not in_one_class

    advice = "For restoration, give the name that marks the inputs in data.input, and the targets' in data.label."
    if pair := seen.alike(are_rivals) or _inputs_with_answers(placed, classes):
        shown = f"{tree.shown} holds pairs of images, such as {pair[0]} and {pair[1]}."
        if len(classes) <= 2:
            raise OtherTask(f"{shown} {advice} {otherwise}")
        scan.notes.append(f"{shown} They are read as classes. {advice}")
    elif len(classes) == 2 and {sides.of_folder(label)[0] for label in classes} == {"input", "target"}:
        scan.notes.append(
            f"{' and '.join(sorted(classes))} are read as classes, as their images are no pairs. {advice}"
        )


def _inputs_with_answers(placed: list[Placed], classes: set[str]) -> tuple[str, str] | None:
    """A folder that is called just images or rgb is no class, if the one beside it has the same names."""
    if len(classes) != 2 or not any(label.lower() in _INPUTS for label in classes):
        return None
    first, second = (
        {Path(one.name).stem: one.name for one in placed if one.label == label} for label in sorted(classes)
    )
    shared = sorted(first.keys() & second.keys())
    return (first[shared[0]], second[shared[0]]) if 2 * len(shared) > max(len(first), len(second)) else None


def _without_masks(tree: Tree, placed: list[Placed], scan: Scan) -> list[Placed]:
    """Masks that lie in their photos' classes are no examples."""
    masks = namesakes.Namesakes(tree, [one.name for one in placed]).masks()
    kept = [one for one in placed if not (masks and masks.holds(one.name))]
    if {one.label for one in kept} != {one.label for one in placed}:
        return placed
    scan.leave_out({one.name for one in placed} - {one.name for one in kept}, "masks, which a classifier does not use")
    return kept
