"""FiftyOne's exports."""

import base64
import io
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.data.formats.exports.helpers import labels, pixels_of, planned, put_json, readings, reasons
from tests.making import encoded, photos, put
from tfmill.base import InputError
from tfmill.config.settings import Data
from tfmill.data.formats import boxes, fetch
from tfmill.data.formats.exports.fiftyone import FiftyOne

MASK = np.zeros((16, 16), np.uint8)
MASK[4:12, 8:] = 3


def labels_json(targets, classes=None, folder=""):
    photos(f"{folder}data/{key}.png" for key in targets)
    put_json(f"{folder}labels.json", {"classes": classes, "labels": targets})


def samples(*fields, **metadata):
    names = photos(f"data/{number}.png" for number in range(len(fields)))
    listed = [{"filepath": name, "_media_type": "image", **more} for name, more in zip(names, fields, strict=True)]
    put_json("samples.json", {"samples": listed})
    put_json("metadata.json", {"sample_fields": [], **metadata})


def classified(label):
    return {"_cls": "Classification", "label": label}


def stored(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return {"$binary": {"base64": base64.b64encode(zlib.compress(stream.getvalue())).decode(), "subType": "00"}}


def test_indices_name_the_classes_in_their_own_order_in_each_splits_folder():
    labels_json({"a.1": 0, "sub/b": {"label": 2, "confidence": None}, "c": None}, ["zebra", "ox", "ant"], "train/")
    labels_json({"a.1": 0}, ["ant"], "test/")
    plan, scan = planned()
    assert (plan.source, sorted(scan.classes)) == ("fiftyone", ["ant", "zebra"])
    assert {item.source: (item.label, item.split) for item in scan.items} == {
        "train/data/a.1.png": ("zebra", "train"),
        "train/data/sub/b.png": ("ant", "train"),
        "test/data/a.1.png": ("ant", "eval"),
    }
    assert reasons(plan) == {"train/data/c.png": "its label is null"}
    assert planned("data/train/labels.json")[1].classes == ["zebra", "ant"]


@pytest.mark.parametrize("index", [1, 1.0, "1"])
def test_labels_that_a_script_saved_again_keep_their_classes(index):
    photos(["data/a.png"])
    put_json("labels.json", {"labels": {"a": index}, "classes": ["ant", "ox"]})
    assert labels() == {"data/a.png": "ox"}


def test_lists_of_classes_are_tags():
    labels_json({"a": ["x"], "b": ["x", "y"]})
    assert labels() == {"data/a.png": '["x"]', "data/b.png": '["x", "y"]'}


def test_detections_are_boxes():
    labels_json({"a": [], "b": [{"label": 0, "bounding_box": [0.25, 0.5, 0.5, 0.25]}], "c": []}, ["cat"])
    data = Data("data")
    scan = FiftyOne().scan(fetch.tree(data, Path("scratch")), data, Path("scratch"))
    assert [boxes.unpacked(item.label) for item in scan.items] == [[], [boxes.Box("cat", 0.25, 0.5, 0.75, 0.75)], []]


def test_an_index_beyond_the_classes_is_refused():
    labels_json({"a": 2}, ["cat"])
    with pytest.raises(InputError, match=r"entry a .* the label is 2, and there are 1 classes"):
        planned()


def test_samples_give_their_ground_truth_with_splits_from_their_tags():
    others = {"weather": classified("rain"), "predictions": classified("ox")}
    samples(
        {"tags": ["hard", "train"], "ground_truth": classified("zebra"), **others},
        {"tags": ["validation"], "ground_truth": classified("ant")},
        {"tags": ["test"], "ground_truth": None, **others},
        classes={"ground_truth": ["zebra", "ant"]},
    )
    plan, scan = planned()
    assert [(item.label, item.split) for item in scan.items] == [("zebra", "train"), ("ant", "eval")]
    assert scan.classes == ["zebra", "ant"]
    assert list(reasons(plan)) == ["data/2.png"]


def test_other_fields_are_asked_about_and_predictions_are_not_taken_unasked():
    samples({"kind": classified("ant"), "weight": {"_cls": "Regression", "value": 0.0}})
    assert [labels(answer=answer)["data/0.png"] for answer in readings()] == ["ant", "0.0"]
    samples({"predictions": classified("ant")})
    assert [labels(answer=answer)["data/0.png"] for answer in readings()] == ["ant"]


@pytest.mark.parametrize(
    "label",
    [
        {"_cls": "Segmentation", "mask": stored(MASK)},
        {"_cls": "Segmentation", "mask_path": "fields/0.png"},
        {"_cls": "Detection", "label": "car", "bounding_box": [0.5, 0.25, 0.5, 0.5], "mask": stored(np.ones((2, 2)))},
        {
            "_cls": "Polyline",
            "label": "car",
            "filled": True,
            "points": [[[0.5, 0.25], [1, 0.25], [1, 0.75], [0.5, 0.75]]],
        },
    ],
)
def test_each_form_of_a_mask_gives_the_same_pixels(label):
    samples({"ground_truth": label}, default_mask_targets={"3": "car"})
    put("data/fields/0.png", encoded(MASK[..., None]))
    _, scan = planned()
    assert scan.classes == ["background", "car"]
    assert (pixels_of(scan, "car") == (MASK == 3)).all()


def test_a_manifest_gives_the_paths_of_images_that_were_not_copied():
    photos(["originals/lid.png"])
    put_json("labels.json", {"classes": None, "labels": {"lid": "worn"}})
    put_json("data.json", {"lid": "/home/me/originals/lid.png"})
    assert labels() == {"originals/lid.png": "worn"}


def test_a_stated_class_without_any_box_is_no_tag():
    labels_json({"a": [], "b": [{"label": 1, "bounding_box": [0.25, 0.5, 0.5, 0.25]}]}, ["ox", "cat"])
    assert planned(task="tagging")[1].classes == ["cat"]
