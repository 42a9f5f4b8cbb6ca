import csv
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import tfmill
from tests import making_targets, tiny_audio
from tests.making import put, sound
from tfmill import InputError
from tfmill.base import limits
from tfmill.config.settings import Train
from tfmill.modalities.audio.audio_spec import AudioSpec
from tfmill.models import model_selection
from tfmill.store.results import ResolvedModel

PITCHES = {"low": 400, "middle": 1200, "high": 3000}


@pytest.mark.parametrize(
    ("rate", "seconds", "examples", "preset", "models"),
    [
        (16_000, 1.0, 30, "standard", ["hf://openai/whisper-tiny"]),
        (44_100, 5.0, 300, "standard", ["hf://openai/whisper-tiny", "fast"]),
        (8000, 5.0, 300, "best", ["hf://openai/whisper-tiny", "fast", "hf://openai/whisper-small"]),
        (192_000, 1.0, 30, "standard", ["fast"]),
        (192_000, 1.0, 300, "standard", ["fast", "hf://openai/whisper-tiny"]),
        (16_000, 45.0, 300, "standard", ["fast"]),
    ],
)
def test_audio_is_pretrained_by_default_where_a_backbone_can_hear_it(rate, seconds, examples, preset, models):
    spec = AudioSpec((100, 40, 1), rate, seconds, whole=True)
    resolved = ResolvedModel(model=model_selection.suggest(spec, 2, examples).model)
    resolved = model_selection.with_rivals(resolved, spec, examples, Train(preset=preset))
    assert [candidate.model for candidate in resolved.candidates()] == models


@pytest.mark.slow
def test_a_probe_on_audio_gives_all_that_one_on_images_does(cli, monkeypatch):
    random = np.random.default_rng(0)
    for split, count in (("train", 30), ("test", 22)):
        for name, pitch in PITCHES.items():
            for number in range(count):
                tone = making_targets.tone(3000 if (split, name, number) == ("train", "low", 0) else pitch, random)
                put(f"data/{split}/{name}/{number}.wav", sound(np.tile(tone, 3 if number == 1 else 1)))
    settings = {"train.model": tiny_audio.whisper("whisper"), "data.seconds": 0.25, "export.formats": "onnx,tflite"}
    summary = tfmill.run("data", workdir="work", settings=settings)
    assert (summary["status"], summary["metrics"]["accuracy"] > 0.95) == ("pushed", True)
    assert [export["agreement"] for export in summary["exports"].values()] == [1, 1]
    tfmill.export("work", "tflite-int8", out="out")
    tensors = Interpreter("out/model-int8.tflite").get_tensor_details()
    types = {tuple(tensor["shape"]): tensor["dtype"] for tensor in tensors}
    assert (types[202, 3, 1, 80], types[32, 3, 1, 80]) == (
        np.float32,
        np.int8,
    )  # the Fourier basis, and the first layer
    assert "train/low/0.wav" in Path(summary["report"]).read_text().partition("may be")[2]

    usual, strange = tfmill.predict("work", ["data/test/low/5.wav", random.normal(0, 0.3, 2000)])
    assert (usual["label"], usual["unsure"], strange["unsure"]) == ("low", False, True)
    (explained,) = tfmill.explain("work", ["data/test/high/1.wav"], out="maps")
    assert (Image.open(explained["out"]).size, explained["end"] - explained["start"]) == (
        (640, 192),
        pytest.approx(0.25, abs=0.011),
    )

    monkeypatch.setattr(limits, "CLIP_SECONDS", 3)
    times = np.arange(32_000) / 8000
    put(
        "long.wav",
        sound(0.4 * np.sin(2 * np.pi * np.where(times < 2, 400, 3000) * times) + random.normal(0, 0.01, 32_000)),
    )
    assert "--times" in tfmill.predict("work", ["long.wav"])[0]["error"]
    assert cli("predict", "work", "long.wav", "--times", "--csv", "windows.csv").status == 0
    rows = list(csv.DictReader(Path("windows.csv").read_text().splitlines()))
    assert (rows[0]["start"], rows[-1]["end"]) == ("0.000", "4.000")
    assert {row["label"] for row in rows if float(row["end"]) <= 2} == {"low"}
    assert {row["label"] for row in rows if float(row["start"]) >= 2} == {"high"}


def test_times_are_for_audio(pushed):
    with pytest.raises(InputError, match="--times is for audio"):
        tfmill.predict(pushed.workdir, [np.zeros((12, 12, 3), np.uint8)], times=True)
