"""Which examples a linear probe is fitted on, and when it has enough."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from tests.estimators import classifier_spec
from tests.tasks.classification import tiny
from tfmill.config.settings import Train
from tfmill.models import linear_probe, probe_sample
from tfmill.models.estimator import Runtime, TrainingData
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.probe_labels import ClassLabels
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel, Selection
from tfmill.tasks.regression.estimator import ValueLabels


def digests(count):
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)


def classes(labels):
    return ClassLabels.of(labels, np.arange(len(labels)), labels.max() + 1, Train())


def test_a_sample_has_each_class_in_proportion_and_the_rarest_too():
    labels = np.repeat([0, 1, 2], [7500, 2498, 2])
    sample = probe_sample.order(classes(labels), digests(10_000))[:400]
    np.testing.assert_allclose(np.bincount(labels[sample]), [299, 99, 2], atol=1)


@pytest.mark.parametrize("kind", [ClassLabels, ValueLabels])
def test_added_examples_displace_only_their_share_of_a_sample(kind):
    random = np.random.default_rng(1)
    labels = random.integers(0, 10, 10_100) if kind is ClassLabels else random.random((10_100, 1))
    hashes = digests(10_100)

    def sample(rows):
        labelled = kind.of(labels[rows], rows, 10, Train())
        return set(rows[probe_sample.order(labelled, hashes[rows])[:2000]])

    assert len(sample(random.permutation(10_100)) - sample(np.arange(10_000))) < 45


@pytest.mark.parametrize(
    ("counts", "size"),
    [([25_000] * 2, 4000), ([5000] * 10, 4000), ([500] * 100, 20_000), ([49_500, 500], 10_000), ([300] * 2, 600)],
)
def test_the_budget_grows_with_the_classes_and_their_imbalance(counts, size):
    assert probe_sample.budget(classes(np.repeat(np.arange(len(counts)), counts)), 400) == size


@pytest.mark.parametrize(
    ("counts", "sizes"),
    [([5000, 5000], [1000, 2000, 4000]), ([99_800, 200], [10_000, 20_000, 40_000]), ([1400, 1400], [])],
)
def test_growth_is_judged_only_on_samples_with_enough_of_the_rarest_class(counts, sizes):
    assert probe_sample.doublings(classes(np.repeat([0, 1], counts)), sum(counts)) == sizes


@pytest.fixture
def fit(monkeypatch):
    """Fits a probe on features that hold the label and so much noise. It gives the model and its runtime."""
    folder = tiny.dinov2(Path("tiny").resolve())

    def fit(count, noise, side=96, selection=None, scored_examples=0):
        labels = np.arange(count) % 2
        features = (labels[:, None] + noise * np.random.default_rng(0).normal(size=(count, 96))).astype(np.float16)

        def extract(self, data, examples, *options):
            return SimpleNamespace(pooled=features[examples.column("row")])

        monkeypatch.setattr(FeatureExtractor, "extract", extract)
        data = TrainingData(
            classifier_spec((side, side, 3)),
            Train(model=str(folder)),
            Examples([], pa.table({"row": np.arange(count), "digest": digests(count)})),
            resolved=ResolvedModel(selection=selection),
            scored_examples=scored_examples,
        )
        return linear_probe.LinearProbe(lambda _: classes(labels), False, may_sample=True).fit(data), data.runtime

    return fit


def test_the_sample_stops_growing_with_the_score(fit):
    model, runtime = fit(8000, noise=0.3)
    assert (model.selection.examples, model.selection.sample) == (8000, 2000)
    assert runtime.notes[-1] == "The head saw 2,000 of the 8,000 images, as its score had stopped growing."


def test_the_sample_grows_to_all_images_while_the_score_does_but_small_ones_have_a_budget(fit):
    assert [len(fit(5000, noise=12, side=side)[0].probe.examples) for side in (96, 32)] == [5000, 4000]


@pytest.mark.parametrize(("settled", "size"), [(1000, 1000), (3000, 3030)])
def test_a_retraining_keeps_the_served_models_sample(fit, settled, size):
    selection = Selection(examples=3000, sample=settled)
    model, _ = fit(3030, noise=0.3, selection=selection)
    assert (len(model.probe.examples), model.selection) == (size, selection)


def test_the_estimate_counts_the_rest_of_the_sample_the_gates_split_and_fixed_costs(fit, monkeypatch):
    forecasts = []
    ticks = iter([0, 4.68])  # a hundredth of a second for each of the images that are timed
    monkeypatch.setattr(linear_probe, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr(Runtime, "forecast", lambda self, *told: forecasts.append(told))
    fit(3000, noise=0.3, scored_examples=1000)
    rest, gate, fixed = 25, 13, 7
    assert forecasts == [("On 500 images, a linear probe scores 1.00.", pytest.approx(rest + gate + fixed))]
