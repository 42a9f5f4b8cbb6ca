"""What the gate is told about earlier versions. The records are real, and every model is a stand-in that never errs."""

import contextlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tfmill
from tests.making import CLASSES, class_folders
from tfmill import tasks
from tfmill.data.quality.duplicates import fingerprints
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.evaluation import gate_inputs
from tfmill.evaluation.leaks import LeakMasks
from tfmill.store.records import Records
from tfmill.store.results import Evaluated, Trained


class PerfectScorer:
    def score(self, model, metrics, examples, label="Scoring"):
        return {"label": examples.column("label"), "predicted": examples.column("label")}


@pytest.fixture(autouse=True)
def data(monkeypatch):
    monkeypatch.setattr(gate_inputs, "SavedModelSession", contextlib.nullcontext)
    class_folders("data", counts=[("train", 20), ("test", 6)])


def convert(folder, settings=None):
    tfmill.convert("data", folder, settings=settings or {})
    return Records.open(Path(folder))


def version_of_the_data():
    """Version 1, as if it had been trained and scored on the data as it is now."""
    records = convert("old-records")
    description = records.description
    spec = tasks.restore(description).spec
    files = {}
    for name, split in ((Trained.TRAINED_ON, "train"), (Evaluated.SCORED_ON, records.gate_split)):
        files[name] = Path(name)
        Fingerprints.of(records.split(split), spec).write(files[name])
    card = SimpleNamespace(task=description.task, layout=description.layout, classes=CLASSES, learned=CLASSES)
    card.view, card.recipe = None, {}
    provenance = SimpleNamespace(is_known=True, fingerprint_files=files)
    return SimpleNamespace(number=1, title="version 1", folder=Path("1"), card=card, provenance=provenance)


def build(version, settings=None):
    """The candidate for the data as it is now, and the version as its reference model."""
    recipe = tfmill.load_recipe("data", settings=settings or {})
    records = convert("records", settings)
    held_out = records.split(records.gate_split)
    no_leaks = np.zeros(len(held_out), bool)
    metrics = tasks.restore(records.description).metrics
    model = SimpleNamespace(session=SimpleNamespace(is_exact=False))
    builder = gate_inputs.GateInputBuilder(
        recipe, records, metrics, model, PerfectScorer(), held_out, LeakMasks(no_leaks, no_leaks)
    )
    candidate, (reference,) = builder.build([version], version)
    return candidate, reference


def test_a_version_with_the_same_classes_can_be_champion():
    _, reference = build(version_of_the_data())
    assert reference.can_be_champion
    assert reference.is_comparable.all() and reference.is_old.all()


def test_a_version_with_old_class_names_is_compared_and_cannot_be_champion():
    _, reference = build(version_of_the_data(), {"data.rename.bars": "columns"})
    assert not reference.can_be_champion
    assert reference.is_comparable.all()
    assert reference.learned_classes == {"columns", "dots", "stripes"}


def test_a_version_with_fewer_classes_is_compared_on_those_and_cannot_be_champion():
    version = version_of_the_data()
    class_folders("data", ["ring"], [("train", 20), ("test", 6)], seed=1)
    candidate, reference = build(version)
    assert not reference.can_be_champion
    assert (len(candidate.scores), reference.is_comparable.sum()) == (24, 18)
    assert reference.restricted_candidate_columns is not None


def test_the_served_version_is_scored_on_the_new_training_examples_and_its_own_are_read_once(monkeypatch):
    version = version_of_the_data()
    class_folders("more", counts=[("", 15)], seed=4)
    for file in list(Path("more").glob("*/*")):
        file.rename(Path("data/train", file.parent.name, f"new-{file.name}"))
    reads = []
    read = fingerprints.trained_on
    monkeypatch.setattr(fingerprints, "trained_on", lambda version: reads.append(version) or read(version))
    candidate, _ = build(version)
    span = candidate.spans["the data"]
    assert (span.new_in_training, len(span.served_scores)) == (45, 45)
    assert len(reads) == 1
