"""Drawn regions become the mask that their format means, or the image is skipped with a reason."""

import pickle

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as coco_mask

from tfmill.base import Unreadable
from tfmill.data.formats import boxes, outlines
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Scan
from tfmill.data.formats.outlines import Polygons, RunLengths
from tfmill.io import files
from tfmill.modalities.image import mask_codec

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # in pycocotools

CORNER = outlines.rectangle("a", 0, 0, 10, 5)


def sample(folder, label, size=(40, 20), orientation=1):
    """Reads an image that is white where CORNER lies in its stored pixels."""
    pixels = np.zeros(size[::-1], np.uint8)
    pixels[: size[1] // 4, : size[0] // 4] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).save(folder / "a.png", exif=exif)
    with files.Slices() as slices:
        return outlines.read(Item("a.png", "", label, str(folder / "a.png")), slices)


def covered(region, size=(40, 20)):
    return outlines.draw(outlines.unpacked(outlines.packed([region])), size) != 0


def is_aligned(read):
    return np.array_equal(read.mask != 0, read.values[..., 0] > 0)


def test_odd_boxes_are_kept_as_they_are():
    odd = [boxes.Box("é", 0.5, 0.5, 0.5, 0.5), boxes.Box("b", 1.5, 0.9, -0.2, 0.1, is_crowd=True)]
    assert boxes.unpacked(boxes.packed(odd)) == odd


def test_polygons_and_run_lengths_cover_the_same_pixels_as_in_pycocotools():
    random = np.random.default_rng(0)
    for _ in range(50):
        polygons = [random.uniform(-20, 150, 2 * random.integers(3, 9)).round(2).tolist() for _ in range(2)]
        encoded = coco_mask.merge(coco_mask.frPyObjects(polygons, 90, 130))
        expected = coco_mask.decode(encoded)
        assert np.array_equal(covered(Polygons("a", polygons), (130, 90)), expected)
        assert np.array_equal(covered(RunLengths("a", encoded["counts"].decode(), 130, 90), (130, 90)), expected)


def test_run_lengths_go_down_columns_or_along_the_rows_of_a_window():
    assert np.argwhere(covered(RunLengths("a", [1, 2, 3], 3, 2), (3, 2))).tolist() == [[0, 1], [1, 0]]
    window = RunLengths("a", [1, 2, 3], 3, 2, left=38, top=4, by_rows=True)
    assert np.argwhere(covered(window)).tolist() == [[4, 39]]


def test_ellipses_and_rectangles_turn_clockwise():
    ellipse = covered(outlines.ellipse("a", 50, 50, 40, 10, degrees=45), (100, 100))
    assert ellipse.sum() == pytest.approx(np.pi * 400, rel=0.01)
    assert ellipse[70, 70] and not ellipse[30, 70]
    turned = covered(outlines.rectangle("a", 10, 8, 20, 12, degrees=90))
    assert np.array_equal(turned, covered(outlines.rectangle("a", 13, 5, 17, 15)))


@pytest.mark.parametrize(
    "region",
    [
        outlines.polygon("a", [0, 0, 5, 5, float("nan"), 2]),
        outlines.polygon("a", [0, 0, 5, 5, 1e12, 2]),
        outlines.polygon("a", [0, 0, 5, 5, 9e6, 2]),
        outlines.polygon("a", [0, 0, 5, 5, 7, 2, 1]),
        outlines.polygon("a", [0, 0, 5, 5, "x", 2]),
        RunLengths("a", [1, 2], 40, 20),
        RunLengths("a", [801, -1], 40, 20),
        RunLengths("a", [2**70], 40, 20),
        RunLengths("a", [10**12], 10**6, 10**6),
        RunLengths("a", "1o", 40, 20),
        RunLengths("a", "ooooooooooooooo1", 40, 20),
        RunLengths("a", "é", 40, 20),
        outlines.Bitmap("a", "abcd"),
    ],
)
def test_a_damaged_region_makes_its_image_unreadable(region):
    with pytest.raises(Unreadable):
        covered(region)


def test_regions_follow_a_resized_copy(tmp_path):
    runs = RunLengths("a", [0, 50], 10, 5)
    for size in ((80, 40), (8, 4)):
        assert is_aligned(sample(tmp_path, outlines.packed([CORNER], (40, 20)), size))
        assert is_aligned(sample(tmp_path, outlines.packed([runs], (40, 20)), size))
    assert is_aligned(sample(tmp_path, outlines.packed([outlines.rectangle("a", 0, 0, 0.25, 0.25)], in_fractions=True)))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_regions_on_the_stored_pixels_turn_with_the_photo(tmp_path, orientation):
    label = outlines.packed([CORNER], (40, 20), ignores_exif=orientation < 5)  # from 5 on, the size tells
    assert is_aligned(sample(tmp_path, label, orientation=orientation))


def test_regions_on_the_upright_photo_stay(tmp_path):
    label = outlines.packed([outlines.rectangle("a", 15, 0, 20, 10)], (20, 40))
    assert is_aligned(sample(tmp_path, label, orientation=6))


@pytest.mark.parametrize("stated", [(20, 40), (40, 40), (4, 2), (0, 0)])
def test_a_size_that_contradicts_the_image_is_reported(tmp_path, stated):
    with pytest.raises(Unreadable, match=f"40x20, and its annotation .*{stated[0]}x{stated[1]}"):
        sample(tmp_path, outlines.packed([CORNER], stated))


def test_classes_keep_their_order_and_their_codes_as_others_come(tmp_path):
    labels = ["b", "a", outlines.IGNORED, "Background"]
    label = outlines.packed(outlines.rectangle(name, 10 * at, 0, 40, 20) for at, name in enumerate(labels))
    scan = outlines.as_segmentation(Scan(Annotation.MASK, [Item("a", "", label, "a")], outlines.read), ["c", "b"])
    assert scan.classes == ["background", "b", "a"]
    assert pickle.loads(pickle.dumps(scan.reader)) is outlines.read
    ids = mask_codec.ids(sample(tmp_path, label).mask, {code: at for at, code in enumerate(scan.legend)})
    assert ids[0, ::10].tolist() == [1, 2, 3, 0]
    assert scan.legend[outlines.code_of("a")] == "a"
