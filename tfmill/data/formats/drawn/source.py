"""What the sources for COCO, labelme and CVAT share: when to leave a tree to the plain layouts, and how to scan."""

import abc
import dataclasses
from pathlib import Path
from typing import ClassVar

from tfmill.base import short_list
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import SOURCES, annotations, folder_labels
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.common import assembling
from tfmill.data.formats.common.annotated import Contents, Kind
from tfmill.data.formats.tables import search

_MIN_ANNOTATED = 0.1  # a smaller fraction of the images in class folders is a trial, and the folders count


class DrawnSource(abc.ABC):
    """A source whose files mark objects on images.

    Such files often lie beside class folders, masks or a table. Those are read if they say more, or are asked for.

    Attributes:
        YIELDS_TO_FOLDERS: Whether class folders may give the classes. If not, those of the objects do.
    """

    LOOKS_LIKE: ClassVar[str]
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
        is_open = not (wanted(data) or data.format or tree.focus)
        if is_open and Kind.OUTLINE in contents.kinds() and self._repeats_folders(tree, contents):
            raise _folders_or_outlines(tree)
        self.unpack(contents, tree, data, scratch)
        return assembling.scan_of(contents, tree, data)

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
        if not self.YIELDS_TO_FOLDERS or wanted(data) not in (None, Annotation.CLASS) or not _folder_classes(tree):
            return False
        contents = self._contents(tree, data)
        if any(image.tags for image in contents.images):
            return False
        if wanted(data):
            return True
        annotated = [image for image in contents.images if not image.is_blank]
        if len(annotated) < _MIN_ANNOTATED * len(tree.images):
            return True
        return Kind.OUTLINE not in contents.kinds() and self._repeats_folders(tree, contents)

    def _masks_count(self, tree: Tree, data: Data) -> bool:
        """Boxes that come with mask files were mostly computed from those."""
        if wanted(data) not in (None, Annotation.MASK):
            return False
        if data.label and any(data.label in name for name in tree.images):
            return True
        if Kind.OUTLINE in self._contents(tree, data).kinds():
            return False
        return SOURCES.get("masks").claims(_without_json(tree), dataclasses.replace(data, task=None))

    def _repeats_folders(self, tree: Tree, contents: Contents) -> bool:
        """Whether each class folder has objects of one class, and no other folder has those."""
        folder_of = _folder_classes(tree) if self.YIELDS_TO_FOLDERS else {}
        images = [image for image in contents.images if image.name in folder_of]
        pairs = {(folder_of[image.name], shape.label) for image in images for shape in image.shapes}
        return 1 < len(pairs) == len({folder for folder, _ in pairs}) == len({label for _, label in pairs})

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
    return dataclasses.replace(tree, names=[name for name in tree.names if not name.lower().endswith(".json")])


def _folder_classes(tree: Tree) -> dict[str, str]:
    """Returns the class folder of each image that lies in one, or nothing if there are not several."""

    def find() -> dict[str, str]:
        classes = {example.name: example.label for example in folder_labels.find_if_unambiguous(tree, tree.images)}
        return classes if len(set(classes.values())) > 1 else {}

    return tree.once(__name__, find)


def _folders_or_outlines(tree: Tree) -> Ambiguous:
    folders = short_list(sorted(set(_folder_classes(tree).values())))
    readings = [
        annotations.reading_as(Annotation.MASK, "masks of the outlines"),
        annotations.reading_as(Annotation.CLASS, "each image's folder as its class"),
    ]
    return Ambiguous(f"{tree.shown} has outlines, and the class folders {folders}. Which is to be learned?", readings)
