"""The memory bank, its threshold and its suspects."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from tests import making_defects
from tests.making import converted, put
from tests.making_defects import part, parts
from tfmill import tasks
from tfmill.config.settings import Train
from tfmill.modalities.constants import Constants
from tfmill.models.estimator import TrainingData
from tfmill.store.records import Records
from tfmill.tasks.anomaly import calibration, estimator, synthetic
from tfmill.tasks.anomaly.memory_bank import OwnedBank

CONSTANTS = Constants([128.0], [20.0])


def training_data(**settings):
    converted("data", task="anomaly", image_size=64)
    records = Records.open(Path("out"))
    spec = tasks.restore(records.description).spec
    return TrainingData(spec, Train(model="pixels", **settings), records.everything, constants=CONSTANTS)


def flagged(fitted, kind, count=200):
    random = np.random.default_rng(9)
    images = np.stack([part(random, kind)[0] for _ in range(count)])[..., None]
    return np.mean(np.max(fitted.infer(CONSTANTS.normalize(images)), (1, 2)) > 1)


@pytest.mark.parametrize("count", [5, 8, 19, 20, 40, 300])
@pytest.mark.parametrize("rate", [0.01, 0.05, 0.2])
def test_the_threshold_gives_about_the_rate_of_false_alarms_and_no_more(count, rate):
    random = np.random.default_rng(0)
    rates = []
    for _ in range(1500):
        scores = random.lognormal(0, 0.2, count)
        threshold = calibration.threshold(scores, np.arange(count), rate)
        rates.append(special.ndtr(-np.log(threshold) / 0.2))
    assert 0.5 * rate < np.mean(rates) < 1.2 * rate


def test_a_long_tail_of_good_parts_is_not_taken_for_bad_ones_among_few():
    random = np.random.default_rng(0)
    new = np.exp(random.exponential(0.1, 20_000))
    thresholds = [calibration.threshold(np.exp(random.exponential(0.1, 20)), np.arange(20), 0.05) for _ in range(300)]
    assert np.mean(new[:, None] > thresholds) < 0.07


def test_bad_parts_do_not_set_the_threshold():
    scores = np.concatenate([np.random.default_rng(0).lognormal(0, 0.1, 194), np.full(6, 5.0)])
    suspects = calibration.outliers(scores)
    assert set(range(194, 200)) <= set(suspects[:6].tolist())
    assert calibration.threshold(scores, np.arange(200), 0.01) < 1.5


def test_a_patch_is_never_matched_with_its_own_group():
    features = np.eye(4, dtype=np.float32)[[0, 0, 1, 2]][:, None]
    groups = np.array([0, 0, 1, 2])
    owned = OwnedBank.drawn(features, groups, np.ones((4, 1)), 10, np.random.default_rng(0))
    assert owned.distances(features[0], group=0) == pytest.approx([1])
    assert owned.distances(features[0], group=1) == pytest.approx([0])


@pytest.mark.parametrize("rate", [0.05, 0.3])
def test_new_good_parts_are_flagged_at_the_rate_that_was_asked_for(rate):
    parts("data", 150)
    fitted = estimator.AnomalyEstimator().fit(training_data(false_alarms=rate))
    assert 0.4 * rate < flagged(fitted, "good", 600) < 1.6 * rate
    assert flagged(fitted, "hole") == 1


def test_near_duplicates_do_not_lower_the_threshold():
    random = np.random.default_rng(0)
    for number in range(40):
        pixels, _ = part(random)
        for shot in range(3):
            put(f"data/{number}-{shot}.png", pixels + random.integers(0, 2, pixels.shape, np.uint8))
    data = training_data()
    assert flagged(estimator.AnomalyEstimator().fit(data), "good") < 0.15
    without_groups = dataclasses.replace(data, find_groups=lambda: np.arange(120))
    assert flagged(estimator.AnomalyEstimator().fit(without_groups), "good") > 0.9


def test_bad_parts_among_the_good_are_listed_and_do_not_blind_it():
    parts("data", 194)
    for number in range(6):  # the same defect in the same place, so each would vouch for the others
        pixels, _ = part(np.random.default_rng(number))
        pixels[16:32, 16:32] = making_defects.LEVELS["hole"]
        put(f"data/bad{number}.png", pixels)
    data = training_data(false_alarms=0.01)
    fitted = estimator.AnomalyEstimator().fit(data)
    source_of = dict(zip(data.train.column("digest"), data.train.column("source"), strict=True))
    suspects = [source_of[issue.digest] for issue in fitted.label_issues.suspects]
    assert (sorted(suspects[:6]), len(suspects) < 10) == ([f"bad{number}.png" for number in range(6)], True)
    assert flagged(fitted, "hole") == 1


def test_the_bank_and_the_work_have_bounds(monkeypatch):
    parts("data", 60)
    monkeypatch.setitem(estimator.PRESETS, "standard", estimator.Preset(patches=100, cells=40 * 16))
    data = training_data()
    assert 90 <= estimator.AnomalyEstimator().fit(data).network.patches.shape[1] <= 100
    assert "Only 40 of the 60 good images are used" in data.runtime.notes[0]


@pytest.mark.parametrize("shape", [(16, 16, 1), (64, 48, 3), (32, 800, 5)])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_synthetic_defect_shows_within_its_mask_and_nowhere_else(shape, level):
    for seed in range(9):
        pixels = np.full(shape, level, np.uint8)
        pixels[0, seed] ^= 1
        changed, mask = synthetic.with_defect(pixels)
        assert np.array_equal(changed, synthetic.with_defect(pixels)[0])
        assert np.array_equal(changed[~mask], pixels[~mask])
        assert np.abs(changed[mask].astype(int) - pixels[mask]).mean() >= 20
