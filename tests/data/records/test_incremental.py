"""Records reused from an earlier conversion are those that decoding everything would give."""

import dataclasses
import os
import shutil
from pathlib import Path

import pytest

from tests import making
from tests.making import class_folders, put
from tfmill.base import TfmillError
from tfmill.config.recipe import Recipe
from tfmill.data.records import encoding, ingestion
from tfmill.io import files
from tfmill.store import records
from tfmill.store.run import Run, new_id


@pytest.fixture
def ingest(monkeypatch):
    """Converts data/ in work/, compares the result with that of a new work folder, and returns what was decoded."""
    decoded = []
    encode = encoding.Encoder._record

    def spy(self, item, slices):
        decoded.append(item.source)
        return encode(self, item, slices)

    monkeypatch.setattr(encoding.Encoder, "_record", spy)

    def stored(workdir, settings):
        recipe = dataclasses.replace(Recipe.build("data", str(Path("data").resolve()), settings), workdir=workdir)
        run = Run(recipe, new_id())
        run.workdir.create()
        contents = files.list_files(ingestion.ingest(run, recipe.data).folder)
        return {
            name: file.read_bytes() for name, file in contents.items() if name.endswith((".tfrecord", "dataset.json"))
        }

    def convert_and_compare(**settings):
        settings = {f"data.{key}": value for key, value in settings.items()}
        shutil.rmtree("fresh", ignore_errors=True)
        expected = stored("fresh", settings)
        decoded.clear()
        assert stored("work", settings) == expected
        return sorted(decoded)

    return convert_and_compare


@pytest.mark.parametrize("counts", [[("", 90)], [("train", 80), ("test", 10)]])
def test_only_new_changed_and_moved_files_are_decoded(ingest, counts):
    class_folders("data", counts=counts)
    folder = f"data/{counts[0][0]}"
    edited, moved, removed, copied = sorted(Path(folder, "bars").iterdir())[:4]
    assert len(ingest()) == 270
    before = edited.stat()
    put(edited, making.noise(1, (12, 12, 3)))
    os.utime(edited, ns=(before.st_atime_ns, before.st_mtime_ns))
    moved = moved.rename(Path(folder, "dots", moved.name))
    removed.unlink()
    copy = Path(shutil.copy(copied, Path(folder, "bars/copy.png")))
    assert ingest() == sorted(str(file.relative_to("data")) for file in (edited, moved, copy))
    copy.unlink()
    assert ingest() == []


def test_a_damaged_record_is_not_reused(ingest):
    class_folders("data", counts=[("", 10)])
    ingest()
    shard = next(Path("work/steps").rglob("*.tfrecord"))
    making.garble(shard)
    with pytest.raises(TfmillError, match=f"{shard.name} is damaged: record"):
        list(records.read_shard(str(shard)))
    put("data/bars/new.png", making.noise(1, (12, 12, 3)))
    assert len(ingest()) == 31


def test_other_settings_decode_everything_again(ingest):
    class_folders("data", counts=[("", 10)])
    assert [len(ingest(**settings)) for settings in ({}, {"image_size": [8, 8]}, {"eval_share": 0.5})] == [30] * 3


def test_a_changed_row_of_a_table_and_an_unreadable_file_are_read_again(ingest):
    def table(label, camera):
        rows = [f"{number}.png,{'ab'[number % 2]},," for number in range(1, 30)]
        put("data/labels.csv", "\n".join(["file,label,camera,site", f"0.png,{label},{camera},x", *rows]).encode())

    for number in range(29):
        put(f"data/{number}.png", making.noise(number))
    put("data/29.png", b"damaged")
    table("a", "left")
    assert len(ingest(max_skipped=0.1)) == 30
    table("b", "left")
    assert ingest(max_skipped=0.1) == ["0.png", "29.png"]
    table("b", "right")
    assert ingest(max_skipped=0.1) == ["0.png", "29.png"]


def test_a_pair_whose_target_changed_is_decoded_again(ingest):
    making.pairs("data")
    assert len(ingest()) == 34
    for half in Path("data").glob("train_*"):
        file = min(half.iterdir())
        put(file, making.noise(len(file.parent.name), (24, 24, 3)))
        assert len(ingest()) == 1
