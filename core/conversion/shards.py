"""Writes one shard of each split. This is what runs on Beam's workers."""

import collections
import contextlib
import functools
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfmill.core.base import files
from tfmill.core.conversion.encoding import Chunk, Encoder
from tfmill.core.conversion.helpers import Helpers
from tfmill.core.formats import records, tfrecord


class Host(NamedTuple):
    """What the converting process offers to shards that are written inside it."""

    advance: Callable[[int], object] = lambda amount: None
    helpers: Helpers | None = None


# By scratch folder. Beam pickles its functions, so what cannot be pickled reaches them through here.
hosts: dict[str, Host] = {}


@dataclass(frozen=True)
class ShardWriter:
    folder: str
    scratch: str
    split_prefix: str
    encoder: Encoder
    chunk_items: int
    threads: int

    def part(self, shard: int, suffix: str) -> Path:
        return files.path(self.scratch) / "parts" / f"{shard}.{suffix}"

    def name(self, split: str, shard: int) -> str:
        return f"{self.split_prefix}{split}/part-{shard:05d}.tfrecord"

    def write(self, shard: int) -> None:
        """Reads the shard's list of items, and leaves its records, their index and what was skipped."""
        host, items = hosts.get(self.scratch, Host()), json.loads(self.part(shard, "items").read_bytes())
        streams: dict[str, IO[bytes]] = {}
        tables, skipped = [], []
        with contextlib.ExitStack() as stack:
            for chunk in self._chunks(items, host.helpers):
                for split, frames in chunk.frames.items():
                    if split not in streams:
                        file = files.path(self.folder) / self.name(split, shard)
                        file.parent.mkdir(parents=True, exist_ok=True)
                        streams[split] = stack.enter_context(file.open("wb"))
                    streams[split].write(frames)
                tables += [chunk.rows] if chunk.rows else []
                skipped += chunk.skipped
                host.advance(len(chunk.rows or ()) + len(chunk.skipped))
        index = _with_offsets(pa.concat_tables(tables).combine_chunks()) if tables else pa.table({})
        records.write_table(self.part(shard, "index"), index)
        files.write_json(self.part(shard, "skipped"), skipped)

    def _chunks(self, items: list[Any], helpers: Helpers | None) -> Iterator[Chunk]:
        encode: Callable[[list[Any]], Chunk] = (
            functools.partial(helpers.call, self.encoder) if helpers else self.encoder
        )
        with ThreadPoolExecutor(self.threads) as pool:
            pending: collections.deque[Future[Chunk]] = collections.deque()
            for start in range(0, len(items), self.chunk_items):
                pending.append(pool.submit(encode, items[start : start + self.chunk_items]))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


def _with_offsets(index: pa.Table) -> pa.Table:
    sizes = index["length"].to_numpy() + tfrecord.HEADER + tfrecord.FOOTER
    offsets = np.zeros_like(sizes)
    for split in index["split"].unique():
        rows = pc.equal(index["split"], split).to_numpy()
        offsets[rows] = np.cumsum(sizes[rows]) - sizes[rows] + tfrecord.HEADER
    index = index.append_column("offset", pa.array(offsets))
    return index.select(sorted(index.column_names))  # their order is part of the records' key
