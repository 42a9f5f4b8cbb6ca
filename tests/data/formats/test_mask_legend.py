"""The classes that are found in masks."""

import numpy as np
import pytest
from PIL import Image

from tfmill.config.settings import Data
from tfmill.data.formats import mask_legend
from tfmill.data.formats.base import Annotation, Item, Scan, read_image
from tfmill.modalities.image import mask_codec
from tfmill.tasks.segmentation.target import SegmentationTarget

COLOURS = np.array([[0, 0, 0], [128, 0, 0], [128, 128, 128], [0, 64, 200]], np.uint8)
NAMES = {0: "road", 1: "car", 2: "sky", 3: "", 4: "never drawn"}


def stripes(*values, side=48):
    return np.repeat(np.array(values, np.uint8), side // len(values))[None].repeat(side, 0)


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(COLOURS.tobytes())
    return image


def scan_of(folder, masks, suffix="png", **arguments):
    """A mask of None has no file."""
    photo = folder / "photo.png"
    Image.new("RGB", (48, 48)).save(photo)
    items = []
    for number, mask in enumerate(masks):
        target = "" if mask is None else str(folder / f"{number}.{suffix}")
        if mask is not None:
            (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(target)
        items.append(Item(f"{number}.jpg", "", "", str(photo), target=target))
    return mask_legend.for_mask_files(Scan(Annotation.MASK, items, read_image), read_image, **arguments)


def ids_of(scan, number=0, data=None):
    target = SegmentationTarget.plan(scan, data or Data(), None)
    codes = scan.reader(scan.items[number], None).mask
    return mask_codec.ids(codes, dict(zip(target.codes, target.code_ids, strict=True)))


@pytest.mark.parametrize("saved", [np.asarray, with_palette])
def test_stated_names_go_by_id(tmp_path, saved):
    scan = scan_of(tmp_path, [saved(stripes(0, 1, 2, 3))], names=NAMES)
    assert scan.classes == ["road", "car", "sky"]
    assert (ids_of(scan) == stripes(0, 1, 2, 255)).all()


@pytest.mark.parametrize("saved", [COLOURS.__getitem__, with_palette])
def test_stated_names_go_by_colour_in_their_own_order(tmp_path, saved):
    names = {mask_codec.code_of(*COLOURS[index]): NAMES[index] for index in (2, 1, 0, 3)}
    scan = scan_of(tmp_path, [saved(stripes(0, 1, 2, 3))], names=names)
    assert scan.classes == ["sky", "car", "road"]
    assert (ids_of(scan) == stripes(2, 1, 0, 255)).all()


def test_an_item_without_a_mask_file_is_all_background(tmp_path):
    scan = scan_of(tmp_path, [None, stripes(0, 255)], names={0: "good", 255: "defect"})
    assert scan.classes == ["good", "defect"]
    assert (ids_of(scan) == stripes(0)).all()


@pytest.mark.parametrize(("values", "old"), [((0, 1, 2), ("0", "1", "2")), ((0, 1), ("background", "foreground"))])
def test_a_served_model_keeps_its_class_names_when_names_are_found(tmp_path, values, old):
    served = SegmentationTarget.plan(scan_of(tmp_path, [stripes(*values)]), Data(), None)
    named = scan_of(tmp_path, [stripes(*values)], names=NAMES)
    assert served.classes == old
    assert SegmentationTarget.plan(named, Data(), served) == served
