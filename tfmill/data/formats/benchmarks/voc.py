"""Pascal VOC: JPEGImages, with boxes in Annotations, masks in SegmentationClass, and the splits in ImageSets."""

import functools
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfmill.data.formats import mask_legend
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.benchmarks import sidecars, voc_classes, voc_lists, voc_xml
from tfmill.data.formats.benchmarks.sidecars import Sidecars
from tfmill.data.formats.common import assembling, documents, examples, plain_readings
from tfmill.data.formats.common.annotated import Contents
from tfmill.data.formats.common.examples import Example
from tfmill.data.formats.file_names import folder_of, folders_of
from tfmill.data.formats.heuristics import image_stats

_PHOTOS = "JPEGImages"
_MASK_FOLDERS = ("SegmentationClass", "SegmentationClassPNG", "SegmentationClassAug")  # VOC's, labelme's and SBD's
_SAMPLE_SIZE = 64  # XML files


class _Layout(NamedTuple):
    """The parts of a tree that belong to this format. Any of them may be empty."""

    photos: list[str]
    xml: Sidecars
    preview: plain_readings.Preview
    mask_folder: str
    masks: Sidecars
    image_sets: voc_lists.ImageSets

    @property
    def has_boxes(self) -> bool:
        """CVAT writes XML files without objects beside its masks."""
        return any(self.preview.classes_of.values())


class PascalVoc:
    """The source for data.format=voc. It also reads XML files that lie beside their images, as labelImg writes them."""

    LOOKS_LIKE: ClassVar = "Pascal VOC: JPEGImages/a.jpg with Annotations/a.xml or SegmentationClass/a.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        has_marks = documents.with_suffix(tree, ".xml") or any(_PHOTOS in name for name in tree.names)
        if not has_marks or not (data.format or _may_be_meant(tree, data)):
            return False
        layout = _layout(tree, data)
        has_masks = bool(layout.masks.of_image)
        has_xml = bool(layout.xml.of_image)
        if data.format:
            return has_masks or has_xml or layout.image_sets.has_class_lists
        if has_masks and (has_xml or wanted(data) in (None, Annotation.MASK)):
            return has_xml or layout.image_sets.are_there or bool(voc_classes.stating_files(tree))
        if plain_readings.is_asked_for(data):
            return False
        if layout.image_sets.are_there and wanted(data) != Annotation.MASK:
            return has_xml or layout.image_sets.has_class_lists
        return has_xml and not plain_readings.fits(tree, data, layout.xml.of_image, layout.preview)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        layout = _layout(tree, data)
        scan = Scan(Annotation.BOXES, [], read_image, heeded=("input", "label", "encoding"))
        if _reads_masks(layout, tree, data):
            _read_masks(layout, tree, data, scan)
        elif _reads_class_lists(layout, data):
            _read_class_lists(layout, tree, scan)
        else:
            _read_xml(layout, tree, data, scan)
        scan.leave_out(layout.photos, "it has no annotation for this task")
        other_files = [*examples.images(tree), *layout.xml.of_image.values(), *voc_classes.stating_files(tree)]
        scan.leave_out(other_files, "another kind of annotation than this task's")
        return scan


def _may_be_meant(tree: Tree, data: Data) -> bool:
    """The recipe may name VOC's own folders, and the user may point at one of its files."""
    names_others = data.label_from or data.input not in (None, _PHOTOS) or data.label not in (None, *_MASK_FOLDERS)
    is_own_file = tree.focus.lower().endswith(".xml") or tree.focus in voc_classes.stating_files(tree)
    return not names_others and (not tree.focus or is_own_file)


def _layout(tree: Tree, data: Data) -> _Layout:
    return tree.once((__name__, data.label, data.encoding), lambda: _find_layout(tree, data))


