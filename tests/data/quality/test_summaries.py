"""What conversion notes of each record is what reading the records gives, as for those of an earlier release."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tensorflow_transform as tft
import tfx  # noqa: F401  # TFDV imports only after it, which supplies a module that tfx_bsl lacks

import tfmill
from tests import making
from tfmill import tasks
from tfmill.components.transform import analysis
from tfmill.data.quality import summaries
from tfmill.data.quality.duplicates import grouping, near_duplicates
from tfmill.data.quality.schema import statistics
from tfmill.modalities import power_sums
from tfmill.store.records import Records


def converted(make):
    """The records, and the same without their summaries."""
    make("data")
    tfmill.convert("data", "out")
    records = Records.open(Path("out"))
    table = records.everything.table
    bare = table.select([name for name in table.column_names if not name.startswith("summary:")])
    return records, replace(records, everything=replace(records.everything, table=bare))


def photos(folder):
    for number in range(30):
        making.put(f"{folder}/{'ab'[number % 2]}/{number}.png", making.noise(number, (40, 50, 3)))


@pytest.mark.parametrize(("make", "heavy"), [(photos, ["image"]), (making.pairs, ["image", "label"])])
def test_later_steps_get_the_same_from_the_index_as_from_the_records(make, heavy):
    records, bare = converted(make)
    task = tasks.restore(records.description)
    recipe = tfmill.load_recipe("data")

    def results(data, folder):
        train = data.split("train")
        features = statistics.of_split(data, "train", heavy).datasets[0].features
        constants = analysis.analyze(task.preprocessing, data, recipe, recipe.beam, folder)
        output = tft.TFTransformOutput(str(folder))
        transformed = output.transform_raw_features(task.preprocessing.parse(train.read([0, 1])))
        found = {
            "hashes": summaries.perceptual_hashes(train, task.spec).tolist(),
            "levels": summaries.levels(train, task.spec).tolist(),
            "statistics": {feature.path.step[0]: feature for feature in features},
            "constants": constants,
            "schemas": (output.raw_metadata.schema, output.transformed_metadata.schema),
        }
        return found, getattr(transformed["image"], "flat_values", transformed["image"])

    assert summaries.emptied_lengths(records.everything, heavy)
    from_index, images = results(records, Path("from-index").resolve())
    from_records, expected_images = results(bare, Path("from-records").resolve())
    assert from_index == from_records
    np.testing.assert_allclose(images, expected_images, atol=1e-6)


def test_sums_of_a_large_bright_image_are_exact():
    pixels = np.random.default_rng(0).integers(200, 256, (2, 100_001, 3), np.uint8)
    expected = np.stack([(pixels.astype(np.int64) ** power).sum(1) for power in range(3)], 1)
    np.testing.assert_array_equal(power_sums.of_pixels(pixels), expected)


def test_the_groups_that_splitting_found_serve_within_a_split(monkeypatch):
    def with_a_near_duplicate(folder):
        for number in range(30):
            making.put(f"{folder}/{'ab'[number % 2]}/{number}.png", making.photo(number, 48))
        making.put(f"{folder}/a/shot.png", making.shot(making.photo(0, 48), 1))

    records, _ = converted(with_a_near_duplicate)
    monkeypatch.setattr(near_duplicates, "find", None)
    groups = grouping.within(records.everything, tasks.restore(records.description).spec, True)
    group_of = dict(zip(records.everything.column("source"), groups, strict=True))
    assert (group_of["a/shot.png"], len(set(groups))) == (group_of["a/0.png"], 30)
