"""Writes a list of items to shards with Beam. Only task numbers pass through it; each worker streams to disk."""

import contextlib
import json
import math
import os
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from tfmill.base import TfmillError, counted, events
from tfmill.config.settings import Beam
from tfmill.data.formats.base import Item, Sample
from tfmill.data.records import incremental, partition, processes, shards
from tfmill.data.records.encoding import Encoder
from tfmill.data.records.partition import Partition
from tfmill.io import bucket_copies, buckets, files
from tfmill.io.beam import beam_runner
from tfmill.io.beam.parts import polling_progress
from tfmill.store import records
from tfmill.store.records import Examples

_HEAVY_VALUES = 2**15  # in an item, from which decoding, which frees the GIL, outweighs the time spent in Python
_MIN_ITEMS_FOR_PROCESSES = 10_000  # from which they repay their start
# What one call of the encoder takes at most.
_CHUNK_BYTES = 2**20
_CHUNK_ITEMS = 500
_REMOTE_CHUNK_ITEMS = 8


class Written(NamedTuple):
    """Records that are ready for `moving.to_shards`."""

    examples: Examples  # whose table has no columns if every item was skipped
    parts: Partition
    skipped: list[tuple[str, str]]  # each item's source, and the reason
    thumbnail_files: list[Path]  # which together have those of all the records


class Sharder:
    """Divides items into parts, picks threads or processes to encode them, and runs the Beam pipeline.

    Args:
        encoder: Turns items into records.
        samples: A few decoded items, from which the size of records and the cost of encoding are estimated.
        scratch: A folder for temporary files, which Beam's workers can reach.
        prefix: What the name of a split's folder starts with.
        runner: The recipe's `beam` settings.
    """

    def __init__(self, encoder: Encoder, samples: list[Sample], scratch: Path, prefix: str, runner: Beam) -> None:
        self._encoder = encoder
        self._scratch = scratch
        self._prefix = prefix
        self._runner = runner
        self._record_bytes = [encoder.spec.input.record_bytes(sample) for sample in samples]
        self._mean_bytes = float(np.mean(self._record_bytes))
        self._gains_by_threads = np.median([sample.values.size for sample in samples]) >= _HEAVY_VALUES
        self._gains_by_processes = not self._gains_by_threads and encoder.gains_by_processes(samples)

    def divide(self, items: list[Item], is_shared: bool) -> Partition:
        """Returns the parts for these items, which are small if conversions can share their shards."""
        hashes = partition.hashes_of(item.source for item in items)
        parts = self._tasks(hashes)
        return parts.divided(hashes, self._mean_bytes, partition.SMALL) if is_shared else parts

    def write(self, items: list[Item], parts: Partition, folder: Path) -> Written:
        """Encodes the items into shards in `folder`.

        Args:
            items: Sorted by the hashes of their names. The list is emptied, to free their memory.
            parts: What `divide` returned for them.
            folder: Where the shards go.
        """
        writer = self._writer(items, parts, folder)
        hashes = partition.hashes_of(item.source for item in items)
        _, starts = np.unique(self._tasks(hashes).parts_of(hashes), return_index=True)
        bounds = [*starts.tolist(), len(items)]
        tasks = range(len(starts))
        with contextlib.ExitStack() as stack:
            if writer.in_processes:
                pool = processes.pool(writer.cores)
                pool.map(writer.encoder, [[]] * writer.cores)  # so that they load their modules while Beam starts
                stack.callback(pool.shutdown, kill_workers=True)  # letting them end by themselves takes half a second
            writer.scratch_file(0, "items").parent.mkdir(parents=True, exist_ok=True)
            for task in tasks:
                writer.scratch_file(task, "items").write_text(json.dumps(items[bounds[task] : bounds[task + 1]]))
            items.clear()
            stack.enter_context(polling_progress("Converting", bounds[-1], writer.items_done, self._scratch))
            with beam_runner.running(self._runner) as pipeline:
                _ = pipeline | beam_runner.spread(tasks) | "WriteShards" >> beam.Map(writer.write)
        return _collect_results(writer, tasks)

    def complete(self, items: list[Item], parts: Partition, reused: Examples, keys: incremental.ItemKeys) -> Written:
        """Gives the same records as `write`, where some items have one already. The others go to scratch shards.

        Args:
            items: All items. The list is emptied.
            parts: What `divide` returned for them.
            reused: The records from an earlier conversion.
            keys: Those of all items.
        """
        events.listener().say(f"Kept      {counted(len(reused), 'records')} of files that have not changed.")
        new_positions = np.setdiff1d(np.arange(len(items)), keys.item_positions(reused.table))
        new_items = [items[position] for position in new_positions.tolist()]
        items.clear()
        thumbnail_files = [files.path(reused.thumbnail_file)]
        if not new_items:
            return Written(reused, parts, [], thumbnail_files)
        new = self.write(new_items, self.divide(new_items, is_shared=False), self._scratch / "new")
        examples = incremental.concatenate([reused, new.examples]) if len(new.examples) else reused
        return Written(examples, parts, new.skipped, thumbnail_files + new.thumbnail_files)

    def _tasks(self, hashes: partition.Hashes) -> Partition:
        return Partition().divided(hashes, self._mean_bytes, partition.LARGE)

    def _writer(self, items: list[Item], parts: Partition, folder: Path) -> shards.ShardWriter:
        if _takes_a_request_each(items):
            max_chunk_items = _REMOTE_CHUNK_ITEMS
            cores = buckets.REQUESTS
            in_processes = False
        else:
            max_chunk_items = _CHUNK_ITEMS
            cores, in_processes = self._cores(items)
        return shards.ShardWriter(
            folder=str(folder),
            scratch=str(self._scratch),
            split_prefix=self._prefix,
            parts=parts,
            encoder=self._encoder,
            chunk_items=min(max_chunk_items, math.ceil(_CHUNK_BYTES / max(self._record_bytes))),
            cores=cores,
            in_processes=in_processes,
        )

    def _cores(self, items: list[Item]) -> tuple[int, bool]:
        """How many encode a task's items, and whether as processes rather than threads."""
        cores = min(len(os.sched_getaffinity(0)), 8)
        is_local = self._runner.runner == "local" and not files.is_remote(items[0].file)
        if self._gains_by_processes and cores > 1 and is_local and len(items) >= _MIN_ITEMS_FOR_PROCESSES:
            return cores, True
        if self._gains_by_threads:
            return cores, False
        return 1, False


