"""Roboflow's tables and file names."""

from pathlib import Path

import pytest

from tests.data.formats.exports.helpers import labels, planned, reasons
from tests.making import photos, table
from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, fetch
from tfmill.data.formats.exports.roboflow import Roboflow


def exported(stem, copy=0):
    return f"{stem}_jpg.rf.{copy:032x}.jpg"


A, B, C = map(exported, "abc")


def classes_csv(*rows):
    photos(f"train/{row[0]}" for row in rows)
    table("train/_classes.csv", "filename, worn, Unlabeled, cracked", rows, ", ")


def groups(names):
    photos(names)
    by_name = {item.source: item.group for item in planned()[1].items}
    return [by_name[name] for name in names]


def test_one_hot_columns_are_classes_and_unlabeled_is_none_of_them():
    classes_csv((A, 1, 0, 0), (B, 0, 0, 1), (C, 0, 1, 0))
    plan, scan = planned()
    assert (plan.source, scan.classes) == ("roboflow", ["worn", "cracked"])
    assert labels() == {f"train/{A}": "worn", f"train/{B}": "cracked"}
    assert reasons(plan) == {f"train/{C}": "it has not been labelled"}


def test_several_marks_in_a_row_make_tags():
    classes_csv((A, 1, 0, 1), (B, 0, 0, 0), (C, 0, 1, 0))
    assert labels() == {f"train/{A}": '["cracked", "worn"]', f"train/{B}": "[]"}


@pytest.mark.parametrize("row", [(B, 1, 0), (B, 1, 0, 2)])
def test_a_bad_row_is_refused_with_its_line(row):
    classes_csv((A, 1, 0, 0), row)
    with pytest.raises(InputError, match=r"_classes.csv line 3"):
        planned()


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,width,height,class,xmin,ymin,xmax,ymax", (A, 16, 8, "dent", 4, 2, 8, 8)),
        ("", (A, 4, 2, 8, 8, "dent")),
    ],
)
def test_rows_of_boxes_with_or_without_a_header(header, row):
    photos([f"train/{A}", f"train/{B}"], size=(8, 16))
    table("train/_annotations.csv", header, [row])
    data = Data("data")
    scan = Roboflow().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    assert [boxes.unpacked(item.label) for item in scan.items] == [[boxes.Box("dent", 0.25, 0.25, 0.5, 1)], []]


def test_copies_of_one_photo_are_a_group_and_a_name_in_two_classes_is_two_photos():
    uploaded_again = exported(exported("a", 2).removesuffix(".jpg"))
    first, copy, again, other = groups([f"cat/{A}", f"cat/{exported('a', 1)}", f"cat/{uploaded_again}", f"dog/{A}"])
    assert first == copy == again != other


def test_a_name_in_two_splits_is_one_photo_unless_it_is_a_counter():
    stems = ["tom", "IMG_17"]
    names = [f"{split}/cat/{exported(stem)}" for stem in stems for split in ("train", "valid")]
    found = groups([*names, f"train/dog/{A}", f"valid/dog/{B}"])
    assert found[0] == found[1] != ""
    assert found[2] != found[3]


def test_a_held_out_split_without_any_tag_is_not_scored():
    classes_csv((A, 1, 0, 1), (B, 0, 0, 0))
    photos([f"test/{C}"])
    table("test/_classes.csv", "filename,worn,cracked", [(C, 0, 0)])
    plan, scan = planned()
    assert [item.source for item in scan.items] == [f"train/{A}", f"train/{B}"]
    assert "no image of its split is annotated, so it cannot be scored" in reasons(plan).values()
