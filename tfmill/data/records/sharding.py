"""Writes a list of items to shards with Beam. Only shard numbers pass through it; each worker streams to disk."""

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
from tfmill.data.records import incremental, moving, processes, shards
from tfmill.data.records.encoding import Encoder
from tfmill.io import bucket_copies, buckets, files
from tfmill.io.beam import beam_runner, parts
from tfmill.store import records
from tfmill.store.records import Examples

_SHARD_BYTES = moving.SHARD_BYTES
_SHARD_ITEMS = moving.SHARD_ITEMS
_MAX_SHARDS = 128
_HEAVY_VALUES = 2**15  # in an item, from which decoding, which frees the GIL, outweighs the time spent in Python
_MIN_ITEMS_FOR_PROCESSES = 10_000  # from which they repay their start
# What one call of the encoder takes at most.
_CHUNK_BYTES = 2**20
_CHUNK_ITEMS = 500
_REMOTE_CHUNK_ITEMS = 8


class Written(NamedTuple):
    """The result of writing items to shards."""

    index: pa.Table  # without columns if every item was skipped
    names: list[str]  # of the shards
    skipped: list[tuple[str, str]]  # each item's source, and the reason
    thumbnail_files: list[Path]  # which together have those of all the records


class Sharder:
    """Divides items into shards, picks threads or processes to encode them, and runs the Beam pipeline.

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
        self._gains_by_threads = np.median([sample.values.size for sample in samples]) >= _HEAVY_VALUES
        self._gains_by_processes = not self._gains_by_threads and encoder.gains_by_processes(samples)

    def write(self, items: list[Item], folder: Path) -> Written:
        """Encodes the items into shards in `folder`. It empties the list `items`, to free their memory."""
        writer = self._writer(items, folder)
        bounds = self._shard_bounds(len(items))
        shard_numbers = range(len(bounds) - 1)
        with contextlib.ExitStack() as stack:
            if writer.in_processes:
                pool = processes.pool(writer.cores)
                pool.map(writer.encoder, [[]] * writer.cores)  # so that they load their modules while Beam starts
                stack.callback(pool.shutdown, kill_workers=True)  # letting them end by themselves takes half a second
            writer.scratch_file(0, "items").parent.mkdir(parents=True, exist_ok=True)
            for shard in shard_numbers:
                writer.scratch_file(shard, "items").write_text(json.dumps(items[bounds[shard] : bounds[shard + 1]]))
            items.clear()
            stack.enter_context(parts.polling_progress("Converting", bounds[-1], writer.items_done, self._scratch))
            with beam_runner.running(self._runner) as pipeline:
                _ = pipeline | beam_runner.spread(shard_numbers) | "WriteShard" >> beam.Map(writer.write)
        return _collect_results(writer, shard_numbers)

    def complete(self, items: list[Item], reused: Examples, keys: incremental.ItemKeys, folder: Path) -> Written:
        """Writes the same shards as `write`, where some of the items have a record already.

        Args:
            items: All items. The list is emptied.
            reused: The records from an earlier conversion.
            keys: Those of all items.
            folder: Where the shards go.
        """
        events.listener().say(f"Kept      {counted(len(reused), 'records')} of files that have not changed.")
        new_positions = np.setdiff1d(np.arange(len(items)), keys.item_positions(reused.table))
        new_items = [items[position] for position in new_positions.tolist()]
        bounds = self._shard_bounds(len(items))
        items.clear()

        new_folder = self._scratch / "new"
        new = self.write(new_items, new_folder) if new_items else Written(pa.table({}), [], [], [])
        sources = [reused]
        if new.names:
            sources.append(Examples([str(new_folder / name) for name in new.names], new.index))
        examples = incremental.concatenate(sources)

        positions = keys.item_positions(examples.table)
        order = np.argsort(positions)
        shard_of = np.searchsorted(bounds, positions[order], "right") - 1
        index, names = self._copy_to_shards(examples.take(order), shard_of, folder)
        return Written(index, names, new.skipped, [files.path(reused.thumbnail_file), *new.thumbnail_files])

    def _copy_to_shards(self, examples: Examples, shard_of: np.ndarray, folder: Path) -> tuple[pa.Table, list[str]]:
        splits = examples.column("split")
        tables = []
        names: list[str] = []
        for shard in np.unique(shard_of):
            in_shard = shard_of == shard
            for split in sorted(set(splits[in_shard])):
                name = shards.name(self._prefix, split, shard)
                part = examples.where(in_shard & (splits == split))
                tables.append(moving.copy_to_shard(part, folder / name, len(names), split))
                names.append(name)
        return pa.concat_tables(tables), names

    def _shard_bounds(self, total: int) -> list[int]:
        """Where each shard's items begin, and where the last one's end."""
        needed_by_bytes = total * np.mean(self._record_bytes) / _SHARD_BYTES
        needed = math.ceil(max(needed_by_bytes, total / _SHARD_ITEMS, 2))
        count = min(needed, _MAX_SHARDS, math.ceil(total / 200))
        return [shard * total // count for shard in range(count + 1)]

    def _writer(self, items: list[Item], folder: Path) -> shards.ShardWriter:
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
            encoder=self._encoder,
            chunk_items=min(max_chunk_items, math.ceil(_CHUNK_BYTES / max(self._record_bytes))),
            cores=cores,
            in_processes=in_processes,
        )

    def _cores(self, items: list[Item]) -> tuple[int, bool]:
        """How many encode a shard, and whether as processes rather than threads."""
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


def _collect_results(writer: shards.ShardWriter, shard_numbers: range) -> Written:
    tables = []
    names: list[str] = []
    skipped: list[tuple[str, str]] = []
    for shard in shard_numbers:
        skipped_file = writer.scratch_file(shard, "skipped")  # which a worker writes last
        if not skipped_file.exists():
            raise TfmillError(f"Beam lost records: it reported success, and shard {shard} was never written.")
        skipped += map(tuple, files.read_json(skipped_file))
        table = records.read_table(writer.scratch_file(shard, "index"))
        if table.num_rows:
            splits, split_of = np.unique(table["split"].to_numpy(), return_inverse=True)
            tables.append(table.append_column("shard", pa.array(split_of + len(names))))
            names += [shards.name(writer.split_prefix, split, shard) for split in splits]
    index = records.concatenate_indexes(tables) if tables else pa.table({})
    return Written(index, names, skipped, [writer.scratch_file(shard, "thumbnails") for shard in shard_numbers])
