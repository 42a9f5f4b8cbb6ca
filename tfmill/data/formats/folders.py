"""Images in one folder per class, with or without split folders or lists of splits."""

from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import folder_labels, pair_members
from tfmill.data.formats.annotations import Annotation, reading_as, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.file_names import folders_of
from tfmill.data.formats.folder_labels import FolderLabel
from tfmill.data.formats.heuristics import image_pairs
from tfmill.data.formats.tables import joining, search
from tfmill.data.formats.tables.entry import Entry

_INPUT_FOLDERS = frozenset("image images img imgs rgb input inputs source stimuli".split())
_RESTORATION_ADVICE = (
    "For restoration, give the name that marks the inputs in data.input, and the targets' in data.label."
)


class NoLabels(InputError):
    """The images lie in no class folders, and no other reader has found labels for them."""


class ClassFolders:
    """The source for data.format=folders. It comes last, and claims any tree with images."""

    LOOKS_LIKE: ClassVar = "images in a folder per class: CLASS/a.jpg, or train/CLASS/a.jpg and test/CLASS/b.jpg"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and bool(tree.images)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.CLASS, [], read_image, labels_from="the folders' names", heeded=())
        is_requested = bool(wanted(data) or data.format)
        if not is_requested:
            _check_for_pairs(tree, scan)
        examples = folder_labels.find(tree, tree.images)
        tables = [] if data.format else search.find_tables(tree, tree.images, data)
        if not _has_classes(tree, examples):
            raise _no_classes_error(tree, [table.name for table in tables])
        if is_requested:
            examples = _without_masks(tree, examples, scan)
        scan.leave_out(set(tree.images) - {example.name for example in examples}, "in no class folder")
        scan.notes += folder_labels.subfolder_warnings(examples)
        scan.splits_from = "the folders' names"
        entries = [Entry.of_file(example.name, example.role, example.label) for example in examples]
        entries = joining.apply_split_lists(entries, tables, scan)
        joining.add_items(entries, tree, scan, no_label="no class name")
        if any(table.file in scan.used for table in tables):
            scan.heeded = ("input", "encoding")
        return scan


def _has_classes(tree: Tree, examples: list[FolderLabel]) -> bool:
    """A lone folder such as images/ is not a class if other files, which may hold the labels, lie beside it."""
    classes = {example.label.lower() for example in examples}
    if len(classes) == 1 and classes <= image_pairs.PHOTO_FOLDERS:
        return len(tree.names) == len(tree.images)
    return bool(classes)


def _no_classes_error(tree: Tree, table_names: list[str]) -> InputError:
    other_files = sorted(set(tree.names) - set(tree.images))
    details = ""
    if table_names:
        details = f" {table_names[0]} names files, and has no label column."
    elif other_files:
        details = f" No labels for them could be read from {short_list(other_files, 3)}."
    if tree.hidden:
        details += f" These are hidden by a dot: {short_list(tree.hidden, 3)}."
    return NoLabels(
        f"The images in {tree.shown} are not in class folders, so there is only one class.{details} Put each class "
        "in its own folder, add a table of file names and labels, or set data.label_from if the names hold the labels. "
        "If they all show good parts, and you want to find defects, set data.task=anomaly."
    )


def _check_for_pairs(tree: Tree, scan: Scan) -> None:
    """Asks what is meant where the images are pairs under names that do not say which is the input."""
    examples = folder_labels.find_if_unambiguous(tree, tree.images)
    labels = {example.name: example.label for example in examples}
    roles = {example.name: example.role for example in examples}
    classes = set(labels.values())

    def may_pair(first: str, second: str) -> bool:
        # Similar images within one class are copies for augmentation.
        in_one_class = len(classes) > 1 and first in labels and labels[first] == labels.get(second)
        return roles.get(first) == roles.get(second) and not in_one_class

    pair = image_pairs.PairFinder.among_classes(tree).find_same_scene(may_pair) or _pair_with_input_folder(
        examples, classes
    )
    if pair:
        finding = f"{tree.shown} holds pairs of images, such as {pair[0]} and {pair[1]}."
        if len(classes) <= 2:
            raise _pairs_question(finding, pair, sorted(classes))
        scan.notes.append(f"{finding} They are read as classes. {_RESTORATION_ADVICE}")
    elif len(classes) == 2 and {pair_members.of_folder(label).kind for label in classes} == {"input", "target"}:
        both = " and ".join(sorted(classes))
        scan.notes.append(f"{both} are read as classes, as their images are no pairs. {_RESTORATION_ADVICE}")


def _pairs_question(finding: str, pair: tuple[str, str], classes: list[str]) -> InputError:
    first, second = sorted(pair)
    folders = [list(both) for both in zip(folders_of(first), folders_of(second), strict=False) if both[0] != both[1]]
    words = [*pair_members.own_markers(first, [second])[:1], *pair_members.own_markers(second, [first])[:1]]
    markers = folders[0] if folders else words
    readings = []
    if len(markers) == 2:
        for source, target in (markers, markers[::-1]):
            readings.append(reading_as(Annotation.IMAGE, f"turning {source} into {target}", input=source, label=target))
    else:
        finding += f" {_RESTORATION_ADVICE}"
    if len(classes) == 2:
        readings.append(reading_as(Annotation.CLASS, f"the classes {' and '.join(classes)}"))
    return Ambiguous(f"{finding} What is to be learned?", readings) if readings else InputError(finding)


def _pair_with_input_folder(examples: list[FolderLabel], classes: set[str]) -> tuple[str, str] | None:
    """A folder that is called just images or rgb is not a class, if the one beside it has the same file names."""
    if len(classes) != 2 or not any(label.lower() in _INPUT_FOLDERS for label in classes):
        return None
    by_label_and_stem: dict[str, dict[str, str]] = {label: {} for label in sorted(classes)}
    for example in examples:
        by_label_and_stem[example.label][Path(example.name).stem] = example.name
    first, second = by_label_and_stem.values()
    shared_stems = first.keys() & second.keys()
    if 2 * len(shared_stems) <= max(len(first), len(second)):
        return None
    stem = min(shared_stems)
    return first[stem], second[stem]


def _without_masks(tree: Tree, examples: list[FolderLabel], scan: Scan) -> list[FolderLabel]:
    """Leaves out masks that lie in their photos' class folders, unless a whole class would go."""
    names = [example.name for example in examples]
    mask_pattern = image_pairs.PairFinder(tree, names).find_masks()
    if not mask_pattern:
        return examples
    masks = set(filter(mask_pattern.matches, names))
    kept = [example for example in examples if example.name not in masks]
    if {example.label for example in kept} != {example.label for example in examples}:
        return examples
    scan.leave_out(masks, "masks, which a classifier does not use")
    return kept
