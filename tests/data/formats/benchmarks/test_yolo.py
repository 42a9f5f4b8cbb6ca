"""YOLO's layouts, as Ultralytics, Darknet, Roboflow, CVAT and labelImg write them."""

import pytest

from tests.data.formats.benchmarks.helpers import (
    boxes_of,
    claimed_by,
    classes_along_row,
    images,
    scanned,
    splits_of,
    stripes,
)
from tests.data.formats.helpers import surveyed
from tests.making import put
from tfmill import InputError
from tfmill.base.questions import Ambiguous

BOX = "0 0.5 0.5 0.5 0.2\n"
POLYGON = "1 0.25 0 0.5 0 0.5 1 0.3 1 0.25 0.9\n"
RECTANGLE = "1 0.25 0 0.5 0 0.5 1 0.25 1\n"


def labelled(*names, rows=BOX):
    images(*names)
    for name in names:
        put(f"data/{name.replace('images', 'labels')[:-4]}.txt", rows)


@pytest.mark.parametrize("names", ["[no, '007']", "{1: 007, 0: no}"])
@pytest.mark.parametrize("path", ["data", "data/data.yaml"])
def test_boxes_have_the_configurations_names_as_they_are_written(names, path):
    labelled("images/a.jpg", rows="\ufeff1 0.5 0.5 0.5 0.2\r\n\r\n0.0\t.25 0.25 5e-1 0.5\r\n")
    put("data/data.yaml", f"train: images\nnames: {names}\n")
    scan, left_out = scanned("yolo", path)
    assert boxes_of(scan) == {"images/a.jpg": [("007", 0.25, 0.4, 0.75, 0.6), ("no", 0, 0, 0.5, 0.5)]}
    assert scan.classes == ["no", "007"]
    assert left_out == {}


@pytest.mark.parametrize(
    ("train", "held_out", "config"),
    [
        ("images/train", "images/val", "path: ../datasets/x\ntrain: images/train\nval: images/val\ntest:\n"),
        ("train/images", "valid/images", "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n"),
        ("set/day/images", "set/night/images", "train: C:\\me\\set\\day\nval: [/home/me/night/images/]\n"),
        ("train/images", "val/images", "train: train/images\nval: valid/images\n"),
        ("images/day", "images/night", "train: /x/first.txt\nval: second.txt\n"),
        ("images/train", "images/val", ""),
    ],
)
def test_the_splits_are_found_whatever_machine_the_paths_are_for(train, held_out, config):
    labelled(f"{train}/a.jpg", f"{held_out}/a.jpg")
    put("data/first.txt", "./images/day/a.jpg\n")
    put("data/second.txt", "D:\\x\\images\\night\\a.jpg\n")
    put("data/data.yaml", f"{config}names: [cat]\n")
    assert splits_of(scanned("yolo")[0]) == {f"{train}/a.jpg": "train", f"{held_out}/a.jpg": "eval"}


def test_training_images_are_never_the_held_out_split():
    labelled("images/train2017/a.jpg")
    put("data/coco.yaml", "train: images/train2017\nval: images/train2017\nnames: [cat]\n")
    scan, _ = scanned("yolo")
    assert splits_of(scan) == {"images/train2017/a.jpg": ""}
    assert "both for training and as held out" in scan.notes[0]


@pytest.mark.parametrize("config", ["train: images/train\nval: images/val\ntest: images/test\nnc: 1", ""])
def test_an_image_without_a_label_file_is_background_unless_its_split_has_none(config):
    labelled("images/train/a.jpg", "images/val/b.jpg")
    images("images/train/b.jpg", "images/test/a.jpg")
    put("data/data.yaml", config)
    scan, left_out = scanned("yolo")
    counts = {name: len(found) for name, found in boxes_of(scan).items()}
    assert counts == {"images/train/a.jpg": 1, "images/train/b.jpg": 0, "images/val/b.jpg": 1}
    assert "label file" in left_out["images/test/a.jpg"]


