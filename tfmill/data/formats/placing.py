"""What an image's folders say: its split and its class."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfmill.base import InputError, some, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Tree

_UNLABELLED = ("unlabeled", "unlabelled", "unsorted")
_NO_CLASS = (*_UNLABELLED, "unknown", "images")  # where it is the only folder


class Placed(NamedTuple):
    name: str
    role: str
    label: str
    below: str  # the folder inside the class's, if any


def place(tree: Tree, names: Sequence[str]) -> list[Placed]:
    """Those of the images that lie in a class's folder."""
    return list(tree.once((__name__, *names[:1]), lambda: _labelled(tree, names)))


def _labelled(tree: Tree, names: Sequence[str]) -> list[Placed]:
    top = {folder: members for folder, members in _by_folder(names, "").items() if folder.lower() not in _UNLABELLED}
    start = ""
    while len(top) == 1 and _only_wraps(tree, start, *next(iter(top.items()))):
        ((folder, members),) = top.items()
        top = _by_folder(members, start := f"{start}{folder}/")
    placed = list(_place(tree, start, top))
    labels = {one.label for one in placed}
    clean = {label: text.clean(label).strip() for label in labels if label.lower() not in _UNLABELLED}
    return [Placed(name, role, clean[label], below) for name, role, label, below in placed if label in clean]


def if_clear(tree: Tree, names: Sequence[str]) -> list[Placed]:
    """For a reading that does not rest on the folders."""
    try:
        return place(tree, names)
    except InputError:
        return []


def nesting(placed: Sequence[Placed]) -> list[str]:
    """A warning if the classes have folders of their own, which could be the classes that were meant."""
    inner = sorted({f"{one.label}/{one.below}" for one in placed if one.below and one.below.lower() not in _NO_CLASS})
    advice = "For the innermost folders as classes, set data.label_from='([^/]+)/[^/]+$'."
    return [f"The outer folder names the class, and not {text.clean(some(inner, 8))}. {advice}"] if inner else []


def _only_wraps(tree: Tree, start: str, folder: str, members: list[str]) -> bool:
    """As images/ does beside meta/. A span's only folder, with nothing beside it, is a class."""
    path = f"{start}{folder}/"
    has_company = bool(start) or not all(name.startswith(path) for name in tree.names)
    return (
        (has_company or folder.lower() in _NO_CLASS)
        and not splits.is_plain(folder)
        and len(_by_folder(members, path)) > 1
    )


def _by_folder(names: Sequence[str], start: str) -> dict[str, list[str]]:
    """The names that go on through another folder after `start`, by that folder."""
    found = defaultdict(list)
    for name in names:
        folder, slash, _ = name[len(start) :].partition("/")
        if slash:
            found[folder].append(name)
    return found


def _place(tree: Tree, start: str, top: dict[str, list[str]]) -> Iterator[Placed]:
    roles = {folder: tree.roles.own(start + folder) for folder in top}
    # A folder of trains is a class. A split is a folder that has classes inside.
    inside = {folder: _classes(top[folder], f"{start}{folder}/", roles[folder]) for folder in top if roles[folder]}
    split_folders = [folder for folder in inside if inside[folder][1]]
    if not split_folders:
        if not (all(roles.values()) and len(set(roles.values())) > 1) and not all(map(splits.is_plain, top)):
            yield from _classes_first(start, top)
        return
    unsplit = [folder for folder in top if not roles[folder]]
    if unsplit and len({roles[folder] for folder in split_folders}) == 1:
        raise InputError(
            f"In {tree.shown}, {split_folders[0]}/ looks like a split, and {some(unsplit)} like classes. Point at "
            f"{split_folders[0]}/ itself, name the other splits val or test, or move its images up if it is a class."
        )
    for folder in split_folders:
        path, classes = inside[folder]
        for label, members in classes.items():
            yield from (Placed(name, roles[folder], label, _next(name, f"{path}{label}/")) for name in members)


def _classes(names: list[str], path: str, role: str) -> tuple[str, dict[str, list[str]]]:
    """The path at which a split's classes lie, and their images."""
    while len(found := _by_folder(names, path)) == 1:
        ((only, names),) = found.items()
        if not (splits.role(only) == role or only.lower() in _NO_CLASS):  # seg_train/seg_train/CLASS
            break
        path += f"{only}/"
    return path, found


def _classes_first(start: str, top: dict[str, list[str]]) -> Iterator[Placed]:
    placed = [Placed(name, "", label, _next(name, f"{start}{label}/")) for label in top for name in top[label]]
    if all(map(splits.is_plain, {one.below for one in placed})):  # CLASS/train/
        return (one._replace(role=splits.role(one.below), below="") for one in placed)
    return iter(placed)


def _next(name: str, path: str) -> str:
    folder, slash, _ = name[len(path) :].partition("/")
    return folder if slash else ""
