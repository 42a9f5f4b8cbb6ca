"""Reads one of Pascal VOC's XML files, as its development kit defines them and labelImg, CVAT and Roboflow write."""

import contextlib
import math
from collections.abc import Mapping
from xml.etree.ElementTree import Element

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats.base import Data, Tree
from tfmill.data.formats.benchmarks.shapes import Shape
from tfmill.data.formats.boxes import Box
from tfmill.data.formats.common import documents
from tfmill.data.formats.common.plain_readings import Preview
from tfmill.io import files
from tfmill.modalities.image import image_codec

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


def read(tree: Tree, data: Data, image: str, file: str) -> list[Shape]:
    """Returns the objects in an image's XML file. An object's parts, such as a person's hands, are none.

    VOC counts pixels from 1, and a box includes its last pixel. Its scores neither require a `difficult` object to be
    found nor count that as an error, which is how a crowd is scored.

    Raises:
        Unreadable: If the file is damaged, or an object is incomplete.
        InputError: If a class name is not in the expected encoding.
    """
    root = _parse(tree, data, file)
    objects = root.findall("object")
    if not objects:
        return []
    width, height = _size(root, tree.file(image))
    shapes = []
    for number, element in enumerate(objects, 1):
        name = _name(element)
        if _UNDECODABLE in name:
            raise InputError(f"The class {name} in {file} is not UTF-8. Give the file's encoding in data.encoding.")
        try:
            shapes.append(_shape(element, name, width, height))
        except Unreadable as reason:
            raise Unreadable(f"object {number} {reason}") from None
    return shapes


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


def _size(root: Element, image_file: str) -> tuple[float, float]:
    """labelImg writes a size of 0 for an image that it could not decode."""
    try:
        width = _number(root, "size/width")
        height = _number(root, "size/height")
    except Unreadable:
        width = height = 0
    if width > 0 and height > 0:
        return width, height
    with image_codec.opened(files.read_item(image_file)) as image:
        return image.size


def _shape(element: Element, name: str, width: float, height: float) -> Shape:
    if not name:
        raise Unreadable("has no <name>")
    box = Box(
        label=name,
        left=max(_number(element, "bndbox/xmin") - 1, 0) / width,
        top=max(_number(element, "bndbox/ymin") - 1, 0) / height,
        right=_number(element, "bndbox/xmax") / width,
        bottom=_number(element, "bndbox/ymax") / height,
        is_crowd=element.findtext("difficult", "").strip().lower() in ("1", "true"),
    )
    return Shape(box, [_corners(polygon, width, height) for polygon in element.findall("polygon") if len(polygon)])


def _corners(polygon: Element, width: float, height: float) -> list[float]:
    """Roboflow adds a <polygon> of <x1>, <y1>, <x2> and so on."""
    corners = []
    for number in range(1, len(polygon) // 2 + 1):
        corners += [(_number(polygon, f"x{number}") - 1) / width, (_number(polygon, f"y{number}") - 1) / height]
    return corners


def _number(element: Element, path: str) -> float:
    number = documents.as_number(element.findtext(path, ""))
    if not math.isfinite(number):
        raise Unreadable(f"has no number in <{path}>")
    return number
