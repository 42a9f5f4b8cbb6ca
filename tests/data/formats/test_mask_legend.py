"""The classes that are found in masks."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from tfmill.base import InputError
from tfmill.base.questions import Ambiguous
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


def discs(values, shift=0):
    """A disc for each value, side by side on black."""
    ids = np.zeros((64, 32 * len(values)), np.uint8)
    for place in range(len(values)):
        offsets = np.indices(ids.shape) - np.reshape((20 + 3 * shift, 16 + 32 * place), (2, 1, 1))
        ids[np.hypot(*offsets) < 11] = place + 1
    return np.array([np.zeros_like(values[0]), *values], np.uint8)[ids]


def answered(folder, masks, match):
    with pytest.raises(Ambiguous, match=match) as question:
        scan_of(folder, masks)
    return [scan_of(folder, masks, data=Data().with_settings(reading.settings)) for reading in question.value.readings]


@pytest.mark.parametrize("values", [[(255, 0, 0), (0, 255, 0), (255, 255, 0)], [85, 170, 255]])
def test_jpeg_noise_neither_adds_nor_merges_classes(tmp_path, values):
    scan = scan_of(tmp_path, [discs(values, shift) for shift in range(6)], "jpg")
    found = ids_of(scan)
    assert len(scan.classes) == 4
    assert sorted(found[20, [0, 16, 48, 80]]) == [0, 1, 2, 3]
    assert np.mean(found == found[20, [0, 16, 48, 80]][discs([1, 2, 3])]) > 0.98


def test_ids_that_jpeg_has_blurred_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"JPEG noise.*as PNG"):
        scan_of(tmp_path, [discs([1, 2], shift) for shift in range(6)], "jpg")


def test_a_colour_that_jpeg_has_moved_is_no_new_class(tmp_path):
    served = SegmentationTarget.plan(scan_of(tmp_path, [discs([(254, 0, 0), (0, 0, 254)])]), Data(), None)
    later = scan_of(tmp_path, [discs([(253, 1, 0), (0, 0, 254)])])
    assert SegmentationTarget.plan(later, Data(), served) == served


@pytest.mark.parametrize("method", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
@pytest.mark.parametrize("values", [[1, 8, 15], [60, 70, 200]])
def test_smooth_resizing_adds_no_class(tmp_path, values, method):
    masks = [Image.fromarray(discs(values, shift)).resize((192, 128), method) for shift in range(6)]
    scan = scan_of(tmp_path, masks)
    assert scan.classes == ["0", *map(str, values)]
    assert set(ids_of(scan)[:, 128:].flat) == {0, 3}  # the last disc has no ring of the ids below its own


def test_blurred_lines_are_one_class(tmp_path):
    lines = [np.uint8(255 * (abs(np.subtract(*np.indices((96, 96))) - shift) < 4)) for shift in range(6)]
    scan = scan_of(tmp_path, [Image.fromarray(mask).filter(ImageFilter.GaussianBlur(3)) for mask in lines])
    assert scan.classes == ["background", "foreground"]


def test_values_that_count_the_objects_are_asked_about(tmp_path):
    objects, classes = answered(
        tmp_path, [discs(range(1, count + 1)) for count in (1, 2, 3, 4, 4)], "number the objects"
    )
    assert objects.classes == ["background", "foreground"]
    assert (ids_of(objects, 3) == discs([1, 1, 1, 1])).all()
    assert classes.classes == ["0", "1", "2", "3", "4"]
    assert not SegmentationTarget.plan(classes, Data(), None).continues(objects)


def test_more_numbered_objects_than_there_can_be_classes_are_the_foreground(tmp_path):
    numbers = np.arange(400, dtype=np.uint16).reshape(20, 20)
    scan = scan_of(tmp_path, [np.kron(numbers, np.pad(np.ones((6, 6), np.uint16), 2))])
    assert scan.classes == ["background", "foreground"]


def test_classes_with_one_object_each_are_not_asked_about(tmp_path):
    masks = [discs(values) for values in ([1, 2, 3], [2], [1, 3], [3], [1, 2])]
    assert scan_of(tmp_path, masks).classes == ["0", "1", "2", "3"]


@pytest.mark.parametrize(("stray", "class_id"), [(1, 255), (128, 255), (254, 1)])
def test_a_speck_in_one_mask_is_no_class(tmp_path, stray, class_id):
    masks = [discs([255], shift) for shift in range(6)]
    masks[0][60:62, :2] = stray
    scan = scan_of(tmp_path, masks)
    assert scan.classes == ["background", "foreground"]
    assert ids_of(scan)[60, 0] == class_id
    assert (ids_of(scan)[:60] == discs([1])[:60]).all()


def test_an_area_in_one_mask_is_asked_about_and_stays_a_class_that_is_served(tmp_path):
    masks = [discs([1, 2, 7]), *(discs([1, 2], shift) for shift in range(5))]
    stray, rare = answered(tmp_path, masks, "Only one mask has the value 7")
    assert stray.classes == ["0", "1", "2"]
    assert (ids_of(stray) == discs([1, 2, 255])).all()
    assert rare.classes == ["0", "1", "2", "7"]
    assert (mask_codec.ids(stray.reader(stray.items[0], None).mask, {0: 0, 1: 1, 2: 2, 7: 3}) == discs([1, 2, 3])).all()


def test_a_value_that_lies_only_on_edges_is_asked_about(tmp_path):
    masks = [np.array([[0] * (8 + shift) + [1] + [2] * (24 - shift)] * 8, np.uint8) for shift in range(6)]
    assert [len(scan.classes) for scan in answered(tmp_path, masks, "Only the edges")] == [2, 3]


def test_smooth_photos_with_regions_drawn_on_them_are_no_masks(tmp_path):
    shading = np.add.outer(np.arange(64), np.arange(64))[..., None] * 2
    overlays = [np.uint8(np.where(discs([1], 0).repeat(2, 1)[..., None], (200, 0, 0), shading))] * 2
    with pytest.raises(InputError, match="one flat value or colour"):
        scan_of(tmp_path, overlays, "jpg")
