"""Anomaly detection from images without any label, all of which are good."""

from pathlib import Path
from typing import ClassVar

from tfmill.data.formats import folder_labels
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import examples
from tfmill.data.formats.common.examples import Example
from tfmill.data.formats.defect_labels import GOOD
from tfmill.data.formats.file_names import folder_of


class GoodImages:
    """The source for data.format=good."""

    LOOKS_LIKE: ClassVar = "good images in one folder, with data.task=anomaly"

    def claims(self, tree: Tree, data: Data) -> bool:
        if tree.focus or not tree.images:
            return False
        is_wanted = wanted(data) == Annotation.DEFECT
        return bool(data.format) or (is_wanted and not folder_labels.find(tree, tree.images))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.DEFECT, [], read_image, heeded=())
        scan.labels_from = "none, as every image is taken for good"
        scan.splits_from = "the folders' names"
        examples.add_items([Example(name, tree.roles.of(folder_of(name)), GOOD) for name in tree.images], tree, scan)
        return scan
