"""What the gate does as new data arrives, in whole runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfmill
from tests.making import CLASSES, LINEAR, class_folders, encoded, failed, put


def run(**settings):
    return tfmill.run("data", workdir="work", settings=LINEAR | {"data.settle_seconds": 0} | settings)


def shuffle(folder):
    random = np.random.default_rng(0)
    for file in sorted(Path(folder).glob("*/*.png")):
        file.rename(Path(folder, random.choice(CLASSES), file.name))


@pytest.mark.slow
def test_a_span_without_splits_is_checked_beside_one_with_three_with_or_without_a_serving_model():
    class_folders("data/span-1", counts=[("train", 40), ("val", 8), ("test", 12)])
    shuffle(class_folders("data/span-2", counts=[("", 30)], seed=2))
    first = run()
    assert "held-out examples of span-2" in failed(first)["new_data"]
    assert first["examples"]["eval"] == 24 and first["examples"]["test"] > 36
    assert run(**{"data.exclude": ["span-2"]})["status"] == "pushed"
    assert "new held-out examples of span-2" in failed(run())["new_data"]


@pytest.mark.slow
def test_swapped_labels_are_refused_even_where_the_old_data_is_gone(serving):
    shutil.rmtree("data")
    class_folders("data", counts=[("", 50)], seed=3)
    for old, new in (("bars", "x"), ("dots", "bars"), ("x", "dots")):
        Path("data", old).rename(Path("data", new))
    assert "version 1 takes most bars for dots, most dots for bars" in failed(run())["new_data"]


@pytest.mark.parametrize("eval_fraction", [0.2, 0.4])
@pytest.mark.slow
def test_images_saved_again_are_never_scored_for_the_model_that_trained_on_them(eval_fraction):
    class_folders("data", counts=[("", 100)], noise=250, size=(16, 16))
    first = run()
    for file in list(Path("data").glob("*/*.png")):
        put(file.with_suffix(".jpg"), encoded(Image.open(file), "JPEG", quality=90))
        file.unlink()
    second = run(**{"data.eval_share": eval_fraction})
    count = int(second["checks"][1]["text"].split(" shared")[0].split()[-1])
    if eval_fraction == 0.2:
        assert (second["status"], count) == ("pushed", first["examples"]["eval"])
    else:  # a new split, of which the serving model trained on four in five
        assert count < second["examples"]["eval"] / 3
    assert tfmill.evaluate("work/serving/1", "data")["examples"] == first["examples"]["eval"]
