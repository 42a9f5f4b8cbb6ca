"""labelme's JSON files, one for each image. Shapes mean what they do in labelme's own export to masks."""

import base64
import functools
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

import pydantic

from tfmill.base import InputError, counted, text
from tfmill.data.formats import outlines
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import annotated, documents, paths
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind, Shape
from tfmill.data.formats.drawn import annotation_files
from tfmill.data.formats.drawn.annotation_files import Record
from tfmill.data.formats.drawn.locating import ImageLocator
from tfmill.data.formats.drawn.source import DrawnSource
from tfmill.data.formats.file_names import base_name, folder_of, stem
from tfmill.io import files

_MARKS = (
    r'"(shapes|imageData|imagePath)"\s*:',
    r'"shapes"\s*:\s*\[',
    r'"(imagePath|imageData|shape_type)"\s*:',
)
_PROBED_FILES = 20
_IGNORE = "__ignore__"
_SPECIAL_LABELS = {_IGNORE: outlines.IGNORED, "_background_": outlines.BACKGROUND}
_LINE_WIDTH = 10  # in pixels, as labelme draws them
_POINT_RADIUS = 5
_POLYGONS = ("polygon", None)
_TURNED_RECTANGLES = ("oriented_rectangle", "rotation")  # the second is X-AnyLabeling's name


class _Shape(Record):
    label: str
    points: list[tuple[float, float]] = pydantic.Field(min_length=1)
    shape_type: str | None = None
    mask: str | None = None


class _Document(Record):
    shapes: list[_Shape]
    flags: dict[str, bool] | None = None
    image_path: str | None = pydantic.Field(None, alias="imagePath")
    image_data: str | None = pydantic.Field(None, alias="imageData")
    width: float | None = pydantic.Field(None, alias="imageWidth")
    height: float | None = pydantic.Field(None, alias="imageHeight")


class _Parsed(NamedTuple):
    image: AnnotatedImage
    flags: Sequence[str] = ()  # also those that are not set
    has_image_data: bool = False


