"""labelme's files give masks, boxes, classes or tags, as they would in labelme's own exports."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest

from tests.data.formats.drawn.helpers import answers, by_source, classes_in, planned, reasons, sample_of, scanned
from tests.making import encoded, numbered, photos, put, scene
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.data.formats import boxes
from tfmill.data.formats.drawn.labelme import Labelme


def shape(label, kind="polygon", points=((0, 0), (12, 0), (0, 12)), **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def labelme(image, *shapes, file=None, **more):
    document = {"version": "5.4.1", "flags": {}, "shapes": shapes, "imagePath": Path(image).name, "imageData": None}
    put(f"data/{file or Path(image).with_suffix('.json')}", json.dumps(document | more))


def in_base64(pixels):
    return base64.b64encode(encoded(pixels)).decode()


def test_every_type_of_shape_is_drawn():
    photos(["a.png"], size=(100, 100))
    labelme(
        "a.png",
        shape("box", "rectangle", [(20, 10), (0, 0)]),
        shape("disc", "circle", [(50, 50), (56, 58)]),
        shape("line", "line", [(0, 90), (30, 90)]),
        shape("bend", "linestrip", [(60, 90), (90, 90), (90, 70)]),
        shape("dot", "point", [(90, 10)]),
        shape("paint", "mask", [(30, 20), (32, 21)], mask=in_base64(np.uint8([[0, 1, 1], [1, 0, 0]]))),
    )
    with pytest.raises(Ambiguous) as error:
        planned()
    classes = classes_in(planned(**answers(error)[0])[1], "a.png")
    areas = {name: (classes == name).sum() for name in ("box", "disc", "line", "bend", "dot")}
    assert areas == pytest.approx({"box": 200, "disc": 314, "line": 300, "bend": 495, "dot": 79}, rel=0.04)
    assert np.argwhere(classes == "paint").tolist() == [[20, 31], [20, 32], [21, 30]]


def test_later_shapes_cover_earlier_ones_and_labels_txt_gives_the_order():
    photos(["a.jpg", "blank.jpg", "new.jpg"])
    hole = shape("_background_", points=[(0, 0), (4, 0), (0, 4)])
    unsure = shape("__ignore__", points=[(16, 16), (16, 8), (8, 16)])
    labelme("a.jpg", shape("rust-1"), hole, unsure, shape("dent", points=[(0, 16), (0, 12), (4, 16)]))
    labelme("blank.jpg")
    put("data/labels.txt", "__ignore__\r\n_background_\r\nrust\r\nunused\r\ndent\r\n")
    plan, scan = planned("data/a.json")
    assert scan.classes == ["background", "rust", "dent"]
    assert classes_in(scan, "a.jpg")[[0, 4, 15], [0, 4, 15]].tolist() == ["background", "rust", ""]
    assert set(classes_in(scan, "blank.jpg").ravel()) == {"background"}
    assert list(reasons(plan)) == ["new.jpg"]


def test_rectangles_alone_are_boxes_and_points_alone_are_refused():
    photos(["a.jpg"], size=(16, 32))
    labelme("a.jpg", shape("dent", "rectangle", [(16, 8), (8, 0)]))
    assert boxes.unpacked(scanned(Labelme()).items[0].label) == [boxes.Box("dent", 0.25, 0, 0.5, 0.5)]
    labelme("a.jpg", shape("nose", "point", [(3, 3)]))
    with pytest.raises(InputError, match="keypoints"):
        planned()


def test_flags_are_classes_or_tags():
    for name, flag in zip(photos(numbered("{}.jpg", 3)), ("cat", "dog", "__ignore__"), strict=True):
        labelme(name, flags={one: one == flag for one in ("__ignore__", "dog", "cat")})
    plan, scan = planned()
    assert (by_source(scan), scan.classes) == ({"0.jpg": "cat", "1.jpg": "dog"}, ["dog", "cat"])
    assert "__ignore__" in reasons(plan)["2.jpg"]
    labelme("2.jpg", flags={"cat": True, "dog": True})
    assert by_source(planned()[1])["2.jpg"] == '["cat", "dog"]'


def test_an_image_inside_the_file_is_read():
    pixels = scene(0, (16, 16))
    labelme("a.png", shape("rust"), imageData=in_base64(pixels))
    labelme("b.png", shape("rust"), imageData="abcde")
    _, scan = planned()
    assert np.array_equal(sample_of(scan, "a.json").values, pixels)
    assert scan.skipped == [("b.json", "its imageData is not Base64 (b.json)")]


@pytest.mark.parametrize("image_path", ["..\\images\\{}", "{}", "D:\\work\\{}"])
def test_files_in_a_folder_of_their_own_find_the_images_of_their_split(image_path):
    for split in ("train", "val"):
        for name in ("0.jpg", "1.jpg"):
            photos([f"{split}/images/{name}"])
            labelme(name, shape(split), file=f"{split}/json/{name[0]}.json", imagePath=image_path.format(name))
    Path("data/val/images/1.jpg").unlink()
    _, scan = planned()
    expected = {"train/images/0.jpg": "train", "train/images/1.jpg": "train", "val/images/0.jpg": "eval"}
    assert by_source(scan, "split") == expected
    assert classes_in(scan, "val/images/0.jpg")[0, 0] == "val"
    assert len(scan.skipped) == 1


def test_renamed_pairs_stay_together():
    photos(["0.jpg", "1.jpg"])
    labelme("0.jpg", shape("a"), imagePath="1.jpg"), labelme("1.jpg", shape("b"), imagePath="2.jpg")
    _, scan = planned()
    assert [classes_in(scan, name)[0, 0] for name in ("0.jpg", "1.jpg")] == ["a", "b"]
    assert "0.json says 1.jpg" in scan.notes[0]


def test_lists_give_the_splits():
    for name in photos(numbered("{}.jpg", 4)):
        labelme(name, shape("a"))
    put("data/train.txt", "0\n1\n2\n"), put("data/val.txt", "3\n")
    assert list(by_source(planned()[1], "split").values()) == ["train", "train", "train", "eval"]


def test_a_damaged_file_costs_one_example_and_other_json_is_left_out():
    for name in photos(numbered("{}.jpg", 3)):
        labelme(name, shape("a"))
    put("data/1.json", ""), labelme("2.jpg", shape("a", points=[(1, 2, 3)])), put("data/settings.json", "[1]")
    plan, scan = planned()
    assert list(by_source(scan)) == ["0.jpg"]
    assert "not valid JSON" in dict(scan.skipped)["1.jpg"]
    assert "shapes[0].points[0]" in dict(scan.skipped)["2.jpg"]
    assert list(reasons(plan)) == ["settings.json"]


def test_class_folders_count_where_boxes_repeat_them_and_outlines_are_asked_about():
    names = photos([*numbered("pug/a{}.jpg", 3), *numbered("husky/b{}.jpg", 3)])
    for name in names:
        labelme(name, shape(name[0], "rectangle", [(0, 0), (4, 4)]))
    assert planned()[0].source == "folders"
    for name in names:
        labelme(name, shape(name[0]))
    with pytest.raises(Ambiguous) as error:
        planned()
    assert [planned(**answer)[0].source for answer in answers(error)] == ["labelme", "folders"]
