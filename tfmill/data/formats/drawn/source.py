"""What the sources for COCO, labelme and CVAT share: when to leave a tree to the plain layouts, and how to scan."""

import abc
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, short_list
from tfmill.data.formats import SOURCES
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import assembling, documents, plain_readings, split_lists
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind
from tfmill.data.formats.drawn.locating import ImageLocator
from tfmill.data.formats.tables import search


class DrawnSource(abc.ABC):
    """A source whose files mark objects on images.

    Such files often lie beside class folders, masks or a table. Those are read if they say more, or are asked for.

    Attributes:
        UNLISTED_REASON: Why an image that none of the files describes is left out.
        YIELDS_TO_FOLDERS: Whether class folders may give the classes. If not, those of the objects do.
    """

    LOOKS_LIKE: ClassVar[str]
    UNLISTED_REASON: ClassVar[str]
    YIELDS_TO_FOLDERS: ClassVar = True

    @abc.abstractmethod
    def is_present(self, tree: Tree) -> bool:
        """Returns whether some file has the format's marks."""

    @abc.abstractmethod
    def read(self, tree: Tree, data: Data) -> Contents:
        """Parses the format's files, and finds their images.

        Raises:
            InputError: If a file cannot be used.
        """

    def claims(self, tree: Tree, data: Data) -> bool:
        if not self.is_present(tree):
            return False
        if data.format or tree.focus:
            return True
        if data.label_from or wanted(data) not in (None, *assembling.ANNOTATIONS):
            return False
        return not (self._table_counts(tree, data) or self._masks_count(tree, data) or self._folders_count(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        contents = self._contents(tree, data)
        self._cache(tree).clear()  # it is large, and the next steps change it
        if self.YIELDS_TO_FOLDERS:
            plain_readings.ask_if_outlines_repeat_folders(tree, data, _preview(contents))
        self.unpack(contents, tree, data, scratch)
        contents.images = _with_split_lists(_each_once(contents.images), tree, data, contents.scan)
        scan = assembling.scan_of(contents, tree, data)
        scan.leave_out(tree.images, self.UNLISTED_REASON)
        if tree.focus:
            scan.leave_out(documents.with_suffix(tree, ".json", ".xml"), f"data.path points at {tree.focus}")
        return scan

    def unpack(self, contents: Contents, tree: Tree, data: Data, scratch: Path) -> None:  # noqa: B027
        """Writes the images that annotation files hold to the scratch folder. Most formats have none."""

    def _table_counts(self, tree: Tree, data: Data) -> bool:
        if not data.label and wanted(data) not in (Annotation.CLASS, Annotation.TAGS):
            return False
        others = _without_json(tree)
        if not SOURCES.get("csv").claims(others, data):
            return False
        tables = search.find_tables(others, others.images, data)
        if len(search.without_values(tables)) == len(tables):  # only lists of splits
            return False
        return bool(data.label) or not any(image.tags for image in self._contents(tree, data).images)

    def _folders_count(self, tree: Tree, data: Data) -> bool:
        if not (self.YIELDS_TO_FOLDERS and plain_readings.folder_classes(tree)):
            return False
        contents = self._contents(tree, data)
        if any(image.tags for image in contents.images):
            return False
        annotated_count = sum(not image.is_blank for image in contents.images)
        return plain_readings.folders_count(tree, data, _preview(contents), annotated_count)

    def _masks_count(self, tree: Tree, data: Data) -> bool:
        """Boxes that come with mask files were mostly computed from those."""
        if wanted(data) not in (None, Annotation.MASK):
            return False
        if data.label and any(data.label in name for name in tree.images):
            return True
        contents = self._contents(tree, data)
        annotated = {image.name for image in contents.images if image.name}
        if Kind.OUTLINE in contents.kinds() or not plain_readings.may_have_masks(tree, annotated):
            return False
        return SOURCES.get("masks").claims(_without_json(tree), replace(data, task=None))

    def _contents(self, tree: Tree, data: Data) -> Contents:
        cache = self._cache(tree)
        key = (data.encoding, data.input, wanted(data))
        if key not in cache:
            with search.offering_folders(tree, tree.images, data):
                cache[key] = self.read(tree, data)
        return cache[key]

    def _cache(self, tree: Tree) -> dict[object, Contents]:
        return tree.once(type(self), dict)


def _without_json(tree: Tree) -> Tree:
    """The plain layouts would try the annotation files as tables."""
    return replace(tree, names=[name for name in tree.names if not name.lower().endswith(".json")])


def _preview(contents: Contents) -> plain_readings.Preview:
    classes_of = {image.name: {shape.label for shape in image.shapes} for image in contents.images}
    return plain_readings.Preview(classes_of, Kind.OUTLINE in contents.kinds())


def _each_once(images: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    unique: dict[object, AnnotatedImage] = {}
    for image in images:
        first = unique.setdefault(image.name or (image.annotation_file, image.written), image)
        if first is image or not image.name:
            continue
        if (first.shapes, first.tags, first.role) != (image.shapes, image.tags, image.role):
            places = " and in ".join(dict.fromkeys([first.annotation_file, image.annotation_file]))
            what = "with different annotations" if first.role == image.role else "in different splits"
            raise InputError(f"{image.name} is listed twice, {what}, in {places}. Remove one, or point at one file.")
    return list(unique.values())


def _with_split_lists(images: list[AnnotatedImage], tree: Tree, data: Data, scan: Scan) -> list[AnnotatedImage]:
    """Where the format gives no splits, lists such as train.txt and val.txt may."""
    lists = [name for name in documents.with_suffix(tree, ".txt") if tree.roles.of_last_part(name)]
    if not lists or any(image.role for image in images):
        return images
    locator = ImageLocator(tree, data, ())
    listed: dict[str, set[str]] = defaultdict(set)
    for name in lists:
        lines = documents.listed(tree, name, data)
        listed[tree.roles.of_last_part(name)].update(filter(None, locator.locate(lines, name, "")))
    if not (listed["eval"] or listed["test"]):
        return images
    scan.used.update(lists)
    scan.splits_from = short_list(lists)
    roles = split_lists.roles_of(listed, scan)
    unlisted = {image.name for image in images if listed["train"] and image.name and image.name not in roles}
    scan.leave_out(unlisted, "in none of the lists of splits")
    return [replace(image, role=roles.get(image.name, "")) for image in images if image.name not in unlisted]
