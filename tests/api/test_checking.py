import os
from pathlib import Path

import pytest

import tfmill
from tests import making
from tfmill.data.quality.findings import Labels
from tfmill.store.workdir import Workdir
from tfmill.training import label_issues


@pytest.fixture
def caches(monkeypatch):
    """The folders that checks were given for a backbone's features."""
    folders = []

    def examine(records, recipe, cache):
        folders.append(cache)
        making.put(cache / "features.npy", "")
        return Labels()

    monkeypatch.setattr(label_issues, "examine", examine)
    making.photos(
        f"{split}/{name}/{number}.jpg" for split in ("train", "test") for name in "ab" for number in range(10)
    )
    return folders


def test_a_check_leaves_its_features_where_the_first_run_looks_for_them(caches):
    tfmill.check("data")
    workdir = Workdir.at(tfmill.load_recipe("data").workdir)
    assert caches == [workdir.features]
    assert not workdir.exists()
    workdir.create()
    assert (workdir.features / "features.npy").exists()


def test_a_check_writes_nothing_into_the_data(caches, monkeypatch):
    monkeypatch.chdir("data")
    tfmill.check(".")
    assert len(caches) == 1
    assert sorted(os.listdir()) == ["test", "train"]


def test_a_check_works_where_no_work_folder_can_be_made(caches):
    making.put("tfmill-work", "a file")
    tfmill.check("data")
    assert not caches[0].is_relative_to(Path.cwd() / "tfmill-work")
