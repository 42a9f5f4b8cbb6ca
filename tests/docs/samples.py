"""Tiny data under the names that the pages use, and the settings that make training on it quick."""

import shutil
from pathlib import Path

import numpy as np

from tests import making, making_boxes, making_defects, making_targets
from tests.making import put

_PATTERNS = {"cat": "bars", "dog": "dots"}
_DEFAULT_SETTINGS = {"train.preset": "quick", "train.epochs": 3}
# What a sample needs, beyond the default, for its model to pass the gate.
_SETTINGS = {
    "tagged": {"train.epochs": 12},
    "angles": {"train.epochs": 12},
    "tiles": {"train.epochs": 6, "train.model": "unet"},
    "cells": making_boxes.QUICK | {"train.epochs": 6},
    "bottles": making_defects.QUICK,
    "good-parts": making_defects.QUICK,
    "pairs": {"train.epochs": 8},
    "clean": {"train.epochs": 50},
    "recordings": making.SPEECH,
    "sounds": {"train.model": "fast"},
    "daily": {"data.settle_seconds": 0},
}


def tiny_settings(data_path: str) -> dict[str, object]:
    return _DEFAULT_SETTINGS | _SETTINGS.get(Path(data_path).name, {})


def make_all() -> None:
    """Writes every sample into the current folder."""
    random = np.random.default_rng(0)
    _classification(random)
    _segmentation(random)
    _restoration()
    _audio(random)
    shutil.move(making_targets.tagged(), "tagged")
    shutil.move(making_targets.measured(), "angles")
    shutil.move(making_boxes.boxed(), "cells")
    making_defects.inspected("bottles")
    making_defects.parts("good-parts", 80)


def _image(label, random):
    return making.shape(_PATTERNS[label], random)


def _classification(random):
    for folder in ("photos", "other-photos", "daily/2026-12-01", "daily/2027-01-01"):
        for label in _PATTERNS:
            for number in range(60):
                put(f"{folder}/{label}/{number}.png", _image(label, random))
    for number in range(10):
        put(f"more-cats/more-{number}.png", _image("cat", random))
    Path("photos/cat/1.png").unlink()
    put("photos/cat/1.jpg", making.encoded(_image("cat", random), "JPEG"))
    for file in ("new.jpg", "cat.jpg", "new/1.jpg", "new/2.jpg", "incoming/1.jpg", "incoming/2.jpg"):
        put(file, making.encoded(_image("cat", random), "JPEG"))
    making.by_camera("parts", cameras=("north", "south"))

    arrays = {}
    for split, count in (("train", 120), ("test", 36)):
        labels = np.arange(count) % len(making.CLASSES)
        arrays[f"x_{split}"] = np.stack([making.shape(making.CLASSES[label], random) for label in labels])
        arrays[f"y_{split}"] = labels
    np.savez("fashion.npz", **arrays)


def _segmentation(random):
    for number in range(100):
        image, mask = making_targets.marked(random, (32, 32))
        mask[mask == 2] = 7
        put(f"tiles/images/{number}.png", image)
        put(f"tiles/masks/{number}.png", mask)


def _restoration():
    for number in range(100):
        target = making.scene(number)
        noisy = making.noisy(target, number)
        for file in (f"pairs/input/{number}.png", f"haze/smoky/{number}.png", f"edits/{number}_before.png"):
            put(file, noisy)
        for file in (f"pairs/target/{number}.png", f"haze/air/{number}.png", f"edits/{number}_after.png"):
            put(file, target)
        # Sharp edges, which a model enlarges better than bicubic interpolation does.
        put(f"clean/{number}.png", np.where(target > 128, 200, 50).astype(np.uint8))


def _audio(random):
    for label, pitch in (("siren", 900), ("bark", 200)):
        for number in range(50):
            put(f"sounds/{label}/{number}.wav", making.sound(making_targets.tone(pitch, random)))
    put("new.wav", making.sound(making_targets.tone(900, random)))
    making.speech("recordings")
    put("clip.wav", making.sound(making.spoken("az")))
