"""`store.keep_versions`."""

import shutil
from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import put
from tfmill.base import InputError
from tfmill.data.quality.duplicates import fingerprints
from tfmill.io import files
from tfmill.store import pruning, publishing, versions
from tfmill.store.workdir import Workdir


@pytest.fixture
def workdir(serving):
    return Workdir.at("work")


def push(workdir, key, **card_fields):
    latest = versions.locate(workdir.root)
    card = latest.card.replace(key=key, **card_fields)
    return publishing.publish(workdir, files.list_files(latest.folder), card, latest.provenance)


def numbers(workdir):
    return [int(folder.name) for folder in versions.numbered(workdir.serving)]


@pytest.mark.parametrize(
    ("keep", "champion", "kept"),
    [(None, None, [1, 2, 3, 4, 5]), (3, None, [3, 4, 5]), (1, None, [4, 5]), (2, 2, [2, 4, 5])],
)
def test_the_newest_versions_stay_and_so_do_the_champion_and_the_one_to_roll_back_to(workdir, keep, champion, kept):
    for key in "bcde":
        push(workdir, key, champion=champion)
    pruning.prune(workdir, keep)
    assert numbers(workdir) == kept
    assert tfmill.rollback("work") == {"model": str(workdir.serving / "6"), "version": 6, "restored": 4}


def test_after_a_rollback_its_source_stays_and_so_does_the_next_step_back(workdir):
    for key in "bcd":
        push(workdir, key)
    tfmill.rollback("work")
    pruning.prune(workdir, 1)
    assert numbers(workdir) == [2, 3, 5]


def test_a_removed_version_is_named_as_such_and_its_model_stays_abandoned(workdir):
    for key in "bcd":
        push(workdir, key, champion=1)
    pruning.prune(workdir, 1)
    with pytest.raises(InputError, match=r"Version 2 was removed by store.keep_versions. The versions are: 1, 3, 4"):
        tfmill.rollback("work", version=2)
    with pytest.raises(InputError, match=r"Version 2 was removed by store.keep_versions"):
        versions.locate("work/serving/2")
    assert making.card(tfmill.rollback("work", version=1)["model"])["rolled_back_from"] == ["b", "c", "d"]


def test_a_version_stays_until_the_webhook_has_heard_of_it(workdir):
    for key in "bcd":
        push(workdir, key, run=key)
    put(workdir.unannounced / "b.json", "{}")
    pruning.prune(workdir, 1)
    assert numbers(workdir) == [2, 3, 4]


def test_a_removal_that_was_cut_short_leaves_no_version_and_is_completed(workdir, monkeypatch):
    def fail(folder):
        raise OSError("The disk is gone.")

    for key in "bc":
        push(workdir, key)
    with monkeypatch.context() as patch:
        patch.setattr(files, "remove", fail)
        pruning.prune(workdir, 1)
    assert numbers(workdir) == [1, 2, 3]
    assert [version.is_removed for version in versions.all_versions(workdir.serving)] == [True, False, False]
    pruning.prune(workdir, 1)
    assert numbers(workdir) == [2, 3]


def test_a_version_that_is_a_symbolic_link_keeps_its_files(workdir):
    for key in "bc":
        push(workdir, key)
    archived = (workdir.serving / "1").rename(Path("archived").resolve())
    (workdir.serving / "1").symlink_to(archived)
    pruning.prune(workdir, 1)
    assert (numbers(workdir), versions.locate(archived).damage()) == ([2, 3], None)


def test_what_an_older_version_trained_on_is_known_after_its_removal(workdir):
    for file in Path("work/provenance/1").glob("*.npy"):
        shutil.copy(file, "work/serving/1/assets.extra")
    shutil.rmtree("work/provenance")
    for key in "bc":
        push(workdir, key)
    pruning.prune(workdir, 1)
    assert len(fingerprints.trained_on(versions.removed(workdir.serving / "1")).digests) == 120


def test_versions_are_removed_from_a_bucket(workdir):
    for key in "bc":
        push(workdir, key)
    remote = Workdir.at("memory://bucket/pruned")
    for name in ("serving", "provenance"):
        files.copy(workdir.root / name, remote.root / name)
    pruning.prune(remote, 2)
    assert {name.partition("/")[0] for name in files.list_files(remote.serving)} == {"2", "3"}
    assert versions.removed_numbers(remote) == {1}


def test_a_run_removes_versions_without_training_again(rerun):
    first = rerun()
    workdir = Workdir.at("work")
    original = versions.locate("work")
    for key in ("b", original.card.key):
        push(workdir, key)
    summary = rerun({"store.keep_versions": 2})
    assert (summary["status"], numbers(workdir), summary["settings"]) == ("unchanged", [2, 3], first["settings"])
    assert {"ExampleGen", "Trainer", "Evaluator"} <= making.cached(summary)
