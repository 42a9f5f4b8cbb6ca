"""Reads one of Pascal VOC's XML files, as its development kit defines them and labelImg, CVAT and Roboflow write."""

import contextlib
import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import outlines
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.common import annotated, documents
from tfmill.data.formats.common.annotated import AnnotatedImage, Kind, Shape
from tfmill.data.formats.common.plain_readings import Preview
from tfmill.io import files

_UNDECODABLE = "\ufffd"


def is_annotation(tree: Tree, file: str) -> bool:
    """Returns whether the file begins as VOC's do. It need not be well-formed."""
    start = documents.start_of(tree, file)
    has_root = "<annotation>" in start or "<annotation " in start
    return has_root and ("<size>" in start or "<object>" in start) and "<pt>" not in start  # MIT's LabelMe


def preview(tree: Tree, data: Data, xml_of: Mapping[str, str]) -> Preview:
    """Returns what these images' XML files hold, apart from the files that are damaged."""
    roots = {}
    for image, file in xml_of.items():
        with contextlib.suppress(Unreadable):
            roots[image] = _parse(tree, data, file)
    classes_of = {image: set(map(_name, root.findall("object"))) for image, root in roots.items()}
    return Preview(classes_of, any(root.find("object/polygon") is not None for root in roots.values()))


def read(tree: Tree, data: Data, image: AnnotatedImage) -> None:
    """Gives an image the objects in its XML file. An object's parts, such as a person's hands, are none.

    VOC counts pixels from 1, and a box includes its last pixel. Its scores neither require a `difficult` object to be
    found nor count that as an error, which is how a crowd is scored.

    Raises:
        Unreadable: If the file is damaged, or an object is incomplete.
        InputError: If a class name is not in the expected encoding.
    """
    file = image.annotation_file
    root = _parse(tree, data, file)
    with contextlib.suppress(Unreadable):
        image.size = annotated.stated_size(_number(root, "size/width"), _number(root, "size/height"))
    for number, element in enumerate(root.findall("object"), 1):
        name = _name(element)
        if _UNDECODABLE in name:
            raise InputError(f"The class {name} in {file} is not UTF-8. Give the file's encoding in data.encoding.")
        try:
            image.shapes.append(_shape(element, name))
        except Unreadable as reason:
            raise Unreadable(f"object {number} {reason}") from None


def _parse(tree: Tree, data: Data, file: str) -> Element:
    """Tools write <path> in the system's code page, whatever they declare. So only a class name has to decode."""
    content = files.read_item(tree.file(file))
    if not data.encoding:
        with contextlib.suppress(Unreadable):
            return _from_string(content)
    return _from_string(content.decode(data.encoding or "utf-8", "replace").lstrip("\ufeff \r\n"))


def _from_string(content: str | bytes) -> Element:
    from defusedxml import ElementTree

    try:
        root: Element = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"not valid XML: {error}") from error
    return root


def _name(element: Element) -> str:
    return text.normalize_name(element.findtext("name", "").strip())


def _shape(element: Element, name: str) -> Shape:
    if not name:
        raise Unreadable("has no <name>")
    left, top, right, bottom = (_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
    bounds = (max(left - 1, 0), max(top - 1, 0), right, bottom)
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    polygons = [_corners(polygon) for polygon in element.findall("polygon") if len(polygon)]
    region = outlines.Polygons(name, polygons) if polygons else None
    return Shape(Kind.OUTLINE if region else Kind.BOX, name, region, bounds, is_difficult)


def _corners(polygon: Element) -> list[float]:
    """Roboflow adds a <polygon> of <x1>, <y1>, <x2> and so on."""
    by_tag = {corner.tag: documents.as_number(corner.text or "") for corner in polygon}
    tags = [f"{axis}{number}" for number in range(1, len(polygon) // 2 + 1) for axis in "xy"]
    if lacking := [tag for tag in tags if not math.isfinite(by_tag.get(tag, math.nan))]:
        raise Unreadable(f"has no number in <{lacking[0]}>")
    return [by_tag[tag] - 1 for tag in tags]


def _number(element: Element, path: str) -> float:
    number = documents.as_number(element.findtext(path, ""))
    if not math.isfinite(number):
        raise Unreadable(f"has no number in <{path}>")
    return number
