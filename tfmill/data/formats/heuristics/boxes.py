"""Recognizes bounding boxes: in sidecar files (YOLO, Pascal VOC, KITTI, LabelMe, CVAT), or in a table's columns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tfmill.data.formats.base import Tree
from tfmill.data.formats.errors import TaskMismatch
from tfmill.data.formats.file_names import folders_of, stem, suffix_of
from tfmill.data.formats.heuristics import image_stats, label_types
from tfmill.io import files

_SAMPLE_SIZE = 64  # sidecar files
_COORDINATE_TITLES = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("xmin", "ymin", "width", "height"),
    ("xcenter", "ycenter"),
    ("left", "top"),
)
_BOX_TITLE = re.compile(r"bbox(es)?$|boundingbox(es)?$|^box(es)?$|regionshape|coordinatesx$")
# Each pattern's group is the class of one box.
_BOX_BY_SUFFIX = {
    ".txt": re.compile(rb"^(\S+)(?:[ \t]+-?[\d.]+(?:e-?\d+)?){4,}\s*$", re.MULTILINE),
    ".xml": re.compile(rb"<name>([^<]*)</name>(?=(?:(?!<name>).)*<bndbox>)", re.DOTALL),
    ".json": re.compile(rb'"label"\s*:\s*"([^"]*)"(?=[^{}]*"(?:points|bbox|coordinates)")'),
}
_CVAT_BOX = re.compile(rb"<image [^>]*>\s*<box ")


def detection_error(finding: str) -> TaskMismatch:
    """Returns the error that refuses data for detection. `finding` is a sentence without its full stop."""
    advice = "If each image has one class, set data.task=classification."
    return TaskMismatch(f"{finding}. That is data for detection, which tfmill does not do. {advice}")


def in_columns(keys: Sequence[str]) -> bool:
    """Returns whether these columns describe boxes. `keys` are their titles, in lower case and without punctuation."""
    if any(map(_BOX_TITLE.search, keys)):
        return True
    unprefixed = {re.sub(r"^(bbox|box|rect)(?=.)", "", key) for key in keys}
    return any(map(unprefixed.issuperset, _COORDINATE_TITLES))


def refuse_box_files(tree: Tree, images: Sequence[str], labels: Mapping[str, str]) -> None:
    """Refuses images that come with files of boxes, unless the boxes only repeat the folders' classes.

    Args:
        tree: The data set's files.
        images: The names of the images.
        labels: The class of each image that lies in a class folder.

    Raises:
        TaskMismatch: If the data is for detection.
    """
    annotation_files = [name for name in tree.names if name.lower().endswith(tuple(_BOX_BY_SUFFIX))]
    if not annotation_files:
        return
    _refuse_cvat_file(tree, annotation_files)
    images_by_stem = defaultdict(list)
    for image in images:
        images_by_stem[stem(image)].append(image)
    sidecars = [name for name in annotation_files if stem(name) in images_by_stem]
    sample = image_stats.stable_sample(sidecars, _SAMPLE_SIZE)
    box_classes = {sidecar: classes for sidecar in sample if (classes := _box_classes(tree, sidecar))}
    if 4 * len(box_classes) < len(sample) or 10 * len(sidecars) < len(images):
        return
    pairs = []
    for sidecar, classes in box_classes.items():
        image = _nearest_image(sidecar, images_by_stem[stem(sidecar)])
        pairs += [(labels.get(image, ""), box_class) for box_class in classes]
    if box_classes and not label_types.are_one_to_one(pairs):
        example = next(iter(box_classes))
        raise detection_error(f"In {tree.shown}, files such as {example} hold boxes around objects")


def _refuse_cvat_file(tree: Tree, annotation_files: list[str]) -> None:
    """CVAT writes one XML file for all images."""
    xml_files = [name for name in annotation_files if name.lower().endswith(".xml")]
    for name in xml_files[:3]:
        if _CVAT_BOX.search(_read_start(tree, name)):
            raise detection_error(f"In {tree.shown}, {name} holds boxes around objects")


def _box_classes(tree: Tree, sidecar: str) -> set[bytes]:
    pattern = _BOX_BY_SUFFIX[suffix_of(sidecar)]
    return set(pattern.findall(_read_start(tree, sidecar)))


def _read_start(tree: Tree, name: str) -> bytes:
    try:
        with files.open_binary(tree.file(name)) as stream:
            return stream.read(2**16)
    except OSError:  # it will be reported as left out
        return b""


def _nearest_image(sidecar: str, images: list[str]) -> str:
    """Returns the image whose path has the most folder names in common with the sidecar's."""
    folders = set(folders_of(sidecar))
    return max(images, key=lambda image: len(folders.intersection(folders_of(image))))
