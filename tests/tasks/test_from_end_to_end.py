"""Tags, numbers, masks and classes of sound, each from its files to every way of asking the model."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests import making, making_targets
from tests.making import failed, put
from tests.modalities.test_second_loader import compare_with_java, jars  # noqa: F401
from tests.serving.server.hosting import b64, hosted
from tests.serving.server.test_page_in_browser import open_page  # noqa: F401
from tests.tasks.classification import tiny

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("targets")]


def pushed(data, task, epochs, formats, **settings):
    first = sorted(data.glob("in/test1?.*"))
    for file in first:
        put(Path("new", file.name), file.read_bytes())
    usual = {"train.preset": "quick", "train.epochs": epochs, "gate.slices": "camera", "infer.path": "new"}
    summary = tfmill.run(data, workdir="work", settings=usual | {"export.formats": formats} | settings)
    assert (summary["task"], summary["status"], failed(summary)) == (task, "pushed", {})
    assert [one["value"] for one in summary["slices"]] == ["north", "south"]
    assert (summary["inference"]["scored"], summary["inference"]["failed"]) == (10, 0)
    assert tfmill.evaluate("work", data)["metrics"] == pytest.approx(summary["metrics"], abs=1e-4)
    return summary, Path(summary["report"]).read_text(), Path(summary["model"], "assets.extra")


def rows(file):
    return list(csv.DictReader(Path(file).read_text().splitlines()))


def test_tags(open_page, jars):  # noqa: F811
    summary, report, extra = pushed(data := making_targets.tagged(), "tagging", 12, "onnx")
    assert (summary["metrics"]["macro_f1"] > 0.9, "Scores by tag" in report) == (True, True)
    assert len(making.card(summary["model"])["tuned"]["thresholds"]) == 3
    pixels = np.full((16, 16, 3), 35, np.uint8)
    plain = put("plain.png", pixels + making.noise(0, pixels.shape) // 8)
    pixels[2:6, 2:6, 0] = pixels[9:13, 9:13, 2] = 185
    for model in ("work", extra / "model.onnx"):
        assert [one["labels"] for one in tfmill.predict(model, [put("two.png", pixels), plain], csv="a.csv")] == [
            ["blue", "red"],
            [],
        ]
    assert [row["labels"] for row in rows("a.csv")] == ["blue, red", ""]
    assert "labels" in rows(summary["inference"]["table"])[0]
    assert compare_with_java(jars, "work") == 3
    with hosted("work") as server:
        assert server.post(json={"instances": [b64(Path("two.png"))]}).json()["predictions"][0]["labels"] == "blue, red"
        (page := open_page(server)).set_input_files("#file", "two.png")
        assert page.inner_text(".said") == "blue, red"
    (data / "labels.csv").write_text((data / "labels.csv").read_text().replace("green", ""))
    again = tfmill.run(data, workdir="work", settings={"train.model": "linear", "train.epochs": 1})
    assert "knows green" in failed(again)["lost_classes"]


def test_numbers(open_page, jars):  # noqa: F811
    summary, report, extra = pushed(making_targets.measured(), "regression", 15, "tflite")
    assert (summary["metrics"]["mae"] < 80, summary["metrics"]["r2"] > 0.9) == (True, True)
    assert all(text in report for text in ("Predictions against targets", "Largest errors", "are not flipped"))
    file = put("new.png", making_targets.slanted(0.4, np.random.default_rng(1)))
    for model in ("work", extra / "model.tflite"):
        assert tfmill.predict(model, [file], csv="a.csv")[0]["value"] == pytest.approx(5_000_400, abs=150)
    assert float(rows("a.csv")[0]["value"]) == pytest.approx(5_000_400, abs=150)
    assert compare_with_java(jars, "work") == 3
    with hosted("work") as server:
        (page := open_page(server)).set_input_files("#file", file)
        assert page.inner_text(".said").startswith("5,000,")


def test_masks(open_page, jars):  # noqa: F811
    summary, report, extra = pushed(
        making_targets.masked(), "segmentation", 4, "keras", **{"data.rename": {"1": "rust"}}
    )
    assert (summary["classes"], summary["metrics"]["miou"] > 0.75) == (["0", "rust", "2"], True)
    assert "The photo, its mask, and the model" in report
    assert "(the lowest iou is " in summary["checks"][0]["text"]
    pixels, mask = (
        part.repeat(3, 0).repeat(5, 1) for part in making_targets.marked(np.random.default_rng(1), (32, 32))
    )
    for model in ("work", extra / "model.keras"):
        (answer,) = tfmill.predict(model, [put("large.bmp", making.encoded(pixels, "BMP"))], out="out")
        said = np.asarray(Image.open("out/large.png"))
        assert (said.shape, (said == mask)[3:].mean() > 0.95) == ((96, 160), True)
        assert answer["shares"]["rust"] == (said == 1).mean()
    assert compare_with_java(jars, "work") == 3
    with hosted("work") as server:
        assert server.post(json={"instances": [b64(Path("large.bmp"))]}).json()["predictions"][0]["b64"]
        (page := open_page(server)).set_input_files("#file", "large.bmp")
        assert page.locator("#answer canvas").evaluate("canvas => [canvas.height, canvas.width]") == [96, 160]
        assert "rust" in page.inner_text("#answer")


def test_classes_of_sound(open_page, jars):  # noqa: F811
    settings = {"train.model": "fast"}
    summary, report, extra = pushed(
        making_targets.sounded(), "classification", 15, "onnx,keras,tflite-int8", **settings
    )
    assert (summary["metrics"]["accuracy"] > 0.9, "<audio" in report) == (True, True)
    beep = np.pad(making_targets.tone(900, np.random.default_rng(1), 44_100), (60_000, 20_000))
    file = put("long.wav", making.sound(np.stack([beep, beep], 1), 44_100))
    for model in ("work", extra / "model.onnx"):
        assert tfmill.predict(model, [file])[0]["label"] == "beep"
    assert compare_with_java(jars, "work") == 3
    with hosted("work") as server:
        assert server.post(json={"instances": [b64(file)]}).json()["predictions"][0]["label"] == "beep"
        (page := open_page(server)).set_input_files("#file", file)
        assert page.inner_text(".said") == "beep"


@pytest.mark.parametrize(
    ("make", "metric", "least"), [(making_targets.tagged, "map", 0.8), (making_targets.measured, "r2", 0.5)]
)
def test_each_target_gets_a_pretrained_backbone(make, metric, least):
    settings = {"train.model": tiny.dinov2(Path("tiny")), "train.preset": "quick"}
    summary = tfmill.run(make(), workdir="work", settings=settings)
    assert (summary["status"], summary["metrics"][metric] > least) == ("pushed", True)
    assert making.card(summary["model"])["backbone"]["name"].endswith("tiny")


@pytest.mark.parametrize(
    ("make", "epochs"), [(making_targets.tagged, 12), (making_targets.measured, 15), (making_targets.masked, 4)]
)
def test_a_second_span_is_trained_on_and_compared(make, epochs):
    settings = {"train.preset": "quick", "train.epochs": epochs, "data.settle_seconds": 0}
    Path("spans").mkdir()
    for number in (1, 2):
        make(seed=number).rename(f"spans/span-{number}")
        summary = tfmill.run("spans", workdir="work", settings=settings)
    assert [span["cached"] for span in summary["spans"]] == [True, False]
    assert (summary["status"], failed(summary)) == ("pushed", {})
    assert any("version 1" in check["text"] for check in summary["checks"])
