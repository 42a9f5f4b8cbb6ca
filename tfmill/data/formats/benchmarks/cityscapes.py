"""Cityscapes: leftImg8bit/SPLIT/CITY/NAME_leftImg8bit.png, with gtFine/SPLIT/CITY/NAME_gtFine_labelIds.png."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfmill.base import InputError, Unreadable, short_list
from tfmill.data.formats import mask_legend
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import documents, examples, paths
from tfmill.data.formats.common.examples import Example
from tfmill.data.formats.file_names import base_name, folders_of
from tfmill.modalities.image import mask_codec

# The classes that the benchmark evaluates, by their ids, as labels.py of cityscapesScripts has them. A class's place
# here is its training id.
_EVALUATED = {
    7: "road",
    8: "sidewalk",
    11: "building",
    12: "wall",
    13: "fence",
    17: "pole",
    19: "traffic light",
    20: "traffic sign",
    21: "vegetation",
    22: "terrain",
    23: "sky",
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_NAMES_BY_ENCODING = {
    "labelIds": {label_id: _EVALUATED.get(label_id, "") for label_id in (*range(34), 255)},
    "labelTrainIds": dict(enumerate(_EVALUATED.values())) | {19: "", 255: ""},  # some scripts write 19
}
_OWN_CLASSES = "label_colors.txt"  # CVAT writes it, for data that only borrows the layout
_COLOUR = re.compile(r"^\d+\s+\d+\s+\d+\s+")
_IMAGE = re.compile(r"(.+)_leftImg8bit\.\w+")
_MASK = re.compile(r"(.+)_(gtFine|gtCoarse)_(labelIds|labelTrainIds)\.(?i:png)")
_CITY = re.compile(r"(.+)_\d{6}_\d{6}_leftImg8bit\.\w+")
_WITHHELD_SAMPLE = 8  # test masks


class _Frame(NamedTuple):
    """What an image and its masks have in common."""

    role: str
    name: str


class _Mask(NamedTuple):
    name: str
    frame: _Frame
    quality: str
    encoding: str


class Cityscapes:
    """The source for data.format=cityscapes. data.label may name gtCoarse or labelTrainIds, to read only those."""

    LOOKS_LIKE: ClassVar = "Cityscapes: NAME_leftImg8bit.png with NAME_gtFine_labelIds.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        is_meant = data.format or (wanted(data) in (None, Annotation.MASK) and not data.label_from)
        if not is_meant or tree.focus:
            return False
        frames = {mask.frame for mask in _masks(tree, data)}
        return bool(frames) and not frames.isdisjoint(_images(tree, data))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        scan = Scan(Annotation.MASK, [], read_image, splits_from="the folders' names")
        scan.heeded = ("input", "label", "encoding")
        all_masks = _masks(tree, data)
        encoding = min(mask.encoding for mask in all_masks)  # labelIds, as users may define training ids of their own
        masks = _best_masks([mask for mask in all_masks if mask.encoding == encoding])
        names = _own_names(tree, data, scan) or _NAMES_BY_ENCODING[encoding]
        images = _images(tree, data)
        if _is_withheld([mask for mask in masks.values() if mask.frame.role == "test"], names, tree):
            masks = {frame: mask for frame, mask in masks.items() if frame.role != "test"}
            test_files = [name for name in tree.names if _role(name) == "test"]
            scan.leave_out(test_files, "the test split, whose labels are withheld")
        if masks.keys().isdisjoint(images):
            raise InputError(f"{tree.shown} holds only Cityscapes' test split, whose labels are withheld.")

        pairs = []
        for frame, mask in masks.items():
            candidates = images.get(frame, [])
            if len(candidates) == 1:
                pairs.append(Example(candidates[0], frame.role, mask=mask.name))
            elif candidates:
                examples.skip(mask.name, f"it could belong to {short_list(candidates)}; set data.input", scan)
            elif mask.quality == "gtFine":  # the images of train_extra are a separate download
                examples.skip(mask.name, "it has no image of its name", scan)
        examples.add_items(_with_cities(pairs, data), tree, scan)
        scan.leave_out([name for found in images.values() for name in found], "it has no mask")
        scan.leave_out([mask.name for mask in masks.values()], "it has no image")
        annotations = [name for name in tree.names if "_gtFine_" in name or "_gtCoarse_" in name]
        scan.leave_out(annotations, f"another form of the annotation; the {encoding} masks are read")
        scan.labels_from = f"the {encoding} masks"
        mask_legend.for_mask_files(scan, read_image, names, data, tree)
        if names is _NAMES_BY_ENCODING["labelTrainIds"] and not set(names.values()).issuperset(scan.classes):
            scan.notes.append("The masks have other training ids than the benchmark's, so the classes are not named.")
            scan.aliases = {}
            mask_legend.for_mask_files(scan, read_image, data=data, tree=tree)
        return scan


def _role(name: str) -> str:
    """The innermost split counts. An archive's folder may be called leftImg8bit_trainvaltest."""
    return paths.stated_role([folder.removesuffix("_extra") for folder in folders_of(name)])


