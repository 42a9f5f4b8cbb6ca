"""Conversions of one work folder share the shards that have not changed."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tfmill
from tests import making
from tests.making import class_folders, put
from tfmill.data.records import ingestion, moving, partition
from tfmill.data.records.partition import Limits, Partition
from tfmill.io import tfrecord
from tfmill.store import records, reuse
from tfmill.store.records import Examples, Records
from tfmill.store.results import Converted
from tfmill.store.run import Run, new_id


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(partition, "SMALL", partition.SMALL._replace(items=6))


def ingest(workdir="work"):
    recipe = tfmill.load_recipe("data", workdir=workdir)
    run = Run(recipe, new_id())
    run.workdir.create()
    return ingestion.ingest(run, recipe.data).folder


def shard_bytes(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.tfrecord")}


def unshared(folder):
    return [file for file in folder.rglob("*.tfrecord") if file.stat().st_nlink == 1]


def add_remove_and_relabel():
    removed, relabelled = sorted(Path("data/bars").iterdir())[:2]
    removed.unlink()
    relabelled.rename("data/dots/relabelled.png")
    put("data/dots/new.png", making.noise(1, (12, 12, 3)))


def test_a_few_changed_files_cost_a_few_shards_and_leave_the_earlier_records_alone():
    class_folders("data", counts=[("", 50)])
    first = ingest()
    before = shard_bytes(first)
    add_remove_and_relabel()
    second = ingest()
    assert len(before) > 40
    assert 0 < len(unshared(second)) <= 8
    assert shard_bytes(first) == before
    shutil.rmtree(first)
    fresh = ingest("fresh")
    assert reuse.find(second, Converted).result == reuse.find(fresh, Converted).result
    assert shard_bytes(second) == shard_bytes(fresh)


def test_shards_are_copied_where_there_are_no_links(monkeypatch):
    def refuse(*paths):
        raise PermissionError

    class_folders("data", counts=[("", 10)])
    ingest()
    add_remove_and_relabel()
    monkeypatch.setattr(os, "link", refuse)
    assert shard_bytes(ingest()) == shard_bytes(ingest("fresh"))


def test_damage_to_a_shared_shard_is_seen_in_each_output_and_never_passed_on():
    class_folders("data", counts=[("", 10)])
    first = ingest()
    add_remove_and_relabel()
    second = ingest()
    making.garble(next(file for file in second.rglob("*.tfrecord") if file.stat().st_nlink == 2))
    assert (reuse.find(first, Converted), reuse.find(second, Converted)) == (None, None)
    assert shard_bytes(ingest()) == shard_bytes(ingest("fresh"))


def test_a_new_span_shares_the_shards_of_the_earlier_ones():
    class_folders("data/span-1", counts=[("train", 10), ("test", 3)])
    put("data/span-1/_SUCCESS", "")
    ingest()
    put("data/span-2/train/bars/new.png", making.noise(1, (12, 12, 3)))
    put("data/span-2/test/bars/new.png", making.noise(2, (12, 12, 3)))
    put("data/span-2/_SUCCESS", "")
    joined = ingest()
    assert unshared(joined) == []
    everything = Records.open(joined).everything
    assert len(everything) == 41
    assert all(map(bytes.__contains__, everything.read(), map(str.encode, everything.column("source"))))


def test_two_shards_can_trade_all_their_records(tmp_path):
    shards = [
        str(put(tmp_path / split / "part-00000.tfrecord", tfrecord.frame(split.encode())))
        for split in ("eval", "train")
    ]
    columns = {"shard": [0, 1], "offset": [12, 12], "length": [4, 5], "split": ["eval", "train"], "source": ["a", "b"]}
    examples = Examples(shards, pa.table(columns))
    _, index = moving.to_shards(examples, np.zeros(2, int), np.array(["train", "eval"]), tmp_path, "")
    assert [list(records.read_shard(shard)) for shard in shards] == [[b"train"], [b"eval"]]
    assert Examples(shards, index).read() == [b"eval", b"train"]


def parts_of(names, limits, record_bytes=1000):
    hashes = np.sort(partition.hashes_of(map(str, names)))
    parts = Partition().divided(hashes, record_bytes, limits).parts_of(hashes)
    return {frozenset(hashes[parts == part].tolist()) for part in np.unique(parts)}


def test_a_new_item_changes_only_its_own_part_whatever_the_estimate_of_a_record():
    limits = Limits(10 * 1024, 100, 1024)
    before = parts_of(range(2000), limits)
    assert max(map(len, before)) == 10
    assert len(before - parts_of(range(2001), limits, record_bytes=1100)) == 1


def test_large_data_gets_larger_parts_and_not_ever_more_of_them():
    assert 8 <= len(parts_of(range(20_000), Limits(1024, 100, 32))) <= 64


def test_items_of_one_name_stay_in_one_part():
    assert len(parts_of(["same"] * 300, Limits(1024, 100, 1024))) == 1
