"""COCO's JSON files: which of them are read, and which images and split each stands for."""

from collections.abc import Sequence
from typing import ClassVar

from tfmill.base import InputError, counted, short_list
from tfmill.data.formats import orientation, outlines
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import annotated
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind
from tfmill.data.formats.drawn import annotation_files, coco_file
from tfmill.data.formats.drawn.coco_file import CocoFile
from tfmill.data.formats.drawn.locating import ImageLocator
from tfmill.data.formats.drawn.source import DrawnSource
from tfmill.data.formats.file_names import folder_of, stem
from tfmill.store.plan import LeftOut

_MARKS = (
    r'"(images|annotations|categories|licenses)"\s*:\s*\[',
    r'"images"\s*:\s*\[',
    r'"annotations"\s*:\s*\[',
    r'"file_name"\s*:',
    r'"categories"\s*:\s*\[|"image_id"\s*:',
)
# COCO names its files KIND_SPLIT.json. Of those that are there, the first kind is read.
_KINDS = ("instances", "stuff", "person_keypoints", "labels", "panoptic", "captions")
_TABLE_TITLES = {"input": "file", "label": "label"}  # stored recipes have these, from when COCO was read as a table


class Coco(DrawnSource):
    """The source for data.format=coco."""

    LOOKS_LIKE: ClassVar = "images with COCO files: annotations/instances_train.json, or train/_annotations.coco.json"
    UNLISTED_REASON: ClassVar = "no COCO file that is read lists it"
    YIELDS_TO_FOLDERS: ClassVar = False

    def is_present(self, tree: Tree) -> bool:
        return bool(_coco_files(tree))

    def read(self, tree: Tree, data: Data) -> Contents:
        scan = Scan(Annotation.BOXES, [], read_image, splits_from="the names of the COCO files, or of the folders")
        names = _of_one_kind(_coco_files(tree), data, scan)
        locator = ImageLocator(tree, data, names)
        parsed = {name: coco_file.read(tree, name, data) for name in names}
        for name, file in parsed.items():
            _locate(file.images, locator, name, tree.roles.of(name))
        for name in names:
            if tree.roles.of(name) and not _names(parsed[name]):
                _locate_as_in_copy(name, parsed, tree)
                _locate_in_other_split(name, parsed, locator, tree)
        chosen = _without_overlap(_annotating(parsed, tree, scan), tree, scan)

        contents = Contents(scan)
        for name, file in chosen.items():
            for image in file.images:
                image.role = tree.roles.of(name) or image.role or tree.roles.of(folder_of(image.name))
                if file.is_from_label_studio and image.name:
                    _turn_stated_size(image, tree)
            contents.images += file.images
            scan.classes += file.classes
            if file.orphans:
                reason = f"{counted(file.orphans, 'annotations have')} an image_id that is not in images"
                scan.parts_left_out.append(LeftOut(path=name, files=0, reason=reason))
        if Kind.OUTLINE in contents.kinds():
            _keep_rectangular_outlines(contents.images)
        scan.used.update(chosen)
        scan.heeded = [*locator.heeded, *(key for key, title in _TABLE_TITLES.items() if getattr(data, key) == title)]
        scan.labels_from = short_list(list(chosen), 3)
        return contents


def _coco_files(tree: Tree) -> list[str]:
    return annotation_files.of_format(tree, ".json", *_MARKS)


def _of_one_kind(names: Sequence[str], data: Data, scan: Scan) -> list[str]:
    """Leaves out, unparsed, the files that describe the same images in other ways."""
    kind_of = {name: next((kind for kind in _KINDS if stem(name).startswith(f"{kind}_")), "") for name in names}
    order = ("labels", *_KINDS) if wanted(data) in (Annotation.CLASS, Annotation.TAGS) else _KINDS
    best = next((kind for kind in order if kind in kind_of.values()), "")
    for name, kind in kind_of.items():
        if kind not in ("", best):
            scan.leave_out([name], f"it holds COCO's {kind}, and the {best} are read")
    return [name for name in names if kind_of[name] in ("", best)]