def _images(tree: Tree, data: Data) -> dict[_Frame, list[str]]:
    by_frame = defaultdict(list)
    for name in examples.images(tree):
        match = _IMAGE.fullmatch(base_name(name))
        if match and (data.input or "") in name:
            by_frame[_Frame(_role(name), match[1])].append(name)
    return by_frame


def _masks(tree: Tree, data: Data) -> list[_Mask]:
    masks = []
    for name in [name for name in tree.names if "_label" in name]:
        match = _MASK.fullmatch(base_name(name))
        if match and (data.label or "") in name:
            masks.append(_Mask(name, _Frame(_role(name), match[1]), match[2], match[3]))
    return masks


def _best_masks(masks: list[_Mask]) -> dict[_Frame, _Mask]:
    """Where there are fine masks, a coarse one is used only for a training image that has no other."""
    fine = {mask.frame: mask for mask in masks if mask.quality == "gtFine"}
    usable = {mask.frame: mask for mask in masks if not fine or mask.frame.role == "train"}
    return usable | fine


def _own_names(tree: Tree, data: Data, scan: Scan) -> dict[int, str]:
    """Each line is `R G B NAME`, in the order of the ids. If no class is black, 0 is an unlisted background."""
    file = next((name for name in tree.names if base_name(name) == _OWN_CLASSES), None)
    if file is None:
        return {}
    scan.used.add(file)
    lines = documents.listed(tree, file, data)
    names = [_COLOUR.sub("", line) for line in lines]
    if "background" not in names and not any(line.startswith("0 0 0 ") for line in lines):
        names.insert(0, "background")
    return dict(enumerate(names))


def _is_withheld(test_masks: list[_Mask], names: Mapping[int, str], tree: Tree) -> bool:
    """The public test masks mark only the car's bonnet and the image's border, which are ignored classes."""
    ignored = [code for code, name in names.items() if not name]
    for mask in test_masks[:_WITHHELD_SAMPLE]:
        with contextlib.suppress(Unreadable):
            if not np.isin(mask_codec.read(tree.file(mask.name)).codes, ignored).all():
                return False
    return True


def _with_cities(pairs: list[Example], data: Data) -> list[Example]:
    """Gives each example its city, as a column and as its group. Splits that share a city are taken as they are."""
    matches = [_CITY.fullmatch(base_name(pair.image)) for pair in pairs]
    cities = [match[1] for match in matches if match]
    if len(cities) < len(pairs) or len(set(cities)) < 2:
        return pairs
    roles_and_cities = {(pair.role, city) for pair, city in zip(pairs, cities, strict=True)}
    are_groups = not data.group_by and len(roles_and_cities) == len(set(cities))
    return [
        pair._replace(group=city if are_groups else "", columns=(("city", city),))
        for pair, city in zip(pairs, cities, strict=True)
    ]
