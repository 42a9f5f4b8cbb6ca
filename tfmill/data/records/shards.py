"""Encodes one list of items, and writes a shard for each split among them. This is what runs on Beam's workers."""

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
    """Returns a shard's path within the records' folder. `prefix` goes before the split's name."""
    return f"{prefix}{split}/part-{shard:05d}.tfrecord"


def payload_offsets(lengths: np.ndarray) -> np.ndarray:
    """Returns where each record's payload begins in a TFRecord file, given the payloads' lengths in order."""
    frame_lengths = lengths + tfrecord.HEADER + tfrecord.FOOTER
    return np.asarray(np.cumsum(frame_lengths) - frame_lengths + tfrecord.HEADER)


@dataclass(frozen=True)
class ShardWriter:
    """What a Beam worker needs to write any shard. It is pickled, so its paths are strings.

    Attributes:
        folder: Where the shards go.
        scratch: Where the lists of items lie, and where each shard's index and progress go.
        split_prefix: What the name of a split's folder starts with.
        encoder: Turns items into records.
        chunk_items: How many items it is given in one call.
        cores: How many such calls run at once.
        in_processes: Whether they run in processes, and not in threads.
    """

    folder: str
    scratch: str
    split_prefix: str
    encoder: Encoder
    chunk_items: int
    cores: int
    in_processes: bool

    def scratch_file(self, shard: int, suffix: str) -> Path:
        """Returns one of a shard's scratch files: its `items`, `index`, `thumbnails`, `skipped` or `done`."""
        return files.path(self.scratch) / "parts" / f"{shard}.{suffix}"

    def write(self, shard: int) -> None:
        """Reads the shard's list of items, and writes its records, their index and the list of skipped items.

        A runner may do this twice, even at once. Both times give the same bytes, and each file appears whole.
        """
        items = files.read_json(self.scratch_file(shard, "items"))
        streams: dict[str, IO[bytes]] = {}
        tables = []
        skipped = []
        with contextlib.ExitStack() as stack:
            progress = stack.enter_context(self.scratch_file(shard, "done").open("wb"))  # a byte for each item
            partial_thumbnails = stack.enter_context(files.atomic_write(self.scratch_file(shard, "thumbnails")))
            thumbnails = stack.enter_context(partial_thumbnails.open("wb"))
            for chunk in self._encoded_chunks(items):
                thumbnails.write(chunk.thumbnails)
                for split, frames in chunk.frames.items():
                    if split not in streams:
                        file = files.path(self.folder) / name(self.split_prefix, split, shard)
                        partial = stack.enter_context(files.atomic_write(file, files.path(self.scratch)))
                        streams[split] = stack.enter_context(partial.open("wb"))
                    streams[split].write(frames)
                if chunk.rows:
                    tables.append(pa.Table.from_struct_array(pa.array(chunk.rows)))
                skipped += chunk.skipped
                progress.write(bytes(len(chunk.rows) + len(chunk.skipped)))
                progress.flush()
        index = _with_offsets(records.concatenate_indexes(tables).combine_chunks()) if tables else pa.table({})
        with files.atomic_write(self.scratch_file(shard, "index")) as partial:
            records.write_table(partial, index)
        files.write_json(self.scratch_file(shard, "skipped"), skipped)

    def items_done(self) -> int:
        """Returns how many items all workers have finished so far, wherever they run."""
        progress_folder = files.with_listing(self.scratch_file(0, "done").parent)
        return sum(file.stat().st_size for file in progress_folder.glob("*.done"))

    def _encoded_chunks(self, items: list[list[str | int]]) -> Iterator[Chunk]:
        chunks = (items[start : start + self.chunk_items] for start in range(0, len(items), self.chunk_items))
        with ThreadPoolExecutor(self.cores) as thread_pool:
            try:
                pool = processes.pool(self.cores) if self.in_processes else thread_pool
                yield from threads.bounded_map(pool, self.encoder, chunks, 2 * self.cores)
            except BrokenExecutor as error:
                raise TfmillError("A process that was reading the data died. Did memory run out?") from error


def _with_offsets(index: pa.Table) -> pa.Table:
    lengths = index["length"].to_numpy()
    offsets = np.zeros_like(lengths)
    for split in index["split"].unique():
        rows = pc.equal(index["split"], split).to_numpy()
        offsets[rows] = payload_offsets(lengths[rows])
    index = index.append_column("offset", pa.array(offsets))
    return index.select(sorted(index.column_names))  # their order is part of the records' key
