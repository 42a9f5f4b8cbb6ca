"""Cityscapes' layout and classes."""

import pytest

from tests.data.formats.benchmarks.helpers import classes_along_row, images, scanned, splits_of, stripes
from tests.data.formats.helpers import surveyed
from tests.making import put


def frame(split, city, number=0, **masks):
    """The keywords are the ends of the masks' names. Returns the image's name."""
    path = f"{split}/{city}/{city}_{number:06}_000019"
    images(f"leftImg8bit/{path}_leftImg8bit.png")
    for ending, values in masks.items():
        put(f"data/{ending.partition('_')[0]}/{path}_{ending}.png", stripes(*values))
    return f"leftImg8bit/{path}_leftImg8bit.png"


@pytest.mark.parametrize(
    "masks",
    [
        {"gtFine_labelIds": (26, 7, 0, 9)},
        {"gtFine_labelTrainIds": (13, 0, 255, 255)},
        {"gtCoarse_labelIds": (26, 7, 0, 9)},
        {"gtFine_labelIds": (26, 7, 0, 9), "gtFine_labelTrainIds": (1, 2), "gtFine_instanceIds": (3, 4)},
    ],
)
def test_ids_become_the_evaluated_classes(masks):
    frame("train", "aachen", **masks)
    scan, _ = scanned("cityscapes")
    assert scan.classes == ["road", "car"]
    assert classes_along_row(scan, scan.items[0], (5, 15, 25, 35)) == ["car", "road", "", ""]


def test_the_recipe_may_name_the_masks():
    frame("train", "aachen", gtFine_labelIds=(7, 26), gtFine_labelTrainIds=(1, 2))
    assert scanned("cityscapes", label="labelTrainIds")[0].classes == ["sidewalk", "building"]


def test_training_ids_of_ones_own_do_not_get_the_benchmarks_names():
    frame("train", "aachen", gtFine_labelTrainIds=(0, 1, 24))
    assert scanned("cityscapes")[0].classes == ["0", "1", "24"]


def test_an_export_in_this_layout_has_its_own_classes():
    frame("default", "shop", gtFine_labelIds=(0, 1, 2))
    put("data/label_colors.txt", "0 0 0 background\r\n9 9 200 weld seam\r\n200 9 9 pore\r\n")
    assert scanned("cityscapes")[0].classes == ["background", "weld seam", "pore"]


@pytest.mark.parametrize(("test_ids", "is_scored"), [((0, 1, 2), False), ((7, 1), True)])
def test_a_test_split_is_left_out_if_its_labels_are_withheld(test_ids, is_scored):
    frame("train", "aachen", gtFine_labelIds=(7, 26))
    frame("val", "lindau", gtFine_labelIds=(7, 26))
    test = frame("test", "berlin", gtFine_labelIds=test_ids)
    scan, left_out = scanned("cityscapes")
    assert splits_of(scan).get(test) == ("test" if is_scored else None)
    assert ("withheld" in left_out.get(test, "")) != is_scored


def test_coarse_masks_only_add_to_training():
    fine = frame("train", "aachen", gtFine_labelIds=(7, 26), gtCoarse_labelIds=(7, 0))
    extra = frame("train_extra", "erlangen", gtCoarse_labelIds=(7, 0))
    held_out = frame("val", "lindau", gtFine_labelIds=(7, 26))
    frame("val", "lindau", 1, gtCoarse_labelIds=(7, 0))
    scan, _ = scanned("cityscapes")
    found = {item.source: (item.split, item.target.split("_")[-2]) for item in scan.items}
    assert found == {fine: ("train", "gtFine"), extra: ("train", "gtCoarse"), held_out: ("eval", "gtFine")}


def test_a_city_is_a_group():
    for city in ("aachen", "bad-honnef"):
        for number in range(2):
            frame("train", city, number, gtFine_labelIds=(7, 26))
    assert sorted(item.group for item in surveyed().scan.items) == ["aachen", "aachen", "bad-honnef", "bad-honnef"]
    assert {item.group for item in surveyed(group_by="none").scan.items} == {""}


def test_a_model_that_was_trained_on_the_plain_ids_keeps_its_classes():
    for number in range(4):
        frame("train", "aachen", number, gtFine_labelIds=(0, 7, 8, 26))
    served = surveyed(format="masks").spec
    assert served.target.classes == ("0", "7", "8", "26")
    assert surveyed(served).spec == served
