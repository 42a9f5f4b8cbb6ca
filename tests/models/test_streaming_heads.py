"""Heads read their features a block at a time, and find the same optimum as a solver that holds them all."""

import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from scipy import special
from sklearn.linear_model import LogisticRegression, Ridge

from tfmill.config.settings import Train
from tfmill.models import knn, lbfgs, linear_head, multiple_instance, rows
from tfmill.models.probe_labels import ClassLabels
from tfmill.tasks.classification import label_issues
from tfmill.tasks.multilabel.probe_labels import MultiHotLabels
from tfmill.tasks.regression.estimator import ValueLabels

COUNT = 600
WIDTH = 20
BLOCK = 100  # rows


class WatchedRows:
    """Offers only what `Rows` promises, and notes the most rows that were read at once."""

    def __init__(self, array):
        self._array = array
        self._array.flags.writeable = False
        self.shape = array.shape
        self.largest_read = 0

    def __len__(self):
        return len(self._array)

    def __getitem__(self, wanted):
        assert isinstance(wanted, slice) or wanted.dtype.kind == "i"
        result = self._array[wanted]
        self.largest_read = max(self.largest_read, len(result))
        return result


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", BLOCK * WIDTH)
    monkeypatch.setattr(rows, "HELD_VALUES", BLOCK * 3)
    monkeypatch.setattr(linear_head, "_CHOSEN_ON", BLOCK)
    monkeypatch.setattr(linear_head, "_STANDARDIZED_BY", BLOCK)


def examples(spread=0.5):
    """Correlated features that are far from 0, and the ids of three classes of different sizes."""
    random = np.random.default_rng(0)
    classes = random.choice(3, COUNT, p=[0.6, 0.3, 0.1])
    features = spread * random.normal(size=(3, WIDTH))[classes] + random.normal(size=(COUNT, WIDTH))
    return np.float16(features + 2 * random.normal(size=(COUNT, 1)) + 5), classes


def labelled(kind, labels, outputs, balance="none"):
    return kind.of(labels, np.arange(len(labels)), outputs, Train(balance=balance))


def standardized(features):
    mean, deviation = linear_head.feature_moments(np.float32(features[rows.evenly_spaced(COUNT, BLOCK)]))
    return (features - mean) / deviation


@pytest.mark.parametrize(("balance", "class_weight"), [("none", None), ("weights", "balanced")])
def test_classes_get_scikit_learns_logistic_regression_in_each_fold(little_memory, balance, class_weight):
    features, classes = examples()
    labels = labelled(ClassLabels, classes, 3, balance)
    watched = WatchedRows(features)
    head = linear_head.fit(watched, labels, [0.2])
    inputs = standardized(features)
    reference = LogisticRegression(C=0.2, class_weight=class_weight, tol=1e-6)
    expected = reference.fit(inputs, classes).predict_proba(inputs)
    assert special.softmax(head.final(features), 1) == pytest.approx(expected, abs=0.02)
    in_fold = np.flatnonzero(labels.folds == 3)
    expected = reference.fit(np.delete(inputs, in_fold, 0), np.delete(classes, in_fold)).predict_proba(inputs[in_fold])
    assert special.softmax(head.out_of_fold_logits[in_fold], 1) == pytest.approx(expected, abs=0.02)
    assert watched.largest_read == BLOCK


def test_each_tag_gets_scikit_learns_logistic_regression(little_memory):
    features, classes = examples()
    tags = np.eye(3, dtype=np.int8)[classes]
    head = linear_head.fit(WatchedRows(features), labelled(MultiHotLabels, tags, 3), [0.2])
    inputs = standardized(features)
    expected = LogisticRegression(C=0.2, tol=1e-6).fit(inputs, tags[:, 2]).predict_proba(inputs)[:, 1]
    assert special.expit(head.final(features)[:, 2]) == pytest.approx(expected, abs=0.02)


def test_values_get_scikit_learns_ridge_regression(little_memory):
    features, classes = examples()
    head = linear_head.fit(WatchedRows(features), labelled(ValueLabels, np.float32(classes[:, None]), 1), [0.2])
    inputs = standardized(features)
    assert head.final(features)[:, 0] == pytest.approx(Ridge(5).fit(inputs, classes).predict(inputs), abs=0.02)


@pytest.mark.parametrize("kind", [ClassLabels, MultiHotLabels])
def test_a_penalty_that_is_chosen_on_some_outputs_gives_a_head_for_all(monkeypatch, kind):
    features, classes = examples()
    classes = 2 - classes  # the rarest is first
    labels = labelled(kind, classes if kind is ClassLabels else np.eye(3, dtype=np.int8)[classes], 3)
    kept_rows, fewer = labels.with_fewer_outputs(2)
    expected = classes[kept_rows] - 1 if kind is ClassLabels else labels.labels[:, 1:]
    assert np.array_equal(fewer.labels, expected)
    on_all = linear_head.fit(features, labels, [0.2]).final(features)
    monkeypatch.setattr(linear_head, "_CHOSEN_FOR", 2)
    assert linear_head.fit(features, labels, [0.2]).final(features) == pytest.approx(on_all, abs=1e-3)


