"""YOLO: a text file of boxes or polygons for each image, as Ultralytics and Darknet read them."""

import contextlib
import functools
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, Unreadable
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.benchmarks import sidecars, voc, yolo_config, yolo_labels, yolo_splits
from tfmill.data.formats.benchmarks.sidecars import Sidecars
from tfmill.data.formats.common import assembling, documents, examples, plain_readings
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents
from tfmill.data.formats.file_names import folder_of
from tfmill.data.formats.heuristics import image_stats

_SAMPLE_SIZE = 64  # label files that are not empty


class Yolo:
    """The source for data.format=yolo. The label files lie in labels/, parallel to images/, or beside the images."""

    LOOKS_LIKE: ClassVar = "YOLO: images/a.jpg with labels/a.txt, and the classes in data.yaml or classes.txt"

    def claims(self, tree: Tree, data: Data) -> bool:
        if not data.format and plain_readings.is_asked_for(data):
            return False
        label_of = _label_files(tree).of_image
        if not label_of or data.format or yolo_config.is_yaml(tree.focus):
            return bool(label_of)
        rows = [row for rows in _sample(tree).values() for row in rows]
        if 2 * sum(map(yolo_labels.is_row, rows)) <= len(rows):
            return False
        if tree.focus:
            is_own_file = yolo_config.is_name_list(tree.focus) or tree.focus in label_of.values()
            return is_own_file or yolo_splits.is_list(tree, tree.focus)
        if not yolo_config.yaml_files(tree) and voc.PascalVoc().claims(tree, data):
            return False  # these label files were made from its XML files, which have the classes' names
        return not plain_readings.fits(tree, data, label_of, _preview(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        config = yolo_config.find(tree, data)
        _refuse_other_rows(tree, config)
        plain_readings.ask_if_outlines_repeat_folders(tree, data, _preview(tree, data))
        scan = Scan(Annotation.BOXES, [], read_image, heeded=("encoding",))
        label_files = _label_files(tree)
        label_of = label_files.of_image
        ambiguous = label_files.report_ambiguous(scan)
        roles = yolo_splits.roles(tree, data, config, label_of, scan)
        name_lists = yolo_config.NameLists(tree, data)
        names = config.names if config else {}

        def parse(image: AnnotatedImage) -> None:
            file = image.annotation_file
            image.in_fractions = True
            image.shapes = yolo_labels.read(tree, file, names or name_lists.for_folder(folder_of(file)))

        images = label_files.read(roles, parse, tree)
        scan.used.update(image.annotation_file for image in images)
        shapes = [shape for image in images for shape in image.shapes]
        if shapes and not wanted(data) and all(map(yolo_labels.is_oriented_box, shapes)):
            raise assembling.question(f"All polygons in {tree.shown} are rectangles, as oriented boxes are.")
        backgrounds = [image for image in roles if image not in label_of and image not in ambiguous]
        images += [AnnotatedImage("", name, role=roles[name], name=name, in_fractions=True) for name in backgrounds]
        scan.labels_from = f"YOLO's label files, such as {min(label_of.values())}"
        if backgrounds:
            scan.labels_from += f"; {len(backgrounds):,} without one show no object"
        scan.used.update(name_lists.used, [config.file] if config else [])
        label_files.report_orphans(scan, functools.partial(yolo_labels.is_label_file, tree))
        scan.leave_out(label_of.values(), "its image is not used")
        darknet_settings = documents.with_suffix(tree, ".data")
        scan.leave_out(darknet_settings, "Darknet's settings; the classes and the lists are found by their names")
        scan.classes = [name for listed in (names, *name_lists.used.values()) for name in listed.values()]
        return assembling.scan_of(Contents(scan, images), tree, data)


def _label_files(tree: Tree) -> Sidecars:
    def match() -> Sidecars:
        texts = documents.with_suffix(tree, ".txt")
        return sidecars.match(examples.images(tree) if texts else [], texts)

    return tree.once((__name__, "files"), match)


def _sample(tree: Tree) -> dict[str, list[str]]:
    """Returns the rows of some label files, by image. Most may be empty, so it goes on until it has enough."""

    def read() -> dict[str, list[str]]:
        label_of = _label_files(tree).of_image
        sample: dict[str, list[str]] = {}
        for image in image_stats.stable_sample(label_of, 16 * _SAMPLE_SIZE):
            with contextlib.suppress(Unreadable):
                if rows := yolo_labels.rows(tree, label_of[image]):
                    sample[image] = list(rows.values())
            if len(sample) == _SAMPLE_SIZE:
                break
        return sample

    return tree.once((__name__, "sample"), read)


def _preview(tree: Tree, data: Data) -> plain_readings.Preview:
    label_of = _label_files(tree).of_image
    name_lists = yolo_config.NameLists(tree, data)
    classes_of = {}
    has_outlines = False
    for image, lines in _sample(tree).items():
        rows = list(filter(yolo_labels.is_row, lines))
        names: dict[int, str] = {}
        with contextlib.suppress(InputError):  # the scan reports it, if the boxes are used
            names = name_lists.for_folder(folder_of(label_of[image]))
        ids = {row.split()[0]: yolo_labels.class_id(row) for row in rows}
        classes_of[image] = {word if number is None else names.get(number, word) for word, number in ids.items()}
        has_outlines |= any(len(row.split()) > 5 for row in rows) and None not in ids.values()
    return plain_readings.Preview(classes_of, has_outlines)


def _refuse_other_rows(tree: Tree, config: yolo_config.Config | None) -> None:
    rows = [row for rows in _sample(tree).values() for row in rows]
    if rows and all(yolo_labels.class_id(row) is None for row in rows):
        raise InputError(
            f"The label files in {tree.shown} have rows such as {rows[0][:60]!r}. Those are not YOLO's, which "
            "begin with a class id. For detection, convert them to a format in docs/formats.md. To classify by folder, "
            "set data.task=classification."
        )
    if (config and config.has_keypoints) or yolo_labels.are_keypoints(rows):
        raise InputError(f"{tree.shown} holds keypoints. That is data for pose estimation, which tfmill does not do.")