class Labelme(DrawnSource):
    """The source for data.format=labelme. Pointing at one of the files stands for its folder."""

    LOOKS_LIKE: ClassVar = "images with labelme's files: a.jpg and a.json"
    UNLISTED_REASON: ClassVar = "it has no labelme file; one that shows nothing needs a file without shapes"

    def is_present(self, tree: Tree) -> bool:
        names = documents.with_suffix(tree, ".json")
        probed = [tree.focus] if tree.focus else names[:: len(names) // _PROBED_FILES + 1]
        return bool(names and documents.marked(tree, probed, lambda name: documents.has_marks(tree, name, *_MARKS)))

    def read(self, tree: Tree, data: Data) -> Contents:
        scan = Scan(Annotation.MASK, [], read_image, splits_from="the folders' names")
        scan.classes = _listed_classes(tree, data, scan)
        image_stems = set(map(stem, tree.images))
        parse = functools.partial(_parse, tree, data, image_stems, set(scan.classes))
        parsed = list(filter(None, files.map_concurrently(parse, documents.with_suffix(tree, ".json"), tree.root)))
        _locate(parsed, tree, data, scan)

        contents = Contents(scan)
        held = {stem(image.written.replace("\\", "/")) for image, _, _ in parsed if image.name == image.annotation_file}
        scan.leave_out((name for name in tree.images if stem(name) in held), "the copy in its labelme file is read")
        for image, _, _ in parsed:
            scan.used.add(image.annotation_file)
            image.role = tree.roles.of(folder_of(image.annotation_file)) or tree.roles.of(folder_of(image.name))
        contents.images = [image for image, _, _ in parsed if _IGNORE not in image.tags]
        scan.leave_out((image.name for image, _, _ in parsed if _IGNORE in image.tags), f"its flag {_IGNORE} is set")
        scan.classes += dict.fromkeys(flag for one in parsed for flag in one.flags)
        example = parsed[0].image.annotation_file if parsed else ""
        scan.labels_from = f"labelme's files, such as {example}"
        return contents

    def unpack(self, contents: Contents, tree: Tree, data: Data, scratch: Path) -> None:
        embedded = [image for image in contents.images if image.name == image.annotation_file]
        for number, image in enumerate(embedded):
            document = documents.read_json(tree, image.name, data)
            encoded = annotation_files.validated(_Document, document, image.name).image_data
            copy = scratch / "labelme" / str(number)
            copy.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy.write_bytes(base64.b64decode(encoded or ""))
            except ValueError:
                image.problem = "its imageData is not Base64"
            image.file = str(copy)


def _listed_classes(tree: Tree, data: Data, scan: Scan) -> list[str]:
    """Returns the classes in labels.txt, the list that labelme is started with."""
    names = [name for name in tree.names if base_name(name).lower() == "labels.txt"]
    if len(names) != 1:
        return []
    lines = documents.listed(tree, names[0], data)
    if _SPECIAL_LABELS.keys().isdisjoint(lines):
        return []
    scan.used.update(names)
    return [line for line in lines if line not in _SPECIAL_LABELS]


def _parse(tree: Tree, data: Data, image_stems: set[str], classes: set[str], name: str) -> _Parsed | None:
    """Returns None for JSON that is about something else. A damaged file gives an image with a problem."""
    content = None
    try:
        content = documents.read_json(tree, name, data)
        if not (isinstance(content, dict) and "shapes" in content):
            return None
        document = annotation_files.validated(_Document, content, name)
    except text.NotText:
        if documents.has_marks(tree, name, *_MARKS):
            raise
        return None
    except InputError as error:
        if not (content or stem(name) in image_stems or documents.has_marks(tree, name, _MARKS[0])):
            return None
        return _Parsed(AnnotatedImage(name, "", problem=str(error).replace(name, "the file", 1).rstrip(".")))

    image = AnnotatedImage(name, document.image_path or "", annotated.stated_size(document.width, document.height))
    flags = {annotated.class_name(flag): is_set for flag, is_set in (document.flags or {}).items() if flag.strip()}
    image.tags = [flag for flag, is_set in flags.items() if is_set]
    for index, shape in enumerate(document.shapes):
        try:
            parsed = _shape(shape, _label(shape.label, classes))
            is_object = parsed.label not in _SPECIAL_LABELS.values()
            image.shapes.append(parsed if is_object else parsed._replace(bounds=None))
        except ValueError as error:
            image.problem = f"shapes[{index}] {error}"
    return _Parsed(image, list(flags), bool(document.image_data))


def _label(written: str, classes: set[str]) -> str:
    """Before version 4, objects were numbered in their labels, as in person-2, and labels.txt had only person."""
    label = annotated.class_name(written)
    if not label:
        raise ValueError("has no label")
    unnumbered = re.sub(r"-\d+$", "", label)
    if label not in classes and unnumbered in classes:
        return unnumbered
    return _SPECIAL_LABELS.get(label, label)


def _shape(shape: _Shape, label: str) -> Shape:
    coordinates = [value for point in shape.points for value in point]
    bounds = annotated.bounds_of([coordinates])
    if shape.shape_type in _POLYGONS:
        return Shape(Kind.OUTLINE, label, outlines.polygon(label, coordinates), bounds)
    if shape.shape_type in _TURNED_RECTANGLES:
        return Shape(Kind.BOX, label, outlines.polygon(label, coordinates), bounds)
    if shape.shape_type == "rectangle":  # its corners come in the order of the drag
        return Shape(Kind.BOX, label, outlines.rectangle(label, *bounds), bounds)
    if shape.shape_type in ("line", "linestrip"):
        return Shape(Kind.OUTLINE, label, outlines.stroke(label, shape.points, _LINE_WIDTH), bounds)
    if shape.shape_type in ("point", "points"):
        discs = [outlines.ellipse(label, x, y, _POINT_RADIUS, _POINT_RADIUS).polygons[0] for x, y in shape.points]
        return Shape(Kind.POINT, label, outlines.Polygons(label, discs))
    if shape.shape_type == "circle":
        if len(shape.points) != 2:
            raise ValueError("is a circle, which needs two points")
        radius = math.dist(*shape.points)
        circle = outlines.ellipse(label, *shape.points[0], radius, radius)
        return Shape(Kind.OUTLINE, label, circle, annotated.bounds_of(circle.polygons))
    if shape.shape_type == "mask":
        if not shape.mask:
            raise ValueError("has the type mask, and no mask")
        left, top, right, bottom = map(round, bounds)
        return Shape(
            Kind.OUTLINE, label, outlines.Bitmap(label, shape.mask, left, top), (left, top, right + 1, bottom + 1)
        )
    raise ValueError(f"has the unknown shape_type {shape.shape_type!r}")


def _locate(parsed: Sequence[_Parsed], tree: Tree, data: Data, scan: Scan) -> None:
    """Finds each file's image. One that is read from the file's imageData gets that file's name.

    Files are often renamed or copied with their images, which leaves imagePath stale. So where it disagrees with the
    file's own name, imageData counts, or else the image beside the file.
    """
    by_path = {paths.folded(name): name for name in tree.images} | {name: name for name in tree.images}
    by_stem = defaultdict(list)
    for name in tree.images:
        by_stem[folder_of(name), stem(text.normalize_name(name))].append(name)
    by_folder = defaultdict(list)
    renamed = []
    for image, _, has_image_data in parsed:
        folder = folder_of(image.annotation_file)
        path = posixpath.normpath(posixpath.join(folder, image.written.replace("\\", "/")))
        stated = by_path.get(path) or by_path.get(paths.folded(path), "")
        own_stem = stem(text.normalize_name(image.annotation_file))
        beside = by_stem.get((folder, own_stem), [])
        if stated and stem(text.normalize_name(stated)) == own_stem:
            image.name = stated
        elif has_image_data:
            image.name = image.annotation_file
            scan.used.update(beside)
        elif len(beside) == 1:
            image.name = beside[0]
            renamed += [image] if image.written and stem(paths.folded(path)) != own_stem else []
        else:
            image.name = stated
        image.written = image.written or base_name(image.annotation_file).rpartition(".")[0]
        by_folder[folder].append(image)
    if renamed:
        finding = f"{counted(len(renamed), 'files have')} another imagePath than the image of the same name"
        example = f"{renamed[0].annotation_file} says {renamed[0].written}, and is read with {renamed[0].name}"
        scan.notes.append(text.normalize_name(f"{finding}: {example}."))

    # A folder of files that was moved away from its images.
    locator = ImageLocator(tree, data, [images[0].annotation_file for images in by_folder.values()])
    scan.heeded = locator.heeded
    for folder, images in by_folder.items():
        if not any(image.name for image in images):
            written = [image.written for image in images]
            found = locator.locate(written, images[0].annotation_file, tree.roles.of(folder))
            for image, name in zip(images, found, strict=True):
                image.name = name
