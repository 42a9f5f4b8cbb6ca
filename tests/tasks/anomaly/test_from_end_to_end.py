"""An anomaly detector, from its files to every way of asking it."""

import base64
import csv
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests import making_defects
from tests.making import failed, put
from tests.making_defects import QUICK, part, parts
from tests.modalities.test_second_loader import compare_with_java, jars  # noqa: F401
from tests.serving.server.hosting import b64, hosted
from tests.serving.server.test_page_in_browser import open_page  # noqa: F401
from tests.tasks.classification import tiny

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("anomaly")]


def assert_shows(heat_map, mask):
    assert heat_map.shape == mask.shape
    assert heat_map[mask > 0].mean() > 128 > np.median(heat_map)


def decoded(entry):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(entry["b64"]))))


def test_real_defects(cli, open_page, jars):  # noqa: F811
    data = making_defects.inspected()
    pixels, mask = (each.repeat(3, 0).repeat(2, 1) for each in part(np.random.default_rng(1), "hole"))
    bad, good = put("new/bad.png", pixels), put("new/fine.png", (data / "train/good/1.png").read_bytes())
    settings = QUICK | {"infer.path": "new", "export.formats": "onnx,tflite", "gate.min.recall.hole": 0.9}
    summary = tfmill.run(data, workdir="work", settings=settings)
    assert (summary["task"], summary["status"], failed(summary)) == ("anomaly", "pushed", {})
    assert (summary["metrics"]["auroc"], summary["metrics"]["pixel_auroc"] > 0.95) == (1, True)
    assert tfmill.evaluate("work", data)["metrics"] == pytest.approx(summary["metrics"], abs=1e-4)
    assert list(tfmill.evaluate("work", parts("later", 12))["metrics"]) == ["false_alarm_rate"]
    report = Path(summary["report"]).read_text()
    assert all(title in report for title in ("Scores by kind of defect", "Defects that are found"))
    rows = csv.DictReader(Path(summary["inference"]["table"]).read_text().splitlines())
    assert [(row["path"], row["anomalous"]) for row in rows] == [("bad.png", "true"), ("fine.png", "false")]

    extra = Path(summary["model"], "assets.extra")
    for model in (extra / "model.onnx", extra / "model.tflite", "work"):
        assert [answer["anomalous"] for answer in tfmill.predict(model, [bad, good], out="heat")] == [True, False]
        assert_shows(np.asarray(Image.open("heat/bad.png")), mask)
    (answer,) = tfmill.predict("work", [bad])
    assert list(answer) == ["path", "anomalous", "score"]
    assert "fine.png  good" in cli("predict", "work", "new").out
    assert compare_with_java(jars, "work") == 3

    with hosted("work") as server:
        (served,) = server.post(json={"instances": [b64(bad)]}).json()["predictions"]
        (uploaded,) = server.upload(bad).json()["predictions"]
        assert [served["score"], uploaded["score"]] == pytest.approx([answer["score"]] * 2, rel=0.02)
        assert_shows(decoded(served["heat_map_bytes"]), mask)
        assert np.abs(decoded(served["heat_map_bytes"]).astype(int) - decoded(uploaded["heat_map_bytes"])).max() < 5
        (page := open_page(server)).set_input_files("#file", bad)
        assert page.inner_text(".said") == "Anomalous"
        at = "(canvas, [y, x]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
        red, green, *_ = page.locator("#answer canvas").evaluate(at, np.argwhere(mask).mean(0).tolist())
        assert red > green + 100


def test_good_images_alone_and_then_with_the_first_defects():
    parts("data/good", 80)
    put("data/good/slipped.png", part(np.random.default_rng(3), "glare")[0])
    settings = QUICK | {"data.task": "anomaly", "export.formats": "onnx"}
    first = tfmill.run("data", workdir="work", settings=settings)
    assert (first["status"], first["metrics"]["synthetic_auroc"] > 0.9) == ("pushed", True)
    assert "on synthetic defects alone" in first["checks"][0]["text"]
    assert "Synthetic defects that are found" in Path(first["report"]).read_text()
    assert tfmill.check("data", settings=settings)["suspect_labels"][0]["path"] == "slipped.png"
    with pytest.raises(tfmill.InputError, match="nothing to search for"):
        tfmill.run("data", workdir="work", settings=settings | {"tune.trials": 2})

    parts("data/good", 90, seed=1), parts("data/hole", 10, "hole")
    second = tfmill.run("data", workdir="work", settings=QUICK)
    assert (second["status"], second["metrics"]["recall"]) == ("pushed", 1)
    assert any("auroc" in check["text"] and "version 1" in check["text"] for check in second["checks"])


def test_a_long_thin_part_in_tiles_on_a_backbone():
    data = making_defects.inspected(good=12, size=(96, 4096))
    settings = {"train.model": tiny.dinov2(Path("tiny")), "export.formats": "onnx,tflite", "train.preset": "quick"}
    summary = tfmill.run(data, workdir="work", settings=settings)
    assert (summary["status"], summary["metrics"]["pixel_auroc"] > 0.85) == ("pushed", True)  # with random weights
