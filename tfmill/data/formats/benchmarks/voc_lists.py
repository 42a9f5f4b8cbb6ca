"""Pascal VOC's ImageSets: the ids of each split, and for each class whether an image shows it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import splits, tag_lists
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import documents, examples, paths, split_lists
from tfmill.data.formats.file_names import base_name, folder_of, without_suffix

MAIN = "main"
SEGMENTATION = "segmentation"

_IN_IMAGE_SETS = re.compile(r"(.*/)?ImageSets/(?:([^/]+)/)?([^/]+)\.txt", re.IGNORECASE)
_LOOSE = "/"  # stands for the task of a list outside ImageSets
_BOTH = "trainval"  # the union of train and val
_UNSPLIT_TITLES = (_BOTH, "default")  # CVAT's name for images in no split
_PRESENT = "1"
_ABSENT = "-1"
_DIFFICULT = "0"


class _List(NamedTuple):
    file: str
    root: str  # the folder that holds ImageSets, with its slash
    task: str  # the folder in ImageSets, in lower case
    title: str

    @property
    def role(self) -> str:
        """The split that it lists, `_BOTH`, or "" for any other list, such as cat_train."""
        title = self.title.lower().removesuffix("_list")
        if splits.is_split_word(title):
            return splits.role(title)
        return _BOTH if title in _UNSPLIT_TITLES else ""

    @property
    def class_name(self) -> str:
        """The class of a list such as Main/cat_train.txt, or ""."""
        name, _, split = self.title.rpartition("_")
        is_split = splits.is_split_word(split) or split in _UNSPLIT_TITLES
        return text.normalize_name(name) if self.task == MAIN and is_split else ""


class ImageSets:
    """The lists of a tree, which may have several roots, such as VOC2007/ and VOC2012/.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        images: The names of the photos.
    """

    def __init__(self, tree: Tree, data: Data, images: Sequence[str]) -> None:
        self._tree = tree
        self._data = data
        self._images = images
        self._lists = _find_lists(tree, images)
        self._indexes: dict[str, _Index] = {}

    @property
    def are_there(self) -> bool:
        """Whether the tree has ImageSets as VOC arranges them."""
        return any(one.task in (MAIN, SEGMENTATION, "") for one in self._lists)

    @property
    def has_class_lists(self) -> bool:
        """Whether any list has rows of an id and a flag."""
        first = next((one for one in self._lists if one.class_name), None)
        return first is not None and bool(self._flags(first))

    def roles(self, task: str, annotated: Collection[str], scan: Scan) -> dict[str, str]:
        """Returns the role of each annotated image that is to be used, and accounts for the other images.

        Args:
            task: `MAIN` or `SEGMENTATION`. A root without such lists is split by its other ones.
            annotated: The images that have an annotation for the task.
            scan: Is told what is used, skipped and left out.
        """
        chosen = self._for_task(task)
        listed: dict[str, list[str]] = defaultdict(list)
        missing: dict[str, str] = {}
        for one in chosen:
            found = self._listed_images(one)
            images = list(filter(None, found.values()))
            if found and not images and one.role == "test":  # VOC's test images are a separate download
                scan.notes.append(f"None of the images in {one.file} is there.")
            else:
                missing |= {line: one.file for line, image in found.items() if not image}
            listed[one.role] += [image for image in images if image in annotated]
            if one.role != "train" and not any(image in annotated for image in images):
                scan.leave_out(images, f"the annotations of {one.file} are withheld")
        for line, file in missing.items():
            examples.skip(line, f"no such image ({file})", scan)
        scan.used.update(one.file for one in chosen)
        scan.leave_out([one.file for one in self._lists], "a list that this task does not use")

        roles = {image: self._tree.roles.of(folder_of(image)) for image in annotated}
        scan.splits_from = "the folders' names"
        if not (listed["eval"] or listed["test"]):
            return roles
        scan.splits_from = short_list([one.file for one in chosen])
        listed_roles = dict.fromkeys(listed[_BOTH], "train") | split_lists.roles_of(listed, scan)
        roots_with_training = tuple({one.root for one in chosen if one.role in ("train", _BOTH)})
        unlisted = {image for image in roles if image not in listed_roles and image.startswith(roots_with_training)}
        scan.leave_out(unlisted, "in none of the lists of splits")
        return {image: listed_roles.get(image, role) for image, role in roles.items() if image not in unlisted}

    def tags(self, scan: Scan) -> dict[str, str]:
        """Returns each image's packed tags. A class is unknown where all its objects are difficult, or no row says."""
        flags_of: dict[str, dict[str, str]] = defaultdict(dict)
        for one in self._lists:
            flags = self._flags(one) if one.class_name else {}
            for image_id, flag in flags.items():
                if image := self._image(one.root, image_id):
                    flags_of[image][one.class_name] = flag
            if flags:
                scan.used.add(one.file)
        shown = {name for flags in flags_of.values() for name, flag in flags.items() if flag == _PRESENT}
        labels = {}
        for image, flags in flags_of.items():
            present = [name for name in shown if flags.get(name) == _PRESENT]
            unknown = [name for name in shown if flags.get(name, _DIFFICULT) == _DIFFICULT]
            if len(unknown) < len(shown):
                labels[image] = tag_lists.packed(present, unknown)
        return labels

    def _for_task(self, task: str) -> list[_List]:
        by_root: dict[str, dict[str, list[_List]]] = defaultdict(lambda: defaultdict(list))
        for one in self._lists:
            if one.role and (one.task != _LOOSE or any(self._listed_images(one).values())):
                by_root[one.root][one.task].append(one)
        chosen = []
        for by_task in by_root.values():
            chosen += by_task[task] or by_task[""] or by_task[_LOOSE] or by_task[MAIN] or by_task[SEGMENTATION]
        return chosen

    def _listed_images(self, one: _List) -> dict[str, str | None]:
        """Returns each row's image. A row is an id, which may have spaces, or begins with the image's id or path."""
        lines = documents.listed(self._tree, one.file, self._data)
        return {line: self._image(one.root, line) or self._image(one.root, line.split()[0]) for line in lines}

    def _flags(self, one: _List) -> dict[str, str]:
        rows = [line.rsplit(maxsplit=1) for line in documents.listed(self._tree, one.file, self._data)]
        are_flags = [len(row) == 2 and row[1] in (_PRESENT, _ABSENT, _DIFFICULT) for row in rows]
        if any(are_flags) and not all(are_flags):
            row = " ".join(rows[are_flags.index(False)])
            raise InputError(f"In {one.file}, the row {row!r} is not an id followed by 1, -1 or 0.")
        return {row[0]: row[1] for row in rows} if all(are_flags) else {}

    def _image(self, root: str, written: str) -> str | None:
        if root not in self._indexes:
            self._indexes[root] = _Index([image for image in self._images if image.startswith(root)], root)
        return self._indexes[root].find(written)


