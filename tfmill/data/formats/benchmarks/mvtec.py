"""MVTec AD's layout: only good images to train on, and test images in a folder for each kind of defect."""

import re
from collections import defaultdict
from pathlib import Path
from typing import ClassVar, NamedTuple

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import mask_legend, mask_orientation, splits
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import Data, Scan, Tree, read_image
from tfmill.data.formats.common import examples
from tfmill.data.formats.common.examples import Example
from tfmill.data.formats.defect_labels import GOOD, is_good_name
from tfmill.data.formats.file_names import folder_of, stem

_TRAINING_FOLDER = re.compile(r"(.*/)?train/([^/]+)", re.IGNORECASE)
_MASKS = "ground_truth"


class _Image(NamedTuple):
    """A file ROOT/SECTION/KIND/NAME. The section is a split, or the masks' folder."""

    name: str
    section: str
    kind: str

    @property
    def is_good(self) -> bool:
        return is_good_name(self.kind)

    @property
    def role(self) -> str:
        return splits.role(self.section) if splits.is_split_word(self.section) else ""


class MVTec:
    """The source for data.format=mvtec. It gives defects, or else masks or classes if the recipe asks for those."""

    LOOKS_LIKE: ClassVar = "MVTec AD: train/good/a.png, test/DEFECT/b.png and ground_truth/DEFECT/b_mask.png"

    def claims(self, tree: Tree, data: Data) -> bool:
        names_other_labels = data.label_from or data.label not in (None, _MASKS)
        can_give = wanted(data) in (None, Annotation.DEFECT, Annotation.MASK, Annotation.CLASS)
        is_meant = data.format or (can_give and not names_other_labels)
        return bool(is_meant and not tree.focus and _objects(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        objects = _objects(tree)
        if len(objects) > 1:
            raise InputError(
                f"{tree.shown} holds {len(objects)} objects in MVTec AD's layout: {short_list(list(objects))}. "
                f"Each needs a model of its own, so point at one, such as {min(objects)}."
            )
        (files,) = objects.values()
        images = [file for file in files if file.role]
        masks = [file for file in files if file.section.lower() == _MASKS]
        scan = Scan(Annotation.DEFECT, [], read_image, heeded=("label",))
        scan.labels_from = scan.splits_from = "the folders' names"
        if wanted(data) == Annotation.CLASS:
            return _as_classes(images, masks, tree, scan)
        mask_of = _match_masks(images, masks)
        scan.leave_out([mask.name for mask in masks], "no test image of a defect has its name")
        if wanted(data) == Annotation.MASK and mask_of:
            return _as_masks(images, mask_of, tree, data, scan)
        labelled = [Example(image.name, image.role, _label(image), mask_of.get(image, "")) for image in images]
        examples.add_items(labelled, tree, scan)
        if masked := [item for item in scan.items if item.target]:
            scan.reader = mask_orientation.fitting_reader(masked, mask_legend.MaskFileReader(read_image), data)
            scan.heeded = ("label", "mask_orientation")
        return scan


def _objects(tree: Tree) -> dict[str, list[_Image]]:
    """Returns the images below each folder that is laid out for one object."""

    def find() -> dict[str, list[_Image]]:
        folders = set(map(folder_of, tree.names))
        matches = filter(None, map(_TRAINING_FOLDER.fullmatch, folders))
        roots = {match[1] or "" for match in matches if is_good_name(match[2])}
        by_root = defaultdict(list)
        for name in examples.images(tree) if roots else ():
            parts = name.split("/")
            root = "".join(f"{part}/" for part in parts[:-3])
            if len(parts) >= 3 and root in roots:
                by_root[root].append(_Image(name, parts[-3], parts[-2]))
        return {root: images for root, images in by_root.items() if _has_only_held_out_defects(root, images, tree)}

    return tree.once(__name__, find)


def _has_only_held_out_defects(root: str, images: list[_Image], tree: Tree) -> bool:
    training_folders = tuple({f"{root}{image.section}/" for image in images if image.role == "train"})
    good = {image.name for image in images if image.is_good}
    training = [name for name in examples.images(tree) if name.startswith(training_folders)]
    return good.issuperset(training) and any(image.role and not image.is_good for image in images)


def _label(image: _Image) -> str:
    return GOOD if image.is_good else text.normalize_name(image.kind)


def _match_masks(images: list[_Image], masks: list[_Image]) -> dict[_Image, str]:
    """The masks' folder does not say the split. It is about the test images, or the only held-out split of defects."""
    defects = [image for image in images if not image.is_good]
    role = "test" if any(image.role == "test" for image in defects) else "eval"
    by_key = {(mask.kind, stem(mask.name).removesuffix("_mask")): mask.name for mask in masks}
    keys = {image: (image.kind, stem(image.name)) for image in defects if image.role == role}
    return {image: by_key[key] for image, key in keys.items() if key in by_key}


def _as_classes(images: list[_Image], masks: list[_Image], tree: Tree, scan: Scan) -> Scan:
    scan.annotation = Annotation.CLASS
    scan.leave_out([mask.name for mask in masks], "masks, which a classifier does not use")
    _add_without_splits([Example(image.name, "", _label(image)) for image in images], tree, scan)
    return scan


def _as_masks(images: list[_Image], mask_of: dict[_Image, str], tree: Tree, data: Data, scan: Scan) -> Scan:
    scan.annotation = Annotation.MASK
    scan.labels_from = f"the masks in {_MASKS}/, and an empty one for each good image"
    known = [image for image in images if image.is_good or image in mask_of]
    _add_without_splits([Example(image.name, "", mask=mask_of.get(image, "")) for image in known], tree, scan)
    scan.leave_out([image.name for image in images], f"a defect without a mask in {_MASKS}/")
    return mask_legend.for_mask_files(scan, read_image, data=data, tree=tree)


def _add_without_splits(pooled: list[Example], tree: Tree, scan: Scan) -> None:
    examples.add_items(pooled, tree, scan)
    scan.notes.append(
        "train/ has no defect to learn from, so all images are split anew. "
        "The scores cannot be compared with published ones on this test set."
    )
