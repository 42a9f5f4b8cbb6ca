"""Which images a YOLO data set uses, and in which split. Its paths are often those of another machine."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.benchmarks.yolo_config import Config
from tfmill.data.formats.common import documents, examples, paths, split_lists
from tfmill.data.formats.file_names import base_name, folder_of, stem


def roles(tree: Tree, data: Data, config: Config | None, label_of: dict[str, str], scan: Scan) -> dict[str, str]:
    """Returns the role of each image that is to be used, and accounts for the others.

    An image without a label file shows no object, unless its whole held-out split or unlisted folder has none.

    Args:
        tree: The data set's files.
        data: The recipe's `data` section.
        config: Its data.yaml, if it has one.
        label_of: Each labelled image's label file.
        scan: Is told what is used, skipped and left out.

    Raises:
        InputError: If the configuration's training images are not there.
    """
    finder = _Finder(tree, data, scan)
    if config and config.paths:
        listed = _by_config(config, finder, label_of, tree, scan)
    else:
        other_files = sorted(set(tree.names).difference(label_of.values()))
        listed = _by_lists([file for file in other_files if is_list(tree, file)], finder, label_of, scan)
    by_listing = split_lists.roles_of(listed, scan)
    if listed.get("train"):
        scan.leave_out(examples.images(tree), f"not among the images of {scan.splits_from}")
        return by_listing
    labelled_folders = set(map(folder_of, label_of))
    images = [image for image in examples.images(tree) if folder_of(image) in labelled_folders]
    scan.leave_out(examples.images(tree), "no image in its folder has a label file")
    if not by_listing:
        scan.splits_from = "the folders' names"
    return {image: tree.roles.of(folder_of(image)) for image in images} | by_listing


def is_list(tree: Tree, file: str) -> bool:
    """Returns whether the file is one of Darknet's lists, such as train.txt, with an image's path on each line."""
    if not (file.lower().endswith(".txt") and splits.role(stem(file))):
        return False
    return any(map(examples.is_image, documents.start_of(tree, file).splitlines()[:1]))


def _by_config(
    config: Config, finder: "_Finder", labelled: Collection[str], tree: Tree, scan: Scan
) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = defaultdict(list)
    for role, entries in config.paths.items():
        for entry in entries:
            images = finder.images_at(entry, config.base, folder_of(config.file))
            if not images and len(entries) == 1:
                images = _by_folder_name(role, tree, labelled)  # the folder has been renamed, as from valid to val
            if not images and role == "train":
                raise InputError(f"{config.file} has the training images at {entry}, and the data has none there.")
            if not images:
                scan.notes.append(f"{config.file} names {entry}, and the data has no images there.")
            listed[role] += _unless_withheld(images, role, labelled, scan)
    if listed["train"] and not any(image in labelled for image in listed["train"]):
        raise InputError(f"No training image of {config.file}, such as {listed['train'][0]}, has a label file.")
    scan.splits_from = config.file
    return listed


def _by_folder_name(role: str, tree: Tree, labelled: Collection[str]) -> list[str]:
    folders = {folder for folder in set(map(folder_of, labelled)) if tree.roles.of(folder) == role}
    return [image for image in examples.images(tree) if folder_of(image) in folders]


def _by_lists(lists: list[str], finder: "_Finder", labelled: Collection[str], scan: Scan) -> dict[str, list[str]]:
    listed: dict[str, list[str]] = defaultdict(list)
    for file in lists:
        role = splits.role(stem(file))
        listed[role] += _unless_withheld(finder.images_in_list(file), role, labelled, scan)
    scan.splits_from = short_list(lists)
    return listed


def _unless_withheld(images: list[str], role: str, labelled: Collection[str], scan: Scan) -> list[str]:
    if role == "train" or any(image in labelled for image in images):
        return images
    scan.leave_out(images, "a held-out split without label files")
    return []


class _Finder:
    """Finds what a written path means: the folder or the list in the tree that has the longest end of it."""

    def __init__(self, tree: Tree, data: Data, scan: Scan) -> None:
        self._tree = tree
        self._data = data
        self._scan = scan
        self._images: dict[str, dict[str, str]] = defaultdict(dict)  # by folder and base name
        for image in examples.images(tree):
            self._images[folder_of(image)][text.normalize_name(base_name(image))] = image
        self._folders_by_end = paths.by_ending({above for folder in self._images for above in _with_ancestors(folder)})

    def images_at(self, entry: str, base: str, origin: str) -> list[str]:
        """Returns the images in the folder or in the list that a configuration in the folder `origin` names."""
        written = entry if ":" in entry or entry.startswith(("/", "\\")) else f"{base}/{entry}"
        if written.lower().endswith(".txt"):
            name = base_name(entry.replace("\\", "/"))
            lists = {file for file in self._tree.names if base_name(file) == name}
            file = _resolve(written, origin, paths.by_ending(lists))
            return self.images_in_list(file) if file else []
        folder = _resolve(written, origin, self._folders_by_end)
        if folder is None and (entry.strip("./") == "" or (origin in self._images and not _names_split(entry))):
            folder = origin
        if folder is None:
            return []
        return [image for image in examples.images(self._tree) if image.startswith(f"{folder}/".lstrip("/"))]

    def images_in_list(self, file: str) -> list[str]:
        """Returns the images that a list names, and skips those that are not there."""
        self._scan.used.add(file)
        folders: dict[str, dict[str, str]] = {}
        images = []
        for line in documents.listed(self._tree, file, self._data):
            written_folder, _, name = line.replace("\\", "/").rpartition("/")
            if written_folder not in folders:
                folders[written_folder] = self._images_of_folder(written_folder, folder_of(file))
            if name in folders[written_folder]:
                images.append(folders[written_folder][name])
            else:
                examples.skip(line, f"no such image ({file})", self._scan)
        return images

    def _images_of_folder(self, written: str, origin: str) -> dict[str, str]:
        folder = _resolve(written, origin, self._folders_by_end)
        if folder is None and not _names_split(written):
            # The only folder of images may have been renamed, or they lie beside the list.
            folder = next(iter(self._images)) if len(self._images) == 1 else origin
        return {} if folder is None else self._images.get(folder, {})


def _resolve(written: str, origin: str, by_end: dict[str, list[str]]) -> str | None:
    """An end that has lost the path's split means another folder: valid/images is not images."""
    parts = _parts(written)
    for start in range(len(parts)):
        if _names_split(written) and not any(map(splits.is_split_word, parts[start:])):
            break
        end = "/".join(parts[start:])
        found = by_end.get(end, [])
        beside_origin = [path for path in found if text.normalize_name(path) == posixpath.join(origin, end)]
        if beside_origin or len(found) == 1:
            return (beside_origin or found)[0]
    return None


def _parts(written: str) -> list[str]:
    return [part for part in posixpath.normpath(written.replace("\\", "/")).split("/") if part.strip(".")]


def _names_split(written: str) -> bool:
    return any(map(splits.is_split_word, _parts(written)[-2:]))


def _with_ancestors(folder: str) -> Iterator[str]:
    while folder:
        yield folder
        folder = folder_of(folder)