def test_darknets_lists_and_names_are_read():
    labelled("obj/a.jpg", "obj/b.jpg", "obj/c.jpg")
    put("data/obj.names", "no mask\n")
    put("data/train.txt", "data/obj/a.jpg\ndata/obj/gone.jpg\n")
    put("data/test.txt", "/content/obj/b.jpg\n")
    scan, left_out = scanned("yolo")
    assert splits_of(scan) == {"obj/a.jpg": "train", "obj/b.jpg": "eval"}
    assert scan.classes == ["no mask"]
    assert scan.skipped == [("data/obj/gone.jpg", "no such image (train.txt)")]
    assert sorted(left_out) == ["obj/c.jpg", "obj/c.txt"]


def test_each_folder_has_the_ids_of_its_own_list():
    labelled("monday/a.jpg", "tuesday/a.jpg", rows=BOX + BOX.replace("0 ", "1 ", 1))
    put("data/monday/classes.txt", "cat\ndog\n")
    put("data/tuesday/classes.txt", "dog\ncow\n")
    found = {name: [box[0] for box in boxes] for name, boxes in boxes_of(scanned("yolo")[0]).items()}
    assert found == {"monday/a.jpg": ["cat", "dog"], "tuesday/a.jpg": ["dog", "cow"]}


def test_polygons_are_drawn_as_masks():
    labelled("images/a.jpg", rows=POLYGON)
    put("data/data.yaml", "names: [cat, dog]")
    plan, scan, *_ = surveyed()
    assert plan.task == "segmentation"
    assert classes_along_row(scan, scan.items[0], (9, 10, 19, 20)) == ["background", "dog", "dog", "background"]


@pytest.mark.parametrize(
    ("keypoints", "config"), [("0.4 0.5 2 0 0 0", "names: [a]"), ("0.4 0.5 0.6 0.5", "names: [a]\nkpt_shape: [2, 2]")]
)
def test_pose_is_refused_by_name(keypoints, config):
    labelled("images/a.jpg", rows=f"{BOX.strip()} {keypoints}")
    put("data/data.yaml", config)
    with pytest.raises(InputError, match="pose estimation"):
        surveyed(task="segmentation")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("0 0.5 0.5 0.1", "has 3 numbers"),
        ("0 0,5 0,5 0,1 0,1", "is not a class id followed by numbers"),
        ("0 nan 0.5 0.1 0.1", "is not a class id followed by numbers"),
        ("0 20 10 8 8", "is not in fractions"),
        ("1 0.5 0.5 0.1 0.1", "has the class 1, and the names are for 0 to 0"),
    ],
)
def test_a_bad_row_skips_its_image_and_never_makes_it_background(row, reason):
    labelled("images/a.jpg")
    labelled("images/b.jpg", rows=BOX + row)
    put("data/classes.txt", "cat")
    scan, _ = scanned("yolo")
    assert list(splits_of(scan)) == ["images/a.jpg"]
    assert scan.skipped[0][1].startswith(f"line 2 {reason}")
    assert scan.skipped[0][1].endswith("(labels/b.txt)")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": "names: [cat"}, r"data\.yaml as YAML.*line 1"),
        ({"data.yaml": "nc: 1\nnames: cat"}, r"data\.yaml, line 2: names must be a list"),
        ({"data.yaml": "train: train/images\nnames: [a]"}, "training images at train/images"),
        ({"a.yaml": "names: [a]", "b.yaml": "names: [b]"}, r"a\.yaml, b\.yaml. Point at the one"),
    ],
)
def test_a_bad_configuration_is_refused_with_its_cause(files, message):
    labelled("images/a.jpg")
    for name, content in files.items():
        put(f"data/{name}", content)
    with pytest.raises(InputError, match=message):
        surveyed()


