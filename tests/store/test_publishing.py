"""What a version holds, and how it gets its number and its place."""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfmill
from tests import making
from tfmill.data.quality.duplicates import fingerprints
from tfmill.io import buckets, files
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store import publishing, versions
from tfmill.store.results import Weights
from tfmill.store.workdir import Workdir


def push_again(workdir, version):
    return publishing.publish(workdir, files.list_files(version.folder), version.card, version.provenance)


def test_a_version_holds_no_fingerprints_of_examples_and_no_path(pushed):
    content = making.snapshot(pushed.summary["model"])
    assert not [name for name, data in content.items() if name.endswith(".npy") or bytes(pushed.data.parent) in data]
    assert len(fingerprints.trained_on(versions.locate(pushed.workdir)).perceptual_hashes) == 120
    assert tfmill.lineage(pushed.workdir)["data"]["path"] == str(pushed.data)


def test_a_card_keeps_only_the_last_name_of_each_location(pushed):
    recipe = {
        "data.path": "s3://private/photos",
        "data.group_by": "/(a)/",
        "train.augment": ["flip", "/private/own.py:turn"],
        "beam.options.temp_location": "gs://private/tmp",
    }
    backbone = Weights(name="/private/net", revision="", licence="")
    card = versions.locate(pushed.workdir).card
    card = card.replace(recipe=recipe, model="/private/net, pretrained", backbone=backbone).without_locations()
    assert "private" not in json.dumps(card.to_dict())
    assert [card.recipe["data.path"], card.recipe["data.group_by"]] == [".../photos", "/(a)/"]


def test_an_older_version_that_holds_its_fingerprints_is_known_and_its_rollback_holds_none(serving):
    for file in Path("work/provenance/1").glob("*.npy"):
        shutil.copy(file, "work/serving/1/assets.extra")
    shutil.rmtree("work/provenance")
    card = making.card("work/serving/1")
    card["recipe"] |= {"data.path": "https://me:MADEUP@example.invalid/a.zip", "beam.options.token": "MADEUP"}
    making.put("work/serving/1/assets.extra/model_card.json", json.dumps(card))
    shutil.copytree("work/serving/1", "work/serving/2")
    copy = versions.locate(tfmill.rollback("work", version=1)["model"])
    for version in (versions.locate("work/serving/1"), copy):
        assert (
            len(fingerprints.trained_on(version).perceptual_hashes),
            len(fingerprints.scored_on(version).perceptual_hashes),
        ) == (120, 36)
    assert not list(copy.folder.rglob("*.npy"))
    assert not any(
        b"MADEUP" in data for home in (copy.folder, "work/provenance") for data in making.snapshot(home).values()
    )


@pytest.mark.parametrize("lost", ["serving/1", "serving/1 provenance"])
def test_a_number_is_used_once(lost, serving, pushed):
    for name in lost.split():
        shutil.rmtree(f"work/{name}")
    assert push_again(Workdir.at("work"), versions.locate(pushed.workdir)).number == 2


@pytest.mark.slow
def test_the_linear_model_keeps_no_pixels_as_features(rerun):
    summary = rerun(making.LINEAR | {"data.path": making.class_folders("many", counts=[("", 100)])})
    graph = Path(summary["model"], "saved_model.pb")
    assert summary["trained"]["tuned"].get("temperature")  # so it had the validation examples that `unsure` needs
    assert b"l2_normalize" not in graph.read_bytes()


def test_wherever_a_push_to_a_bucket_is_killed_the_highest_version_loads_and_the_next_run_ends_it(pushed, monkeypatch):
    """The bucket is copied after every change to serving/, which is what a kill at that moment would leave."""
    work = "memory://bucket/work"
    first = versions.locate(pushed.workdir)
    moments = []

    def noting(name):
        def change(store, *arguments, real=getattr(buckets.Store, name)):  # noqa: B008
            real(store, *arguments)
            if "/serving/" in str(arguments[-1] if name in ("copy", "upload") else arguments[0]):
                moments.append({key: file.read_bytes() for key, file in files.list_files(files.path(work)).items()})

        return change

    files.remove(files.path(work))
    with monkeypatch.context() as patch:
        patch.setattr(buckets, "REQUESTS", 1)
        for name in ("write", "upload", "copy", "delete"):
            patch.setattr(buckets.Store, name, noting(name))
        push_again(Workdir.at(work), first)
    pixels = {"pixels": making.noise(0, (2, 12, 12, 3))}
    loaded_states = set()
    with SavedModelSession(first.folder) as served:
        expected = served("tensor", pixels)["probabilities"]
    for moment in moments:
        files.remove(files.path(work))
        for name, content in moment.items():
            files.path(f"{work}/{name}").write_bytes(content)
        model_files = {name for name in moment if name.startswith("serving/1/") and "assets.extra" not in name}
        state = frozenset(model_files), len(moment.get("serving/1/saved_model.pb", ""))
        if any(name.startswith("serving/1/") for name in moment) and state not in loaded_states:
            loaded_states.add(state)
            with SavedModelSession(files.path(f"{work}/serving/1")) as served:
                np.testing.assert_allclose(served("tensor", pixels)["probabilities"], expected, atol=1e-6)
        with contextlib.suppress(tfmill.InputError):  # tfmill itself never takes half a version
            assert not versions.locate(work).damage()
        publishing.recover(Workdir.at(work))
        recovered = versions.all_versions(files.path(f"{work}/serving"))
        assert [version.damage() for version in recovered] == ([None] if model_files else [])
    assert len(loaded_states) >= 4