def _takes_a_request_each(items: list[Item]) -> bool:
    """Items in a bucket do, unless they are parts of a few objects that are small enough to be copied here."""
    if not files.is_remote(items[0].file):
        return False
    sampled_files = {item.file for item in items[:100]}  # the items are in no order
    return len(sampled_files) > 50 or files.path(items[0].file).stat().st_size > bucket_copies.MAX_OBJECT_BYTES


def _collect_results(writer: shards.ShardWriter, tasks: range) -> Written:
    tables = []
    shard_numbers: dict[tuple[str, int], int] = {}  # by split and part
    skipped: list[tuple[str, str]] = []
    for task in tasks:
        skipped_file = writer.scratch_file(task, "skipped")  # which a worker writes last
        if not skipped_file.exists():
            raise TfmillError(f"Beam lost records: it reported success, and task {task} was never done.")
        skipped += map(tuple, files.read_json(skipped_file))
        table = records.read_table(writer.scratch_file(task, "index"))
        if table.num_rows:
            places = zip(table["split"].to_numpy(), table["shard_part"].to_numpy().tolist(), strict=True)
            numbers = [shard_numbers.setdefault(place, len(shard_numbers)) for place in places]
            tables.append(table.drop_columns("shard_part").append_column("shard", pa.array(numbers)))
    shard_files = [f"{writer.folder}/{shards.name(writer.split_prefix, *place)}" for place in shard_numbers]
    examples = Examples(shard_files, records.concatenate_indexes(tables) if tables else pa.table({}))
    return Written(examples, writer.parts, skipped, [writer.scratch_file(task, "thumbnails") for task in tasks])
