"""The classes of data in Pascal VOC's layout: those that a labelling tool states, or VOC's own twenty."""

import contextlib
from collections.abc import Mapping

import numpy as np

from tfmill.base import Unreadable
from tfmill.data.formats import mask_names
from tfmill.data.formats.base import Data, Scan, Tree
from tfmill.data.formats.benchmarks import voc_xml
from tfmill.data.formats.file_names import base_name
from tfmill.data.formats.heuristics import image_stats
from tfmill.modalities.image import mask_codec

_STATING_FILES = ("labelmap.txt", "class_names.txt")  # CVAT's and labelme's
_OWN_CLASSES = """
    background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike person
    pottedplant sheep sofa train tvmonitor""".split()
_VOID = 255


def stating_files(tree: Tree) -> list[str]:
    """Returns the files that name the classes."""
    return [name for name in tree.names if base_name(name).lower() in _STATING_FILES]


def stated_order(tree: Tree, data: Data, scan: Scan) -> list[str]:
    """Returns the classes that those files list."""
    lists = {file: names for file in stating_files(tree) if (names := mask_names.read(tree, file, data))}
    scan.used.update(lists)
    return [name for names in lists.values() for name in names.by_id.values()]


def own(tree: Tree, data: Data, mask_of: Mapping[str, str], xml_of: Mapping[str, str]) -> dict[int, str]:
    """Returns VOC's own classes by id and by colour, if the masks then show objects that their XML files name.

    Other data borrows VOC's folders, its palette and even the headers of its XML files, so those prove nothing.
    """
    by_id = dict(enumerate(_OWN_CLASSES)) | {_VOID: ""}
    names = {key: name for class_id, name in by_id.items() for key in (class_id, _colour(class_id))}
    sample = {image: xml_of[image] for image in image_stats.stable_sample(mask_of.keys() & xml_of.keys())}
    agreements = []
    for image, in_xml in voc_xml.preview(tree, data, sample).classes_of.items():
        with contextlib.suppress(Unreadable):
            in_mask = set(map(names.get, _keys(tree.file(mask_of[image])))) - {"background", ""}
            if in_mask:
                agreements.append(in_mask <= in_xml)
    return names if 4 * sum(agreements) > 3 * len(agreements) else {}  # a few objects have a mask and no box


def _colour(class_id: int) -> int:
    """Returns the code of an id's colour. VOC's palette deals the id's bits to red, green and blue, from the top."""
    channels = [0, 0, 0]
    for bit in range(8):
        channels[bit % 3] |= (class_id >> bit & 1) << (7 - bit // 3)
    return mask_codec.code_of(*channels)


def _keys(mask_file: str) -> set[int]:
    """Returns the indices that a mask with a palette uses, or else its codes."""
    mask = mask_codec.read(mask_file)
    codes = np.unique(mask.codes).tolist()
    return {mask.palette.index(code) if code in mask.palette else code for code in codes}
