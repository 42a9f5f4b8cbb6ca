"""An unknown cell counts neither as present nor as absent."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from sklearn import metrics as reference

import tfmill
from tests import making, making_targets
from tests.tasks.classification import tiny
from tfmill.config.settings import Data, Train
from tfmill.data.formats import record_tags, tag_lists
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Item, Scan, read_image
from tfmill.data.record_spec import RecordSpec
from tfmill.data.records import relabelling
from tfmill.modalities import augmentation
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.models import lbfgs, linear_head, losses
from tfmill.store.records import Examples
from tfmill.tasks.multilabel import metrics, thresholds
from tfmill.tasks.multilabel.estimator import MultiLabelObjective
from tfmill.tasks.multilabel.probe_labels import MultiHotLabels
from tfmill.tasks.multilabel.target import MultiLabelTarget

TARGET = MultiLabelTarget(("a", "b", "c"))
SPEC = RecordSpec("tagging", ImageSpec((16, 16, 3), "stretch"), TARGET)


def scan_of(*labels):
    return Scan(Annotation.TAGS, [Item(str(at), "", label, "") for at, label in enumerate(labels)], read_image)


def examples_of(*labels):
    rows = [TARGET.encode(item, None, None).index_row for item in scan_of(*labels).items]
    return Examples([], pa.Table.from_pylist(rows))


def partly_known(count=300):
    """Labels of which a third are unknown, and logits that mostly agree with the truth."""
    random = np.random.default_rng(0)
    truth = random.random((count, 3)) < [0.5, 0.3, 0.2]
    labels = np.where(random.random(truth.shape) < 0.33, -1, truth).astype(np.int8)
    return labels, (4 * truth - 2 + random.normal(0, 1.5, truth.shape)).astype(np.float32)


def test_unknown_tags_are_minus_one_in_training_and_in_a_dataset():
    examples = examples_of(tag_lists.packed("c", unknown="a"), tag_lists.packed(""), tag_lists.packed("ab"))
    expected = [[-1, 0, 1], [0, 0, 0], [1, 1, 0]]
    assert TARGET.multi_hot(examples).tolist() == expected
    assert TARGET.label_feature(None).decode(tf.constant(examples.column("label"))).numpy().tolist() == expected
    assert TARGET.class_counts(examples).tolist() == [1, 1, 1]


def test_a_record_names_its_unknown_tags_and_gives_them_back():
    label = tag_lists.packed("c", unknown="ab")
    (item,) = scan_of(label).items
    features = {name: [value.encode()] for name, value in TARGET.encode(item, None, None).features.items()}
    assert json.loads(features["tag_names"][0]) == ["c"]
    unknown = record_tags.UnknownTags()
    ((_, remaining),) = unknown.take_from([(item, features)])
    scan = scan_of(remaining["tag_names"][0].decode())
    unknown.add_to(scan)
    assert scan.items[0].label == label
    assert sorted(remaining) == ["label", "tag_names"]


def test_a_merged_tag_is_present_if_either_was_and_else_unknown():
    scan = scan_of(tag_lists.packed("a", unknown="bc"), tag_lists.packed("", unknown="b"))
    relabelling.apply(scan, Data(rename={"b": "a"}, drop=("c",)), "data")
    assert [item.label for item in scan.items] == [tag_lists.packed("a"), tag_lists.packed("", unknown="a")]


def test_copies_conflict_only_where_both_cells_are_known():
    assert not TARGET.contradict(examples_of(tag_lists.packed("a"), tag_lists.packed("", unknown="ab")))
    assert TARGET.contradict(examples_of(tag_lists.packed("a"), tag_lists.packed("", unknown="b")))


def test_each_tag_is_scored_and_tuned_on_its_known_cells():
    labels, logits = partly_known()
    probabilities = tf.sigmoid(logits).numpy()
    scores = metrics.MultiLabelMetrics(SPEC).per_class(metrics.compare(probabilities, labels))
    for tag_id, tag in enumerate(TARGET.classes):
        known = labels[:, tag_id] >= 0
        truth = labels[known, tag_id]
        assert scores[f"f1.{tag}"] == pytest.approx(reference.f1_score(truth, logits[known, tag_id] >= 0))
        assert scores[f"ap.{tag}"] == pytest.approx(reference.average_precision_score(truth, logits[known, tag_id]))
        assert thresholds.tune(logits[:, tag_id], labels[:, tag_id]) == thresholds.tune(logits[known, tag_id], truth)


def test_the_baselines_go_by_the_known_cells():
    labels = np.int8([[1, 1, 1], [0, 0, 0], [-1, -1, -1], [-1, -1, -1]] * 20)
    scorer = metrics.MultiLabelMetrics(SPEC)
    columns = metrics.compare(np.float32(labels != 0), labels)
    check = scorer.beats_baseline(columns)
    assert check.passed
    assert "frequency (0.5)" in check.text
    (always,) = scorer.constant_baselines(columns).values()
    assert metrics.macro_f1(always) == pytest.approx(2 / 3)


def test_a_probe_learns_nothing_from_unknown_cells(monkeypatch):
    monkeypatch.setattr(lbfgs, "_TOLERANCE", 1e-7)
    labels, features = partly_known()
    labels = labels[:, :1]
    probe = MultiHotLabels.of(labels, np.arange(len(labels)), 1, Train())
    is_known = labels[:, 0] >= 0
    on_all = linear_head.fit(features, probe, [10]).final
    on_known = linear_head.fit(features[is_known], probe.take(is_known), [10]).final
    assert on_all(features) == pytest.approx(on_known(features), abs=0.01)
    loss = probe.training_loss(slice(None), features[None, None, :, 0], np.ones((1, len(labels))))
    assert ((loss.gradient[0, 0] != 0) == is_known).all()


@pytest.mark.parametrize("name", ["crossentropy", "focal", "mine.py:loss"])
@pytest.mark.parametrize("partner", [None, [[0, -1, 1]]])
def test_no_loss_has_a_gradient_for_an_unknown_cell(name, partner, monkeypatch):
    def users_loss(targets, probabilities):
        return -tf.reduce_mean(targets * tf.math.log(probabilities) + (1 - targets) * tf.math.log1p(-probabilities), -1)

    monkeypatch.setattr(losses, "lookup", lambda _: losses.ExternalLoss(users_loss))
    objective = SimpleNamespace(balance="weights", labels=partly_known()[0])
    targets = MultiLabelObjective.targets(objective, tf.constant([[1, -1, 0]]))
    if partner:
        partner_targets = MultiLabelObjective.targets(objective, tf.constant(partner))
        targets = augmentation.mixup(targets, partner_targets, tf.fill([1, augmentation.NUMBERS], 0.8))
    logits = tf.Variable([[-1.0, 2.0, 3.0]])
    with tf.GradientTape() as tape:
        loss = MultiLabelObjective.loss_function(objective, name)(targets, logits)
    assert np.isfinite(loss).all()
    assert np.sign(tape.gradient(loss, logits)).tolist() == [[-1, 0, 1]]


def partly_labelled():
    """Data with a column for each tag, in which half the tags that are present are unknown."""
    data = making_targets.tagged()
    random = np.random.default_rng(0)
    rows = []
    for row in csv.DictReader((data / "labels.csv").read_text().splitlines()):
        marks = [random.choice(["1", "NA"]) if tag in row["tags"].split() else "0" for tag in making_targets.TINTS]
        rows.append((row["path"], row["split"], *marks))
    making.table("labels.csv", ",".join(["path", "split", *making_targets.TINTS]), rows)
    return data


def test_unknown_tags_survive_when_records_are_converted_again():
    def tags_by_image(data, out):
        records = making.by_source(making.converted(data, out)[1]).values()
        return {record["image"]: (record["tag_names"], record.get("unknown_tags")) for record in records}

    first = tags_by_image(partly_labelled(), "first")
    assert any(unknown for _, unknown in first.values())
    assert tags_by_image("first", "second") == first


@pytest.mark.slow
def test_a_model_finds_the_tags_that_were_hidden_from_it():
    settings = {"train.model": tiny.dinov2(Path("tiny")), "train.preset": "quick"}
    summary = tfmill.run(partly_labelled(), workdir="work", settings=settings)
    assert summary["status"] == "pushed"
    assert tfmill.evaluate("work", "data")["metrics"] == pytest.approx(summary["metrics"], abs=1e-4)
    assert tfmill.evaluate("work", making_targets.tagged())["metrics"]["map"] > 0.8
