"""Serving and conversion in a process whose memory the kernel caps."""

import json
import sys
from pathlib import Path

import keras
import pytest

from tests import processes
from tests.making import CLASSES, by_source, class_folders, put, records
from tests.modalities import bound_tasks, oversized
from tfmill.tasks.transcription.networks import SpectrogramNet
from tfmill.training import saving

pytestmark = pytest.mark.slow

# Every thread's stack counts toward the cap, so the cores are fixed. tfmill is told of eight, to decode in as many threads.
CAPPED = """
import json, os, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
os.sched_getaffinity = lambda _: set(range(8))
import tfmill
"""
SERVE = """
import numpy as np
from tfmill.base import Unreadable
from tfmill.io.savedmodel.session import SavedModelSession

def predict(model, name, folder):
    files = np.array([file.read_bytes() for file in folder.iterdir()], object)
    try:
        return len(model("serving_default", {name: files}).popitem()[1])
    except Unreadable as reason:
        return str(reason)

models = {name: SavedModelSession(pathlib.Path("models", name)) for name in os.listdir("models")}
print(json.dumps({one.name: predict(models[name], name, one) for name in models for one in pathlib.Path(name).iterdir()}))
"""


def capped(code):
    return processes.call(sys.executable, "-c", CAPPED + code)


def test_served_models_refuse_or_predict_within_the_cap():
    network = keras.Sequential([keras.Input((224, 224, 3)), keras.layers.GlobalAvgPool2D(), keras.layers.Dense(2)])
    classifier = bound_tasks.classifier(("a", "b"), (224, 224, 3), "crop")
    saving.save(bound_tasks.fitted(network), classifier, Path("models/image_bytes"))
    recognizer = bound_tasks.speech_recognizer(16_000)
    saving.save(bound_tasks.fitted(SpectrogramNet(8, (1,), 3)), recognizer, Path("models/audio_bytes"))
    requests = {
        "image_bytes/too-large": [oversized.png(15_000, 15_000)],
        "image_bytes/at-the-limit": [oversized.png(12_000, 10_000, "RGBA")] * 2,
        "image_bytes/thin": [oversized.png(1_000_000, 1), oversized.png(1, 1_000_000)],
        "audio_bytes/too-long": [oversized.wav(30_000)],
        "audio_bytes/uneven": [oversized.wav(300)] + [oversized.wav(0.1)] * 50,
    }
    for folder, files in requests.items():
        for at, file in enumerate(files):
            put(f"{folder}/{at}", file)
    results = json.loads(capped(SERVE))
    assert "limit of 120,000,000 pixels" in results.pop("too-large")
    assert "limit of 300 seconds" in results.pop("too-long")
    assert results == {"at-the-limit": 2, "thin": 2, "uneven": 51}


def test_several_of_the_largest_images_are_converted_within_the_cap():
    class_folders(Path("data"))
    large = {
        "rgba": oversized.png(15_000, 15_000, "RGBA"),
        "turned": oversized.png(15_000, 15_000, "RGB", extra=oversized.TURNED),
        "deep": oversized.png(15_000, 15_000, "L", 16),
    }
    for name, file in large.items():
        put(f"data/train/{CLASSES[0]}/{name}.png", file)
    capped("tfmill.convert('data', 'out', settings={'data.image_size': 224, 'data.channels': 3})")
    found = by_source(records("out"))
    colours = {name: found[f"train/{CLASSES[0]}/{name}.png"]["pixels"][9, 9].tolist() for name in large}
    assert colours == {"rgba": [213, 212, 211], "turned": [200, 199, 198], "deep": [200] * 3}
