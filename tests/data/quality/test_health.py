import io
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests import making
from tests.making import encoded, photo, put, scene

CHANGES = {
    "recompressed": lambda p: np.asarray(Image.open(io.BytesIO(encoded(p, "JPEG", quality=50)))),
    "resized": lambda p: np.asarray(Image.fromarray(p).resize((48, 48))),
    "shifted": lambda p: np.roll(p, (2, -1), (0, 1)),
    "brightened": lambda p: (p * 1.1 + 20).clip(0, 255).astype(np.uint8),
    "cropped": lambda p: p[1:27, 4:31],
    "padded": lambda p: np.pad(p, [(3, 3), (3, 3), (0, 0)], "edge"),
    "mirrored": lambda p: p[:, ::-1],
    "recoloured": lambda p: (p * [0.6, 1, 0.8]).astype(np.uint8),
    "relit": lambda p: (255 * (p / 255) ** 0.6 * np.linspace(0.4, 1, 32)[:, None]).astype(np.uint8),
    "same": lambda p: p,
}


def test_near_duplicates_that_leak_are_found_and_nothing_else():
    for seed in range(200):
        put(f"data/{'train' if seed < 150 else 'test'}/{seed % 2}/{seed}.png", photo(seed))
    for seed, (name, change) in enumerate(CHANGES.items()):
        put(f"data/test/{seed % 2}/{name}.png", change(photo(seed)))
    leaks = {leak["eval"]: leak["train"] for leak in tfmill.check("data")["leaks"]}
    assert leaks == {f"test/{seed % 2}/{name}.png": f"train/{seed % 2}/{seed}.png" for seed, name in enumerate(CHANGES)}


def test_check_reports_class_counts_duplicates_conflicts_and_blanks(cli):
    for seed in range(8):
        put(f"data/train/a/{seed}.png", photo(seed))
    put("data/train/a/twin.bmp", encoded(photo(1), "BMP"))
    put("data/train/b/other.png", photo(2))
    put("data/test/a/white.png", np.full((40, 32, 3), 255, np.uint8))
    put("data/test/b/dim.png", scene(99, (32, 32)) // 32)
    put("data/test/b/broken.png", b"")
    health = cli("check", "data", "--json").json
    assert (health["counts"]["train"], health["imbalance"]) == ({"a": 9, "b": 1}, 9)
    assert (health["sizes"], health["formats"]) == ({"32x32": 11, "32x40": 1}, {"PNG": 11, "BMP": 1})
    assert sorted(health["copies"]) == [["train/a/1.png", "train/a/twin.bmp"], ["train/a/2.png", "train/b/other.png"]]
    assert [conflict["labels"] for conflict in health["conflicts"]] == [["a", "b"]]
    assert (health["blank"], health["nearly_blank"]) == (["test/a/white.png"], ["test/b/dim.png"])
    assert set(health["findings"]) == {"conflicts", "copies", "blank", "unreadable", "imbalance"}
    assert [cli("check", "data", "--set", f"health.stop_on={kind}").status for kind in ("leaks", "blank")] == [0, 2]


def test_speech_gets_durations_rates_silence_and_the_alphabet():
    making.speech("data", [("train", 6), ("test", 2)])
    put("data/clips/train0.wav", making.sound(np.zeros(32_000), 16_000))
    health = tfmill.check("data")
    assert (health["blank"], health["rates"]) == (["clips/train0.wav"], {"8000": 7, "16000": 1})
    assert (health["seconds"]["longest"], "".join(health["alphabet"])) == (2, " <az")


def test_a_finding_can_stop_the_run_which_still_gets_a_report(pushed):
    shutil.copy(
        next(pushed.data.glob("train/bars/*")), Path(shutil.copytree(pushed.data, "data"), "test/bars/<b>leak.png")
    )
    with pytest.raises(tfmill.InputError, match=r"(?s)health.stop_on.*1 held-out example .* is a copy"):
        tfmill.run("data", workdir="work", settings={"health.stop_on": ["leaks"]})
    (run,) = tfmill.runs("work")
    page = Path(run["report"]).read_text()
    assert (run["status"], "The run failed" in page) == ("failed", True)
    assert "&lt;b&gt;leak.png" in page and "<b>leak" not in page


def test_the_report_needs_nothing_else_and_has_every_part(pushed):
    page = Path(pushed.summary["report"]).read_text()
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    for part in (
        "is now version 1",
        "beats chance",
        "Confusion matrix",
        "Scores by class",
        "Score across runs",
        "tfmill predict",
    ):
        assert part in page


def test_check_says_when_a_run_would_stop():
    making.class_folders("data", counts=[("", 3)])
    (warning,) = tfmill.check("data", settings={"data.group_by": "folder", "data.eval_share": 0.001})["warnings"]
    assert "grouped by folder, which makes 3 groups" in warning
