"""Pictures in one folder per class, with or without split folders."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from tfmill.core.base import InputError, some, text
from tfmill.core.sources import splits
from tfmill.core.sources.base import Data, Item, Scan, Tree, read_picture

Placed = tuple[str, str, str]  # a picture's name, its split's role and its class
_UNLABELLED = ("unknown", "unlabeled", "unlabelled", "images")


class ClassFolders:
    LOOKS_LIKE: ClassVar = "pictures in a folder per class: CLASS/a.jpg, or train/CLASS/a.jpg and test/CLASS/b.jpg"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and any(tree.pictures())

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = list(tree.pictures())
        notes: list[str] = []
        placed = list(_place(tree, names, notes))
        if not placed:
            raise InputError(
                f"The pictures in {tree.shown} are not in class folders, so there is only one class. "
                "Put each class in its own folder, or add a CSV of file names and labels."
            )
        split_of = splits.settle(role for _, role, _ in placed)
        labels = {label: text.clean(label).strip() for _, _, label in placed}
        items = [Item(text.clean(name), split_of[role], labels[label], tree.file(name)) for name, role, label in placed]
        scan = Scan("classification", items, read_picture, notes=notes)
        scan.leave_out(sorted(set(names) - {one[0] for one in placed}), "pictures are in no class folder and were")
        others = set(tree.names) - set(names)
        scan.leave_out(sorted(name for name in others if "/" in name), "files are not pictures and were")
        return scan


def _by_folder(names: list[str], depth: int) -> dict[str, list[str]]:
    """The names that go through a folder at `depth`, by that folder."""
    found = defaultdict(list)
    for name in names:
        parts = name.split("/")
        if len(parts) > depth + 1:
            found[parts[depth]].append(name)
    return found


def _place(tree: Tree, names: list[str], notes: list[str]) -> Iterator[Placed]:
    top = _by_folder(names, 0)
    # A folder of trains is a class. A split is a folder that has classes inside.
    split_folders = [folder for folder in top if splits.role(folder) and _classes(top[folder], folder)]
    others = [folder for folder in top if folder not in split_folders]
    if not split_folders:
        roles = set(map(splits.role, top))
        if not (all(roles) and len(roles) > 1) and not all(map(splits.is_plain, top)):
            yield from _classes_first(top, notes)
        return
    unsplit = [folder for folder in others if not splits.role(folder)]
    if unsplit and len({splits.role(folder) for folder in split_folders}) == 1:
        raise InputError(
            f"In {tree.shown}, {split_folders[0]}/ looks like a split, and {some(unsplit)} like classes. Point at "
            f"{split_folders[0]}/ itself, name the other splits val or test, or move its pictures up if it is a class."
        )
    for folder in split_folders:
        for label, members in _classes(top[folder], folder).items():
            yield from ((name, splits.role(folder), label) for name in members)


def _classes(names: list[str], split_folder: str) -> dict[str, list[str]]:
    depth = 1
    while len(found := _by_folder(names, depth)) == 1:
        (only,) = found
        repeats = splits.role(only) == splits.role(split_folder)  # seg_train/seg_train/CLASS
        if not (repeats or only.lower() in _UNLABELLED):
            break
        depth += 1
    return found


def _classes_first(top: dict[str, list[str]], notes: list[str]) -> Iterator[Placed]:
    nested = [name for members in top.values() for name in members if name.count("/") > 1]
    inside = {name.split("/")[1] for name in nested}
    has_splits = len(nested) == sum(map(len, top.values())) and all(map(splits.is_plain, inside))  # CLASS/train/
    if nested and not has_splits:
        notes.append(f"The top folder names the class: {nested[0]} counts as {nested[0].split('/')[0]}.")
    for label, members in top.items():
        yield from ((name, splits.role(name.split("/")[1]) if has_splits else "", label) for name in members)
