"""The views that a segmentation network is trained on, and the size at which they are stored."""

from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making, making_targets
from tests.making import converted, put
from tests.tasks.classification import tiny
from tfmill.modalities.image import framing, mask_codec
from tfmill.tasks.segmentation import sizing


def test_a_mask_stays_on_its_pixels_and_gets_no_new_id():
    random = np.random.default_rng(0)
    mask = random.choice(np.uint8([1, 9]), (6, 8)).repeat(16, 0).repeat(16, 1)
    views = framing.Framing((64, 96), ("flip", "flip_vertical", "shift", "crop"))
    widths = set()
    for numbers in random.random((60, framing.NUMBERS)):
        placement = views.place(mask.shape, None, numbers)
        ids, pixels = placement.of_mask(mask, mask_codec.IGNORED), placement.of_pixels(mask[..., None] * 20)[..., 0]
        assert set(ids.flat) <= {1, 9, mask_codec.IGNORED}
        assert np.mean(np.abs(np.where(ids == mask_codec.IGNORED, 0, ids * 20) - pixels) < 85) > 0.99
        widths.add(round(placement.window[2] - placement.window[0]))
    assert min(widths) < 80 < 115 < max(widths)


def with_line(width, size=(1500, 2000)):
    mask = np.zeros(size, np.uint8)
    mask[100:900, 300 : 300 + width] = 1
    return mask


@pytest.mark.parametrize(
    ("width", "classes", "stored"),
    [(200, 2, (432, 576)), (8, 2, (752, 1008)), (2, 2, (1504, 2000)), (2, 150, (576, 768))],
)
def test_a_large_image_keeps_what_its_thinnest_class_needs(width, classes, stored):
    assert sizing.stored_size((1500, 2000), [with_line(width)] * 3, classes) == stored


def test_a_small_image_is_enlarged_only_for_a_thin_class():
    size = (352, 1024 // 3)
    assert sizing.stored_size(size, [with_line(30, size)], 2) == (352, 336)
    assert sizing.stored_size(size, [with_line(2, size)], 2) == (528, 496)


def scratched(count):
    """Large images, of which a scratch takes three pixels across."""
    random = np.random.default_rng(0)
    for number in range(count):
        mask = np.zeros((640, 704), np.uint8)
        for top, left in random.integers(0, 500, (6, 2)):
            mask[top : top + 100, left : left + 3] = 255
        split = "test" if number % 2 else "train"
        put(f"data/{split}/images/{number}.png", random.integers(0, 60, mask.shape, np.uint8) + mask // 2)
        put(f"data/{split}/masks/{number}.png", mask)


def test_conversion_measures_the_masks():
    scratched(4)
    assert converted("data")[1]["train"][0]["width"] == 704


@pytest.mark.slow
def test_thin_scratches_are_found_in_tiles():
    scratched(16)
    settings = {"train.model": tiny.dinov2(Path("tiny")), "train.preset": "quick", "export.formats": "onnx,keras"}
    summary = tfmill.run("data", workdir="work", settings=settings)
    assert (summary["status"], summary["details"]["iou.foreground"] > 0.9) == ("pushed", True)
    assert any("4 tiles" in note for note in summary["trained"]["notes"])
    assert making.card(summary["model"])["backbone"]["name"].endswith("tiny")


@pytest.mark.slow
def test_the_backbone_is_fine_tuned_under_the_strategy():
    backbone = tiny.dinov2(Path("tiny"))
    settings = {"train.model": backbone, "train.freeze": False, "train.devices": 2, "train.preset": "quick"}
    summary = tfmill.run(making_targets.masked(), workdir="work", settings=settings | {"train.epochs": 4})
    assert (summary["status"], summary["metrics"]["miou"] > 0.8) == ("pushed", True)
    assert 0 < tiny.largest_change(backbone, summary["model"]) < 0.01