def test_class_folders_are_classified_if_the_boxes_repeat_them_or_the_recipe_says_so():
    labelled("pug/a.jpg", "pug/b.jpg")
    labelled("husky/a.jpg", rows=BOX.replace("0 ", "1 ", 1))
    assert claimed_by() == "folders"
    labelled("pug/b.jpg", rows=BOX.replace("0 ", "1 ", 1))
    assert claimed_by() == "yolo"
    assert claimed_by(task="classification") == "folders"


def test_captions_are_no_label_files():
    labelled("pug/a.jpg", "husky/a.jpg", rows="2 dogs on a lawn")
    assert claimed_by() == "folders"


@pytest.mark.parametrize("rows", [(RECTANGLE, RECTANGLE, RECTANGLE), (POLYGON, POLYGON, BOX)])
def test_oriented_boxes_and_polygons_among_boxes_are_asked_about(rows):
    for number, row in enumerate(rows):
        labelled(f"images/{number}.jpg", rows=row)
    with pytest.raises(Ambiguous) as raised:
        surveyed()
    tasks = [reading.settings["data.task"] for reading in raised.value.readings]
    assert [surveyed(task=task).plan.task for task in tasks] == ["segmentation", "detection"]
    assert boxes_of(scanned("yolo", task="tagging")[0])["images/0.jpg"] == [("1", 0.25, 0, 0.5, 1)]


def test_boxes_with_names_in_place_of_ids_are_refused_as_detection():
    labelled(
        "cam1/a.jpg", "cam2/b.jpg", rows="Car 0.00 0 1.85 387.63 181.54 423.81 203.12 1.67 1.87 3.69 -16.5 2.3 58.4 1.5"
    )
    with pytest.raises(InputError, match="detection"):
        surveyed()
    assert claimed_by(task="classification") == "folders"


@pytest.mark.parametrize("task", [None, "segmentation"])
def test_mask_files_are_read_rather_than_the_boxes_beside_them(task):
    for number in range(8):
        labelled(f"images/{number}.jpg")
        put(f"data/masks/{number}.png", stripes(0, 255, *[0] * number))
    assert surveyed(task=task).plan.source == "masks"


def test_a_held_out_split_whose_label_files_are_all_empty_is_not_scored():
    labelled("images/train/a.jpg", "images/val/b.jpg")
    labelled("images/test/c.jpg", rows="\n")
    scan, _ = scanned("yolo")
    assert splits_of(scan) == {"images/train/a.jpg": "train", "images/val/b.jpg": "eval"}


def test_a_box_among_polygons_is_ignored_and_a_class_may_be_called_background():
    labelled("images/a.jpg", rows=POLYGON)
    labelled("images/b.jpg", rows="0 0.25 0.5 0.5 1")
    put("data/data.yaml", "names: [background, dog]")
    scan, _ = scanned("yolo", task="segmentation")
    assert classes_along_row(scan, scan.items[1], (19, 20)) == ["", "background"]
    assert [item.label for item in surveyed(task="classification").scan.items] == ["dog", "background"]


def test_polygons_that_repeat_class_folders_are_asked_about():
    labelled("cat/a.jpg", rows="0 0.1 0.1 0.9 0.1 0.5 0.9")
    labelled("dog/b.jpg", rows="1 0.1 0.1 0.9 0.1 0.5 0.9")
    with pytest.raises(Ambiguous, match="class folders") as raised:
        surveyed()
    tasks = [reading.settings["data.task"] for reading in raised.value.readings]
    assert [claimed_by(task=task) for task in tasks] == ["yolo", "folders"]


@pytest.mark.parametrize("task", [None, "segmentation"])
@pytest.mark.parametrize("rows", [BOX, POLYGON])
def test_the_plots_of_a_training_run_are_not_taken_for_masks(rows, task):
    labelled("train/images/a.jpg", "train/images/b.jpg", "val/images/c.jpg", rows=rows)
    images("runs/segment/train/BoxF1_curve.png", "runs/segment/train/MaskF1_curve.png")
    put("data/runs/segment/train/results.csv", "epoch,loss\n1,0.5\n2,0.4\n")
    assert claimed_by(task=task) == "yolo"