def _find_layout(tree: Tree, data: Data) -> _Layout:
    images = examples.images(tree)
    photos = _in_folder(images, _PHOTOS)
    if not photos:
        photos = [image for image in images if "/Segmentation" not in f"/{folder_of(image)}"]

    mask_folders = [data.label] if data.label else _MASK_FOLDERS
    mask_folder = next((folder for folder in mask_folders if _in_folder(images, folder)), "")
    masks = sidecars.match(photos, _in_folder(images, mask_folder))

    xml = sidecars.match(photos, documents.with_suffix(tree, ".xml"))
    sample = {image: xml.of_image[image] for image in image_stats.stable_sample(xml.of_image, _SAMPLE_SIZE)}
    if not any(voc_xml.is_annotation(tree, file) for file in sample.values()):
        xml = sidecars.match([], [])
        sample = {}
    preview = voc_xml.preview(tree, data, sample)
    return _Layout(photos, xml, preview, mask_folder, masks, voc_lists.ImageSets(tree, data, photos))


def _in_folder(names: list[str], folder: str) -> list[str]:
    return [name for name in names if folder in name and folder in folders_of(name)]


def _reads_masks(layout: _Layout, tree: Tree, data: Data) -> bool:
    if not layout.masks.of_image:
        return False
    if wanted(data):
        return wanted(data) == Annotation.MASK or not (layout.has_boxes or layout.image_sets.has_class_lists)
    if layout.has_boxes and not data.label:
        raise assembling.question(
            f"{tree.shown} has masks for {len(layout.masks.of_image):,} images in {layout.mask_folder}/, "
            f"and XML files of boxes for {len(layout.xml.of_image):,}."
        )
    return True


def _reads_class_lists(layout: _Layout, data: Data) -> bool:
    are_needed = wanted(data) == Annotation.TAGS or not layout.has_boxes
    return are_needed and layout.image_sets.has_class_lists


def _read_masks(layout: _Layout, tree: Tree, data: Data, scan: Scan) -> None:
    mask_of = layout.masks.of_image
    layout.masks.report_ambiguous(scan)
    roles = layout.image_sets.roles(voc_lists.SEGMENTATION, mask_of, scan)
    examples.add_items([Example(image, role, mask=mask_of[image]) for image, role in roles.items()], tree, scan)
    scan.leave_out(mask_of.values(), "its image is in none of the lists of splits")
    layout.masks.report_orphans(scan)
    scan.annotation = Annotation.MASK
    scan.labels_from = f"the masks in {layout.mask_folder}/"
    names = {} if voc_classes.stating_files(tree) else voc_classes.own(tree, data, mask_of, layout.xml.of_image)
    mask_legend.for_mask_files(scan, read_image, names, data, tree)


def _read_class_lists(layout: _Layout, tree: Tree, scan: Scan) -> None:
    labels = layout.image_sets.tags(scan)
    roles = layout.image_sets.roles(voc_lists.MAIN, labels, scan)
    examples.add_items([Example(image, role, labels[image]) for image, role in roles.items()], tree, scan)
    scan.annotation = Annotation.TAGS
    scan.labels_from = "the list of each class in ImageSets/Main/"


def _read_xml(layout: _Layout, tree: Tree, data: Data, scan: Scan) -> None:
    if not layout.image_sets.are_there:
        plain_readings.ask_if_outlines_repeat_folders(tree, data, layout.preview)
    xml_of = layout.xml.of_image
    layout.xml.report_ambiguous(scan)
    roles = layout.image_sets.roles(voc_lists.MAIN, xml_of, scan)
    images = layout.xml.read(roles, functools.partial(voc_xml.read, tree, data), tree)
    scan.used.update(image.annotation_file for image in images)
    scan.leave_out(xml_of.values(), "its image is in none of the lists of splits")
    layout.xml.report_orphans(scan, functools.partial(voc_xml.is_annotation, tree))
    scan.labels_from = f"the XML files, such as {min(xml_of.values())}"
    scan.classes = voc_classes.stated_order(tree, data, scan)
    assembling.scan_of(Contents(scan, images), tree, data)