def test_logits_that_do_not_fit_in_memory_are_judged_whole_and_calibrated_on_a_sample(little_memory):
    features, classes = examples()
    labels = labelled(ClassLabels, classes, 3)
    head = linear_head.fit(features, labels)
    logits = head.out_of_fold_logits[:]
    watched = WatchedRows(logits)
    assert labels.score(watched) == pytest.approx(np.mean(logits.argmax(1) == classes))
    held_out = head.held_out(labels, features)
    assert held_out.labels.tolist() == classes[::6].tolist()
    assert held_out.logits == pytest.approx(logits[::6], abs=1e-4)
    assert np.array_equal(held_out.features[:], features[::6])


def test_wrong_labels_are_found_block_by_block(little_memory):
    features, classes = examples(spread=2)
    classes[:5] = (classes[:5] + 1) % 3
    labels = labelled(ClassLabels, classes, 3)
    watched = WatchedRows(features)
    logits = linear_head.fit(watched, labels).out_of_fold_logits
    found = label_issues.suspects(watched, logits, labels, np.arange(COUNT), "abc")
    assert sorted(issue.digest for issue in found) == [0, 1, 2, 3, 4]
    assert watched.largest_read == BLOCK


def test_nearest_neighbours_are_found_across_blocks_and_outside_the_group(little_memory):
    features, _ = examples()
    groups = np.arange(COUNT) // 3
    queries = np.array([0, 250, 599])
    vectors = knn.unit_vectors(features - features.mean(0, float))
    similarity = np.where(groups[queries, None] == groups, -2, vectors[queries] @ vectors.T)
    expected = np.argsort(-similarity)[:, : knn.NEIGHBOURS]
    assert np.array_equal(np.sort(knn.nearest(WatchedRows(features), queries, groups)), np.sort(expected))


def test_multiple_instance_logits_are_those_of_the_network(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 10 * 6 * 18)
    features, classes = examples()
    maps = WatchedRows(features[:, :10].reshape(100, 6, 10))
    labels = labelled(ClassLabels, classes[:100] + 1, 4)
    head = multiple_instance.fit(maps, labels, lambda steps: None)
    assert maps.largest_read == 10
    in_fold = np.flatnonzero(labels.folds == 0)
    kernel, bias = head.without_first_fold
    expected = multiple_instance.logsumexp_pool(tf.constant(maps[in_fold] @ kernel)).numpy() + bias
    assert head.out_of_fold_logits[in_fold] == pytest.approx(expected, abs=1e-3)


def test_the_multiple_instance_heads_memory_does_not_grow_with_images_times_classes(monkeypatch):
    monkeypatch.setattr(rows, "BLOCK_VALUES", 1)
    monkeypatch.setattr(multiple_instance, "STEPS", 2)
    maps = np.random.default_rng(0).normal(size=(100, 5, 64)).astype(np.float16)
    labels = labelled(ClassLabels, np.arange(100), 100)
    tracemalloc.start()
    multiple_instance.fit(maps, labels, lambda steps: None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    bytes_of_gradient = 6 * 100 * 65 * 4
    assert peak < 25 * bytes_of_gradient


def test_a_step_that_overshoots_is_shortened():
    def evaluate(point):
        return lbfgs.Evaluation(
            float(np.hypot(point - 3, 1).sum()), (point - 3) / np.hypot(point - 3, 1), lambda v: 1e3 * v
        )

    assert lbfgs.minimize(evaluate, np.zeros(2)) == pytest.approx([3, 3], abs=0.02)


def test_features_that_are_not_numbers_give_no_head(little_memory):
    features, classes = examples()
    features[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        linear_head.fit(features, labelled(ClassLabels, classes, 3))


@pytest.mark.parametrize(
    ("kind", "labels"),
    [(ClassLabels, [1]), (ClassLabels, [0, 1, 1]), (MultiHotLabels, [[0, -1]] * 3), (MultiHotLabels, [[1, 1]] * 3)],
)
def test_one_group_of_blank_images_gives_finite_heads(kind, labels):
    labels = kind.of(np.array(labels), np.zeros(len(labels)), 2, Train())
    maps = np.ones((len(labels.labels), 4, 8), np.float16)
    for head in (linear_head.fit(maps[:, 0], labels), multiple_instance.fit(maps, labels, lambda steps: None)):
        assert np.isfinite(head.final(maps[:, 0])).all()
        assert np.isfinite(head.out_of_fold_logits[:]).all()