class _Index:
    """The photos below one root, by the ways in which lists write them."""

    def __init__(self, images: Sequence[str], root: str) -> None:
        self._has_one_folder = len(set(map(folder_of, images))) == 1
        self._by_id = paths.by_ending(
            images, lambda image: text.normalize_name(without_suffix(image.removeprefix(root)))
        )

    def find(self, written: str) -> str | None:
        """Returns the only photo whose path ends in this id or file name. Of another machine's path, the end counts."""
        path = written.replace("\\", "/").removeprefix("./")
        ids = [path]
        if examples.is_image(path):
            path = without_suffix(path)
            ids += [path, "/".join(path.split("/")[-2:])]
            if self._has_one_folder:
                ids.append(base_name(path))
        found = next(filter(None, map(self._by_id.get, ids)), [])
        return found[0] if len(found) == 1 else None


def _find_lists(tree: Tree, images: Sequence[str]) -> list[_List]:
    """Lists lie in ImageSets. Other tools write train.txt and val.txt anywhere, for the nearest photos."""
    lists = []
    for name in documents.with_suffix(tree, ".txt"):
        if match := _IN_IMAGE_SETS.fullmatch(name):
            lists.append(_List(name, match[1] or "", (match[2] or "").lower(), match[3]))
            continue
        loose = _List(name, "", _LOOSE, without_suffix(base_name(name)))
        if loose.role:
            lists.append(loose._replace(root=_nearest_root(name, images)))
    return lists


def _nearest_root(file: str, images: Sequence[str]) -> str:
    folder = folder_of(file)
    while folder and not any(image.startswith(f"{folder}/") for image in images):
        folder = folder_of(folder)
    return folder and f"{folder}/"
