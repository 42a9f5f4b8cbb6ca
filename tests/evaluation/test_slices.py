from pathlib import Path

import pytest

import tfmill
from tests.making import FAST, LINEAR, by_camera, failed

SETTINGS = FAST | LINEAR | {"gate.slices": "Camera"}
CAMERAS = ("north",) * 9 + ("south",)
COUNTS = (("train", 150), ("test", 210))


def turned(pixels, camera, split):
    """This camera makes bars of stripes, and stripes of bars."""
    return pixels.transpose(1, 0, 2) if camera == "south" else pixels


def test_a_first_model_that_fails_on_one_slice_is_refused_though_its_total_holds(cli):
    by_camera("data", counts=COUNTS, cameras=CAMERAS, spoil=turned)
    result = cli("run", "data", *(f"--set={key}={value}" for key, value in SETTINGS.items()), "--json")
    summary = result.json
    assert (result.status, summary["metrics"]["accuracy"] > 0.9, list(failed(summary))) == (3, True, ["slice"])
    assert "21 held-out examples with camera = south, accuracy is 0.33" in failed(summary)["slice"]
    assert [(entry["value"], entry["scored_examples"]) for entry in summary["slices"]] == [
        ("north", 189),
        ("south", 21),
    ]
    assert "Scores by camera" in Path(summary["report"]).read_text()


@pytest.mark.slow
def test_spans_are_slices_and_small_ones_get_a_caveat():
    by_camera("data/2027-01-01")
    by_camera("data/2027-02-01", seed=1, counts=(("train", 9), ("test", 6)), cameras=["west"])
    summary = tfmill.run("data", settings=SETTINGS | {"data.settle_seconds": 0})
    counts = {entry["value"]: entry["scored_examples"] for entry in summary["slices"]}
    assert counts == {"east": 15, "north": 15, "south": 15, "west": 6, "2027-01-01": 45, "2027-02-01": 6}
    assert any("to judge camera = west, span = 2027-02-01" in caveat for caveat in summary["caveats"])


@pytest.mark.parametrize(("name", "message"), [("camera", "has no column camera"), ("span", "has no spans")])
def test_a_slice_that_the_data_lacks_is_refused_before_training(name, message, rerun):
    with pytest.raises(tfmill.InputError, match=message):
        rerun({"gate.slices": name, "train.seed": 1})
    assert len(list(Path("work/steps/Trainer").iterdir())) == 1
