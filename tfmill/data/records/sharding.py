"""Has Beam write a list of items to shards. Only lists of names pass through it; each worker streams to disk."""

import contextlib
import dataclasses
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

_SHARD_BYTES, _SHARD_ITEMS, _MOST_SHARDS = 2**25, 10_000, 128
_HEAVY = 2**15  # values per item from which decoding, which frees the GIL, outweighs Python's share
_MANY = 10_000  # lighter items from which processes repay their start
_CHUNK_BYTES, _CHUNK_ITEMS, _FETCHED_ITEMS = 2**20, 500, 8


class Written(NamedTuple):
    index: pa.Table  # without columns if every item was skipped
    names: list[str]  # of the shards
    skipped: list[tuple[str, str]]


class Sharder:
    def __init__(self, encoder: Encoder, samples: list[Sample], scratch: Path, prefix: str, runner: Beam) -> None:
        self._encoder, self._scratch, self._prefix, self._runner = encoder, scratch, prefix, runner
        self._record_bytes = [encoder.layout.record_bytes(sample) for sample in samples]
        self._is_heavy = np.median([sample.values.size for sample in samples]) >= _HEAVY
        self._is_light = not self._is_heavy and encoder.gains_by_processes(samples)

    def write(self, items: list[Item], folder: Path) -> Written:
        """Empties `items`."""
        writer, bounds = self._writer(items, folder), self._bounds(len(items))
        with contextlib.ExitStack() as stack:
            if writer.in_processes:  # they load their modules while Beam starts
                (pool := processes.pool(writer.cores)).map(writer.encoder, [[]] * writer.cores)
                stack.callback(pool.shutdown, kill_workers=True)  # letting them end by themselves takes half a second
            writer.part(0, "items").parent.mkdir(parents=True, exist_ok=True)
            for shard in (numbers := range(len(bounds) - 1)):
                writer.part(shard, "items").write_text(json.dumps(items[bounds[shard] : bounds[shard + 1]]))
            items.clear()
            stack.enter_context(parts.watching("Converting", bounds[-1], writer.items_done, self._scratch))
            with beam_runner.running(self._runner) as pipeline:
                _ = pipeline | beam_runner.spread(numbers) | "WriteShard" >> beam.Map(writer.write)
        return _collected(writer, numbers)

    def complete(self, items: list[Item], carried: Examples, keyed: incremental.Keyed, folder: Path) -> Written:
        """As `write`, where some of the items have a record already."""
        events.listener().say(f"Kept      {counted(len(carried), 'records')} of files that have not changed.")
        others = [items[at] for at in np.setdiff1d(np.arange(len(items)), keyed.places(carried.table)).tolist()]
        bounds, home = self._bounds(len(items)), self._scratch / "new"
        items.clear()
        new = self.write(others, home) if others else Written(pa.table({}), [], [])
        fresh = [Examples([str(home / name) for name in new.names], new.index)] if new.names else []
        every = incremental.joined([carried, *fresh])
        every = every.take(order := np.argsort(places := keyed.places(every.table)))
        homes, splits = np.searchsorted(bounds, places[order], "right") - 1, every.column("split")
        tables, names = [], list[str]()
        for shard in np.unique(homes):
            for split in sorted(set(splits[homes == shard])):
                names.append(shards.name(self._prefix, split, shard))
                part = every.where((homes == shard) & (splits == split))
                tables.append(moving.rewritten(part, folder / names[-1], len(names) - 1, split))
        return Written(pa.concat_tables(tables), names, new.skipped)

    def _bounds(self, total: int) -> list[int]:
        """Where each shard's items begin, and where the last one's end."""
        wanted = max(total * np.mean(self._record_bytes) / _SHARD_BYTES, total / _SHARD_ITEMS, 2)
        count = min(math.ceil(wanted), _MOST_SHARDS, math.ceil(total / 200))
        return [shard * total // count for shard in range(count + 1)]

    def _writer(self, items: list[Item], folder: Path) -> shards.ShardWriter:
        chunk = math.ceil(_CHUNK_BYTES / max(self._record_bytes))
        alone = shards.ShardWriter(
            str(folder), str(self._scratch), self._prefix, self._encoder, min(_CHUNK_ITEMS, chunk), 1, False
        )
        if _takes_a_request_each(items):
            return dataclasses.replace(alone, chunk_items=min(_FETCHED_ITEMS, chunk), cores=buckets.REQUESTS)
        cores, in_processes = self._cores(items)
        return dataclasses.replace(alone, cores=cores, in_processes=in_processes)

    def _cores(self, items: list[Item]) -> tuple[int, bool]:
        """How many encode a shard, and whether as processes rather than threads."""
        cores = min(len(os.sched_getaffinity(0)), 8)
        is_here = self._runner.runner == "local" and not files.is_remote(items[0].file)
        pays = cores > 1 and is_here and len(items) >= _MANY and self._is_light
        return (cores, pays) if pays or self._is_heavy else (1, False)


def _takes_a_request_each(items: list[Item]) -> bool:
    """Unless they are parts of a few objects that are small enough to be copied here."""
    if not files.is_remote(items[0].file):
        return False
    named = {item.file for item in items[:100]}  # they are in no order
    return len(named) > 50 or files.path(items[0].file).stat().st_size > bucket_copies.LARGEST


def _collected(writer: shards.ShardWriter, numbers: range) -> Written:
    tables, names, skipped = [], list[str](), list[tuple[str, str]]()
    for shard in numbers:
        if not writer.part(shard, "skipped").exists():
            raise TfmillError(f"Beam lost records: it reported success, and shard {shard} was never written.")
        skipped += map(tuple, files.read_json(writer.part(shard, "skipped")))
        if (table := records.read_table(writer.part(shard, "index"))).num_rows:
            present, which = np.unique(table["split"].to_numpy(), return_inverse=True)
            tables.append(table.append_column("shard", pa.array(which + len(names))))
            names += [shards.name(writer.split_prefix, split, shard) for split in present]
    return Written(records.joined(tables) if tables else pa.table({}), names, skipped)
