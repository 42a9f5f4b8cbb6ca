"""MVTec AD's layout."""

import pytest

from tests.data.formats.benchmarks.helpers import claimed_by, images, scanned, splits_of, stripes
from tests.data.formats.helpers import surveyed
from tests.making import put
from tfmill import InputError


def an_object(root=""):
    images(*(f"{root}{folder}/000.png" for folder in ("train/good", "test/good", "test/crack", "test/hole")))
    put(f"data/{root}ground_truth/crack/000_mask.png", stripes(0, 255))
    put(f"data/{root}ground_truth/hole/000_mask.png", stripes(255, 0))


def test_each_defect_has_the_mask_of_its_own_folder():
    an_object()
    scan, left_out = scanned("mvtec")
    assert {
        item.source: (item.split, item.label, item.target.partition("ground_truth/")[2]) for item in scan.items
    } == {
        "train/good/000.png": ("train", "good", ""),
        "test/good/000.png": ("eval", "good", ""),
        "test/crack/000.png": ("eval", "crack", "crack/000_mask.png"),
        "test/hole/000.png": ("eval", "hole", "hole/000_mask.png"),
    }
    assert left_out == {}
    assert surveyed().plan.task == "anomaly"


def test_for_segmentation_good_images_have_empty_masks_and_a_defect_without_one_is_left_out():
    an_object()
    images("test/crack/001.png")
    scan, left_out = scanned("mvtec", task="segmentation")
    marked = {item.source: int((scan.reader(item, None).mask > 0).sum()) for item in scan.items}
    assert marked == {
        "train/good/000.png": 0,
        "test/good/000.png": 0,
        "test/crack/000.png": 400,
        "test/hole/000.png": 400,
    }
    assert scan.classes == ["background", "foreground"]
    assert set(splits_of(scan).values()) == {""}
    assert list(left_out) == ["test/crack/001.png"]


def test_for_classification_the_kinds_are_classes_and_are_split_anew():
    an_object()
    scan, left_out = scanned("mvtec", task="classification")
    assert sorted((item.label, item.split) for item in scan.items) == [
        ("crack", ""),
        ("good", ""),
        ("good", ""),
        ("hole", ""),
    ]
    assert list(left_out) == ["ground_truth/"]


def test_several_objects_are_not_mixed():
    an_object("bottle/")
    an_object("cable/")
    with pytest.raises(InputError, match=r"2 objects.*point at one, such as bottle/"):
        scanned("mvtec")


def test_defects_in_training_make_it_class_folders():
    images("train/good/1.png", "train/bad/1.png", "test/good/1.png", "test/bad/1.png")
    assert claimed_by() == "folders"