def _locate(images: Sequence[AnnotatedImage], locator: ImageLocator, annotation_file: str, role: str) -> None:
    found = locator.locate([image.written for image in images], annotation_file, role)
    for image, name in zip(images, found, strict=True):
        image.name = name


def _locate_as_in_copy(name: str, parsed: dict[str, CocoFile], tree: Tree) -> None:
    """annotations/train.json may be a copy of the file in train/. If they differ, the scan refuses both."""
    files = (file for other, file in parsed.items() if tree.roles.of(other) == tree.roles.of(name))
    found = {image.written: image.name for file in files for image in file.images if image.name}
    for image in parsed[name].images:
        image.name = found.get(image.written, "")


def _locate_in_other_split(name: str, parsed: dict[str, CocoFile], locator: ImageLocator, tree: Tree) -> None:
    """val.json may divide the folder train/ with train.json. Then they name different images, and all are there."""
    images = parsed[name].images
    if any(image.name for image in images):
        return
    taken = {image for other, file in parsed.items() if tree.roles.of(other) for image in _names(file)}
    taken_folders = set(map(folder_of, taken))
    found = locator.locate([image.written for image in images], name, "") if taken else [""]
    if all(found) and taken.isdisjoint(found) and taken_folders.issuperset(map(folder_of, found)):
        _locate(images, locator, name, "")


def _annotating(parsed: dict[str, CocoFile], tree: Tree, scan: Scan) -> dict[str, CocoFile]:
    """Returns the files that annotate images which are there, and leaves out the others."""
    reasons = {}
    for name, file in parsed.items():
        if file.unsupported:
            reasons[name] = f"it holds {file.unsupported}, which tfmill has no task for"
        elif all(image.is_blank and not image.problem for image in file.images):
            reasons[name] = "it annotates none of its images"
            scan.leave_out(_names(file), f"{name} lists it, and has no annotations")
        elif not _names(file):
            reasons[name] = f"none of its images is here, such as {file.images[0].written}"
            if tree.roles.of(name):  # without them, other examples would be trained on or scored
                advice = "Add them, or point at the one COCO file to read."
                raise InputError(f"{name} in {tree.shown} gives a split, but {reasons[name]}. {advice}")
    for name, reason in reasons.items():
        if len(reasons) == len(parsed):
            raise InputError(f"{name} in {tree.shown} is a COCO file, but {reason}.")
        scan.leave_out([name], reason)
    return {name: file for name, file in parsed.items() if name not in reasons}


def _without_overlap(parsed: dict[str, CocoFile], tree: Tree, scan: Scan) -> dict[str, CocoFile]:
    """Where a file of all images lies beside one for each split, the splits count."""
    roles = {name: tree.roles.of(name) for name in parsed}
    in_splits = {image for name, file in parsed.items() if roles[name] for image in _names(file)}
    if "train" not in roles.values():
        return parsed
    wider = [name for name, file in parsed.items() if not roles[name] and in_splits & _names(file)]
    scan.leave_out(wider, "the other COCO files give the splits; point at this one to read it")
    return {name: file for name, file in parsed.items() if name not in wider}


def _names(file: CocoFile) -> set[str]:
    return {image.name for image in file.images if image.name}


def _keep_rectangular_outlines(images: Sequence[AnnotatedImage]) -> None:
    """Among real outlines, a polygon that is a rectangle is one too."""
    for image in images:
        image.shapes = [shape._replace(kind=Kind.OUTLINE) if shape.region else shape for shape in image.shapes]


def _turn_stated_size(image: AnnotatedImage, tree: Tree) -> None:
    """Label Studio shows photos upright, but its export states their stored size, and scales polygons by that."""
    header = orientation.read_header(tree.file(image.name))
    if not image.size or image.size != header.stored_size or image.size == header.upright_size:
        return
    width, height = image.size
    image.size = header.upright_size
    factors = (height / width, width / height)
    for index, shape in enumerate(image.shapes):
        if isinstance(shape.region, outlines.Polygons):
            polygons = [[value * factors[at % 2] for at, value in enumerate(one)] for one in shape.region.polygons]
            region = shape.region._replace(polygons=polygons)
            image.shapes[index] = shape._replace(region=region, bounds=annotated.bounds_of(polygons))
