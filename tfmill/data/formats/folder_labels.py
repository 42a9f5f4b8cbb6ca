"""What the folders above an example say about it: its class and its split."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import splits
from tfmill.data.formats.base import Tree

_UNLABELLED_FOLDERS = ("unlabeled", "unlabelled", "unsorted")
_GENERIC_FOLDERS = (*_UNLABELLED_FOLDERS, "unknown", "images")  # not a class, where it is the only folder


class FolderLabel(NamedTuple):
    """A file that lies in a class folder."""

    name: str
    role: str
    label: str
    subfolder: str  # the folder inside the class's, if any


def find(tree: Tree, names: Sequence[str]) -> list[FolderLabel]:
    """Returns the class and the split of those files that lie in a class folder.

    The layouts are CLASS/, SPLIT/CLASS/ and CLASS/SPLIT/, each possibly inside other folders.

    Raises:
        InputError: If one folder looks like a split and those beside it like classes, or all could be either.
    """
    return list(tree.once((__name__, len(names), *names[:1]), lambda: _find(tree, names)))


def find_if_unambiguous(tree: Tree, names: Sequence[str]) -> list[FolderLabel]:
    """Returns what `find` does, or nothing where it raises. This is for readings that do not rest on the folders."""
    try:
        return find(tree, names)
    except InputError:
        return []


def subfolder_warnings(examples: Sequence[FolderLabel]) -> list[str]:
    """Returns a warning if the class folders have subfolders, which could be the classes that were meant."""
    subfolders = {
        f"{example.label}/{example.subfolder}"
        for example in examples
        if example.subfolder and example.subfolder.lower() not in _GENERIC_FOLDERS
    }
    if not subfolders:
        return []
    advice = "For the innermost folders as classes, set data.label_from='([^/]+)/[^/]+$'."
    return [
        f"The outer folder names the class, and not {text.normalize_name(short_list(sorted(subfolders), 8))}. {advice}"
    ]


def _find(tree: Tree, names: Sequence[str]) -> list[FolderLabel]:
    prefix = ""
    folders = _by_next_folder(names, prefix)
    folders = {folder: members for folder, members in folders.items() if folder.lower() not in _UNLABELLED_FOLDERS}
    while len(folders) == 1:
        ((folder, members),) = folders.items()
        if not _is_wrapper(tree, prefix, folder, members):
            break
        prefix += f"{folder}/"
        folders = _by_next_folder(members, prefix)
    examples = list(_label_files(tree, prefix, folders))
    labels = {example.label for example in examples}
    cleaned = {
        label: text.normalize_name(label).strip() for label in labels if label.lower() not in _UNLABELLED_FOLDERS
    }
    return [FolderLabel(name, role, cleaned[label], below) for name, role, label, below in examples if label in cleaned]


def _is_wrapper(tree: Tree, prefix: str, folder: str, members: list[str]) -> bool:
    """A wrapper only holds the classes, as images/ does beside meta/. A span's only folder is a class."""
    path = f"{prefix}{folder}/"
    is_alone_in_tree = not prefix and all(name.startswith(path) for name in tree.names)
    if is_alone_in_tree and folder.lower() not in _GENERIC_FOLDERS:
        return False
    return not splits.is_split_word(folder) and len(_by_next_folder(members, path)) > 1


def _label_files(tree: Tree, prefix: str, folders: dict[str, list[str]]) -> Iterator[FolderLabel]:
    roles = {folder: tree.roles.of_last_part(prefix + folder) for folder in folders}
    # A folder of images of trains is a class. A split is a folder that has classes inside.
    split_folders = {}
    for folder, role in roles.items():
        if role:
            path, classes = _classes_in_split(folders[folder], f"{prefix}{folder}/", role)
            if classes:
                split_folders[folder] = (path, classes)
    if not split_folders:
        are_different_splits = all(roles.values()) and len(set(roles.values())) > 1
        if are_different_splits or all(map(splits.is_split_word, folders)):
            return
        if splits.may_all_be_splits(folders):
            raise _splits_or_classes_question(tree, prefix, folders)
        yield from _label_by_top_folder(prefix, folders)
        return
    other_folders = [folder for folder in folders if not roles[folder]]
    if other_folders and len({roles[folder] for folder in split_folders}) == 1:
        split_folder = next(iter(split_folders))
        raise InputError(
            f"In {tree.shown}, {split_folder}/ looks like a split, and {short_list(other_folders)} like classes. "
            f"Point at {split_folder}/ itself, name the other splits val or test, or move its images up if it is a "
            "class."
        )
    for folder, (path, classes) in split_folders.items():
        yield from _label_classes(path, classes, roles[folder])


def _splits_or_classes_question(tree: Tree, prefix: str, folders: dict[str, list[str]]) -> Ambiguous:
    names = sorted(folders, key=lambda name: (len(name), name))
    parent = re.escape(prefix)
    readings = [Reading("these folders as the classes", {"data.label_from": f"^{parent}([^/]+)/"})]
    subfolders = [set(_by_next_folder(folders[name], f"{prefix}{name}/")) for name in names]
    if len(set.intersection(*subfolders)) > 1:
        training = next((name for name in names if "train" in name.lower()), names[0])
        settings = {
            "data.label_from": f"^{parent}[^/]+/([^/]+)/",
            "data.split_by": "folder",
            "data.holdout": [prefix + name for name in names if name != training],
        }
        readings.append(Reading(f"training on {training}, with the folders inside as the classes", settings))
    return Ambiguous(
        f"In {tree.shown}, the folders {short_list(names)} may be splits, and not classes. "
        "Splits need their labels in class folders inside them, or in a table.",
        readings,
    )


def _classes_in_split(names: list[str], path: str, role: str) -> tuple[str, dict[str, list[str]]]:
    """Returns the path at which a split's class folders lie, and each one's files."""
    folders = _by_next_folder(names, path)
    while len(folders) == 1:
        ((folder, members),) = folders.items()
        repeats_split = splits.role(folder) == role  # seg_train/seg_train/CLASS
        if not repeats_split and folder.lower() not in _GENERIC_FOLDERS:
            break
        path += f"{folder}/"
        folders = _by_next_folder(members, path)
    return path, folders


def _label_by_top_folder(prefix: str, classes: dict[str, list[str]]) -> list[FolderLabel]:
    examples = list(_label_classes(prefix, classes, role=""))
    subfolders = {example.subfolder for example in examples}
    if all(map(splits.is_split_word, subfolders)):  # CLASS/train/
        return [example._replace(role=splits.role(example.subfolder), subfolder="") for example in examples]
    return examples


def _label_classes(prefix: str, classes: dict[str, list[str]], role: str) -> Iterator[FolderLabel]:
    for label, members in classes.items():
        for name in members:
            yield FolderLabel(name, role, label, _next_folder(name, f"{prefix}{label}/"))


def _by_next_folder(names: Sequence[str], prefix: str) -> dict[str, list[str]]:
    """Groups the names that go on through another folder after `prefix`, by that folder."""
    groups = defaultdict(list)
    for name in names:
        if folder := _next_folder(name, prefix):
            groups[folder].append(name)
    return groups


def _next_folder(name: str, prefix: str) -> str:
    folder, slash, _ = name[len(prefix) :].partition("/")
    return folder if slash else ""
