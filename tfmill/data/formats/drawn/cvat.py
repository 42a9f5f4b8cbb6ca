"""The XML of "CVAT for images 1.1", as the page on that format in CVAT's manual describes it."""

import io
import math
import re
from collections import defaultdict
from typing import ClassVar
from xml.etree.ElementTree import Element, ParseError

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import outlines, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import annotated, documents
from tfmill.data.formats.common.annotated import AnnotatedImage, Contents, Kind, Shape
from tfmill.data.formats.drawn import annotation_files
from tfmill.data.formats.drawn.locating import ImageLocator
from tfmill.data.formats.drawn.source import DrawnSource
from tfmill.data.formats.file_names import folder_of

_MARK = r"(?s)<annotations>\s*(<!--.*?-->\s*)?<(version>\s*1\.|meta>|image\s|track\s)"
_KINDS_WITHOUT_AREA = {"polyline": Kind.LINE, "points": Kind.POINT, "skeleton": Kind.POINT}


class Cvat(DrawnSource):
    """The source for data.format=cvat."""

    LOOKS_LIKE: ClassVar = 'an export as "CVAT for images": annotations.xml and images/'
    UNLISTED_REASON: ClassVar = "no CVAT file lists it"

    def is_present(self, tree: Tree) -> bool:
        return bool(_cvat_files(tree))

    def read(self, tree: Tree, data: Data) -> Contents:
        names = _cvat_files(tree)
        locator = ImageLocator(tree, data, names)
        scan = Scan(Annotation.BOXES, [], read_image, used=set(names), heeded=locator.heeded)
        scan.labels_from = short_list(names, 3)
        scan.splits_from = "CVAT's subsets, or the names of the files and folders"
        contents = Contents(scan)
        for name in names:
            classes, by_subset = _parse(tree, name, data)
            scan.classes += classes
            for subset, images in by_subset.items():
                role = splits.role(subset) or tree.roles.of(name)
                found = locator.locate([image.written for image in images], name, role, subset)
                for image, image_name in zip(images, found, strict=True):
                    image.name = image_name
                    image.role = role or tree.roles.of(folder_of(image_name))
                    image.columns = (("subset", subset),) if subset and not splits.role(subset) else ()
                if any(not image.is_blank or image.problem for image in images):
                    contents.images += images
                else:
                    scan.leave_out(found, f"nothing is annotated in {f'the subset {subset}' if subset else name}")
        if contents.images and not any(image.name for image in contents.images):
            problem = f"None of the images of {names[0]} is in {tree.shown}, such as {contents.images[0].written}."
            raise InputError(f'{problem} Add them, or export with "Save images".')
        return contents


def _cvat_files(tree: Tree) -> list[str]:
    return annotation_files.of_format(tree, ".xml", _MARK)


def _parse(tree: Tree, name: str, data: Data) -> tuple[list[str], dict[str, list[AnnotatedImage]]]:
    """Returns the labels in their order, and the images by subset."""
    from defusedxml import DefusedXmlException, ElementTree

    content = text.read_text(tree.path(name), data.encoding).lstrip()
    classes = []
    default_subset = ""
    by_subset = defaultdict(list)
    try:
        for _, element in ElementTree.iterparse(io.StringIO(content)):
            if element.tag == "track":
                problem = f'{name} has tracks through a video ("CVAT for video"), which tfmill does not read.'
                raise InputError(f'{problem} Export the task as "CVAT for images".')
            if element.tag == "meta":
                classes = [annotated.class_name(label.findtext("name", "")) for label in element.iter("label")]
                default_subset = element.findtext("task/subset") or element.findtext("job/subset") or ""
            elif element.tag == "image":
                subset = element.get("subset", default_subset).strip()
                by_subset["" if subset == "default" else subset].append(_image(element, name))
                element.clear()
    except (ParseError, DefusedXmlException) as error:
        raise InputError(f"{name} is not valid XML: {error}.") from error
    return classes, by_subset


def _image(element: Element, annotation_file: str) -> AnnotatedImage:
    image = AnnotatedImage(annotation_file, element.get("name") or f"the image with the id {element.get('id')}")
    current = element
    try:
        if element.get("width") and element.get("height"):
            image.size = annotated.stated_size(*_numbers(element, "width", "height"))
        layers = []
        for current in element:
            label = annotated.class_name(current.get("label", ""))
            if not label and current.tag not in _KINDS_WITHOUT_AREA:
                raise ValueError("it has no label")
            if current.tag == "tag":
                image.tags.append(label)
            else:
                layers.append((_number(current, "z_order", "0"), _shape(current, label)))
        image.shapes = [shape for _, shape in sorted(layers, key=lambda layer: layer[0])]
    except ValueError as error:
        image.problem = f"its <{current.tag}> is damaged: {error}"
    return image


def _shape(element: Element, label: str) -> Shape:
    degrees = _number(element, "rotation", "0")
    if element.tag == "box":
        left, top, right, bottom = _numbers(element, "xtl", "ytl", "xbr", "ybr")
        region = outlines.rectangle(label, left, top, right, bottom, degrees)
        bounds = annotated.bounds_of(region.polygons) if degrees else (left, top, right, bottom)
        return Shape(Kind.BOX, label, region, bounds)
    if element.tag == "mask":
        left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
        counts = [int(count) for count in _list(element, "rle")]
        runs = outlines.RunLengths(label, counts, width, height, left, top, by_rows=True)
        return Shape(Kind.OUTLINE, label, runs, (left, top, left + width, top + height))
    if element.tag == "ellipse":
        x, y, x_radius, y_radius = _numbers(element, "cx", "cy", "rx", "ry")
        region = outlines.ellipse(label, x, y, x_radius, y_radius, degrees)
    elif element.tag == "polygon":
        coordinates = _list(element, "points")
        if len(coordinates) % 2:
            raise ValueError("points is not a list of pairs")
        region = outlines.polygon(label, coordinates)
    else:
        return Shape(_KINDS_WITHOUT_AREA.get(element.tag, Kind.OTHER), label)
    return Shape(Kind.OUTLINE, label, region, annotated.bounds_of(region.polygons))


def _numbers(element: Element, *keys: str) -> list[float]:
    return [_number(element, key) for key in keys]


def _number(element: Element, key: str, default: str = "") -> float:
    return _finite(element.get(key, default), key)


def _list(element: Element, key: str) -> list[float]:
    return [_finite(part, key) for part in re.split("[,;]", element.get(key, "").strip("; "))]


def _finite(written: str, key: str) -> float:
    value = documents.as_number(written)
    if not math.isfinite(value):
        raise ValueError(f"{key} has {written[:20]!r} in place of a number")
    return value
