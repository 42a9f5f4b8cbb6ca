"""A detector, from its files to every way of asking it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from pycocotools.coco import COCO

import tfmill
from tests import making, making_boxes
from tests.making import failed, put
from tests.making_boxes import QUICK, blocks
from tests.modalities.test_second_loader import compare_with_java, jars  # noqa: F401
from tests.serving.server.hosting import b64, hosted
from tests.serving.server.test_page_in_browser import open_page  # noqa: F401
from tests.tasks.classification import tiny
from tfmill.tasks.detection import geometry

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("detection")]


def assert_finds(objects, labels, boxes):
    overlaps = geometry.iou(np.array([edges for _, *edges in objects], float), np.array(boxes))
    assert (len(boxes), overlaps.max(1).min() > 0.6) == (len(objects), True)
    assert [labels[best] for best in overlaps.argmax(1)] == [name for name, *_ in objects]


def unzipped(prediction):
    return ([one[key] for one in prediction["detections"]] for key in ("label", "box"))


def turned_photo():
    """It is larger and of another shape than the training images, and lies on its side."""
    pixels, objects = blocks(np.random.default_rng(5), (32, 64))
    exif = Image.Exif()
    exif[274] = 6
    stored = Image.fromarray(pixels.repeat(5, 0).repeat(5, 1)).transpose(Image.Transpose.ROTATE_90)
    file = put("new/turned.jpg", making.encoded(stored, "JPEG", exif=exif, quality=95))
    return file, [(name, *(5 * edge for edge in edges)) for name, *edges in objects]


def test_boxes(cli, open_page, jars):  # noqa: F811
    data = making_boxes.boxed()
    lines = (data / "boxes.csv").read_text().splitlines()
    forgotten = [next(line for line in lines if line.startswith(f"in/test{number}.png")) for number in (0, 4, 8)]
    put(data / "boxes.csv", "\n".join(line for line in lines if line not in forgotten))
    file, objects = turned_photo()
    empty = put("new/void.png", blocks(np.random.default_rng(6), count=0)[0])
    settings = QUICK | {"gate.slices": "camera", "infer.path": "new", "export.formats": "onnx,tflite"}
    summary = tfmill.run(data, workdir="work", settings=settings | {"gate.min.ap.red": 0.3})
    assert (summary["task"], summary["status"], failed(summary)) == ("detection", "pushed", {})
    assert (summary["metrics"]["map50"] > 0.85, "ap.red" in summary["intervals"]) == (True, True)
    assert [one["value"] for one in summary["slices"]] == ["north", "south"]
    assert tfmill.evaluate("work", data)["metrics"] == pytest.approx(summary["metrics"], abs=1e-4)
    report = Path(summary["report"]).read_text()
    assert all(title in report for title in ("Scores by class and size", "The annotated boxes, and then"))
    assert "test" in report.partition("Likely gaps in the annotations")[2][:100_000]
    assert [row["path"] for row in csv.DictReader(Path(summary["inference"]["table"]).read_text().splitlines())] == [
        *["turned.jpg"] * 2,
        "void.png",
    ]

    extra = Path(summary["model"], "assets.extra")
    for model in (extra / "model.onnx", extra / "model.tflite", "work"):
        found, nothing = tfmill.predict(model, [file, empty])
        assert_finds(objects, *unzipped(found))
        assert nothing == {"path": str(empty), "detections": []}
    served = tf.saved_model.load(summary["model"]).signatures["serving_default"]
    outputs = served(image_bytes=tf.constant([file.read_bytes(), empty.read_bytes()]))
    assert (outputs["count"].numpy().tolist(), outputs["class_ids"].numpy()[1].tolist()) == ([2, 0], [-1, -1])
    assert outputs["boxes"].numpy()[0] == pytest.approx(np.array([one["box"] for one in found["detections"]]), abs=0.02)
    assert compare_with_java(jars, "work") == 3

    printed = cli("predict", "work", "new", "--out", "found")
    assert (printed.status, "no object" in printed.out) == (0, True)
    assert Image.open("found/turned.jpg.boxes.jpg").size == (320, 160)
    rows = list(csv.DictReader(Path("found/predictions.csv").read_text().splitlines()))
    edges = [[float(row[edge]) for edge in ("left", "top", "right", "bottom")] for row in rows[:2]]
    assert_finds(objects, [row["label"] for row in rows], edges)
    coco = COCO("found/predictions.coco.json")
    assert [(image["width"], len(coco.imgToAnns[number])) for number, image in coco.imgs.items()] == [(320, 2), (64, 0)]
    assert json.loads(Path("found/predictions.coco.json").read_text())["annotations"][0]["bbox"][:2] == edges[0][:2]

    with hosted("work") as server:
        (answer,) = server.post(json={"instances": [b64(file)]}).json()["predictions"]
        assert_finds(objects, answer["labels"], answer["boxes"])
        (page := open_page(server)).set_input_files("#file", file)
        assert found["detections"][0]["label"] in page.inner_text(".said")
        left, top, _, bottom = (edge * 1024 / 320 for edge in found["detections"][0]["box"])
        on_edge = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
        colour = page.locator("#answer canvas").evaluate(on_edge, [left, (top + bottom) / 2])
        assert colour[:3] in ([255, 40, 40], [40, 120, 255])


def test_a_second_span_is_compared_and_can_be_rolled_back():
    Path("spans").mkdir()
    for number in (1, 2):
        making_boxes.boxed((("train", 36), ("test", 12)), seed=number).rename(f"spans/span-{number}")
        settings = QUICK | {"data.settle_seconds": 0, "train.epochs": 4, "train.warm_start": True}
        summary = tfmill.run("spans", workdir="work", settings=settings)
    assert (summary["status"], [span["cached"] for span in summary["spans"]]) == ("pushed", [True, False])
    assert any("map" in check["text"] and "version 1" in check["text"] for check in summary["checks"])
    file, _ = turned_photo()
    tfmill.rollback("work")
    assert tfmill.predict("work", [file]) == tfmill.predict("work/serving/1", [file])


def test_hundreds_of_small_objects_are_found_in_tiles_on_a_frozen_backbone():
    making_boxes.boxed((("train", 8), ("test", 8)), size=(640, 704), most=330)
    settings = {"train.model": tiny.dinov2(Path("tiny")), "train.preset": "quick", "export.formats": "onnx"}
    summary = tfmill.run("data", workdir="work", settings=settings | {"train.epochs": 3, "train.devices": 2})
    assert (summary["status"], summary["metrics"]["recall"] > 0.95) == ("pushed", True)
    assert any("4 tiles" in note for note in summary["trained"]["notes"])
    assert summary["trained"]["strategy"].startswith("mirrored")
    assert tiny.largest_change(Path("tiny"), summary["model"]) == 0
    pixels, objects = blocks(np.random.default_rng(9), (640, 704), count=420)
    assert len(tfmill.predict("work", [pixels])[0]["detections"]) == pytest.approx(len(objects), abs=10)


def test_the_backbone_is_fine_tuned_under_the_strategy():
    backbone = tiny.dinov2(Path("tiny"))
    settings = QUICK | {"train.model": backbone, "train.freeze": False, "train.devices": 2, "train.epochs": 4}
    summary = tfmill.run(making_boxes.boxed(), workdir="work", settings=settings)
    assert (summary["status"], summary["metrics"]["map50"] > 0.8) == ("pushed", True)
    assert summary["trained"]["strategy"].startswith("mirrored")
    assert 0 < tiny.largest_change(backbone, summary["model"]) < 0.01
