"""Writes one shard of each split. This is what runs on Beam's workers."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfmill.base import TfmillError, threads
from tfmill.data.records import processes
from tfmill.data.records.encoding import Chunk, Encoder
from tfmill.io import files, tfrecord
from tfmill.store import records


def name(prefix: str, split: str, shard: int) -> str:
    return f"{prefix}{split}/part-{shard:05d}.tfrecord"


@dataclass(frozen=True)
class ShardWriter:
    folder: str
    scratch: str
    split_prefix: str
    encoder: Encoder
    chunk_items: int
    cores: int
    in_processes: bool

    def part(self, shard: int, suffix: str) -> Path:
        return files.path(self.scratch) / "parts" / f"{shard}.{suffix}"

    def write(self, shard: int) -> None:
        """Reads the shard's list of items, and leaves its records, their index and what was skipped.

        A runner may do this twice, even at once. Both times give the same bytes, and each file appears whole.
        """
        items = files.read_json(self.part(shard, "items"))
        streams: dict[str, IO[bytes]] = {}
        tables, skipped = [], []
        with contextlib.ExitStack() as stack:
            done = stack.enter_context(self.part(shard, "done").open("wb"))  # a byte for each item
            for chunk in self._chunks(items):
                for split, frames in chunk.frames.items():
                    if split not in streams:
                        file = files.path(self.folder) / name(self.split_prefix, split, shard)
                        partial = stack.enter_context(files.replacing(file, files.path(self.scratch)))
                        streams[split] = stack.enter_context(partial.open("wb"))
                    streams[split].write(frames)
                tables += [pa.Table.from_struct_array(pa.array(chunk.rows))] if chunk.rows else []
                skipped += chunk.skipped
                done.write(bytes(len(chunk.rows) + len(chunk.skipped)))
                done.flush()
        index = _with_offsets(records.joined(tables).combine_chunks()) if tables else pa.table({})
        with files.replacing(self.part(shard, "index")) as partial:
            records.write_table(partial, index)
        files.write_json(self.part(shard, "skipped"), skipped)

    def items_done(self) -> int:
        """By all workers so far, wherever they run."""
        return sum(file.stat().st_size for file in files.listed(self.part(0, "done").parent).glob("*.done"))

    def _chunks(self, items: list[list[str | int]]) -> Iterator[Chunk]:
        chunks = (items[start : start + self.chunk_items] for start in range(0, len(items), self.chunk_items))
        with ThreadPoolExecutor(self.cores) as in_threads:
            try:
                pool = processes.pool(self.cores) if self.in_processes else in_threads
                yield from threads.ahead(pool, self.encoder, chunks, 2 * self.cores)
            except BrokenExecutor as error:
                raise TfmillError("A process that was reading the data died. Did memory run out?") from error


def _with_offsets(index: pa.Table) -> pa.Table:
    sizes = index["length"].to_numpy() + tfrecord.HEADER + tfrecord.FOOTER
    offsets = np.zeros_like(sizes)
    for split in index["split"].unique():
        rows = pc.equal(index["split"], split).to_numpy()
        offsets[rows] = np.cumsum(sizes[rows]) - sizes[rows] + tfrecord.HEADER
    index = index.append_column("offset", pa.array(offsets))
    return index.select(sorted(index.column_names))  # their order is part of the records' key
