"""Encodes a list of items, and writes a shard for each part and split among them. It runs on Beam's workers."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from tfmill.base import TfmillError, threads
from tfmill.data.records import partition, processes
from tfmill.data.records.encoding import Chunk, Encoder, IndexRow
from tfmill.data.records.partition import Partition
from tfmill.io import files, tfrecord
from tfmill.store import records

_ROWS_AT_ONCE = 2000  # of the index, as dictionaries, which take several times the memory of a table


def name(prefix: str, split: str, part: int) -> str:
    """Returns a shard's path within the records' folder. `prefix` goes before the split's name."""
    return f"{prefix}{split}/part-{part:05d}.tfrecord"


def part_of(shard_name: str) -> int:
    """Returns the `part` that `name` was given."""
    return int(Path(shard_name).stem.removeprefix("part-"))


def payload_offsets(lengths: np.ndarray) -> np.ndarray:
    """Returns where each record's payload begins in a TFRecord file, given the payloads' lengths in order."""
    frame_lengths = lengths + tfrecord.HEADER + tfrecord.FOOTER
    return np.asarray(np.cumsum(frame_lengths) - frame_lengths + tfrecord.HEADER)


@dataclass(frozen=True)
class ShardWriter:
    """What a Beam worker needs for any task: the items of some whole parts. It is pickled, so its paths are strings.

    Attributes:
        folder: Where the shards go.
        scratch: Where the lists of items lie, and where each task's index and progress go.
        split_prefix: What the name of a split's folder starts with.
        parts: Says which items share a shard.
        encoder: Turns items into records.
        chunk_items: How many items it is given in one call.
        cores: How many such calls run at once.
        in_processes: Whether they run in processes, and not in threads.
    """

    folder: str
    scratch: str
    split_prefix: str
    parts: Partition
    encoder: Encoder
    chunk_items: int
    cores: int
    in_processes: bool

    def scratch_file(self, task: int, suffix: str) -> Path:
        """Returns one of a task's scratch files: its `items`, `index`, `thumbnails`, `skipped` or `done`."""
        return files.path(self.scratch) / "tasks" / f"{task}.{suffix}"

    def write(self, task: int) -> None:
        """Reads the task's list of items, and writes its records, their index and the list of skipped items.

        A runner may do this twice, even at once. Both times give the same bytes, and each file appears whole.
        """
        items = files.read_json(self.scratch_file(task, "items"))
        tables = []
        skipped: list[tuple[str, str]] = []
        with (
            self.scratch_file(task, "done").open("wb") as progress,  # a byte for each item
            files.atomic_write(self.scratch_file(task, "thumbnails")) as partial_thumbnails,
            partial_thumbnails.open("wb") as thumbnails,
        ):

            def framed_records() -> Iterator[tuple[int, bytes, IndexRow]]:
                for chunk in self._encoded_chunks(items):
                    parts = self.parts.parts_of(partition.hashes_of(str(row["source"]) for row in chunk.rows))
                    yield from zip(parts.tolist(), chunk.frames, chunk.rows, strict=True)
                    thumbnails.write(chunk.thumbnails)
                    skipped.extend(chunk.skipped)
                    progress.write(bytes(len(chunk.rows) + len(chunk.skipped)))
                    progress.flush()

            by_part = itertools.groupby(framed_records(), lambda record: record[0])
            rows = (row for part, of_part in by_part for row in self._write_part(part, of_part))
            while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
                tables.append(_table_of(batch))
        index = records.concatenate_indexes(tables).combine_chunks() if tables else pa.table({})
        with files.atomic_write(self.scratch_file(task, "index")) as partial:
            records.write_table(partial, index)
        files.write_json(self.scratch_file(task, "skipped"), skipped)

    def items_done(self) -> int:
        """Returns how many items all workers have finished so far, wherever they run."""
        progress_folder = files.with_listing(self.scratch_file(0, "done").parent)
        return sum(file.stat().st_size for file in progress_folder.glob("*.done"))

    def _write_part(self, part: int, framed_records: Iterable[tuple[int, bytes, IndexRow]]) -> Iterator[IndexRow]:
        """Writes the part's shards, and yields each record's row with its `shard_part` and its `offset`."""
        streams: dict[str, IO[bytes]] = {}
        sizes: Counter[str] = Counter()
        with contextlib.ExitStack() as stack:
            for _, frame, row in framed_records:
                split = str(row["split"])
                if split not in streams:
                    file = files.path(self.folder) / name(self.split_prefix, split, part)
                    partial = stack.enter_context(files.atomic_write(file, files.path(self.scratch)))
                    streams[split] = stack.enter_context(partial.open("wb"))
                streams[split].write(frame)
                row.update(shard_part=part, offset=sizes[split] + tfrecord.HEADER)
                sizes[split] += len(frame)
                yield row

    def _encoded_chunks(self, items: list[list[str | int]]) -> Iterator[Chunk]:
        chunks = (items[start : start + self.chunk_items] for start in range(0, len(items), self.chunk_items))
        with ThreadPoolExecutor(self.cores) as thread_pool:
            try:
                pool = processes.pool(self.cores) if self.in_processes else thread_pool
                yield from threads.bounded_map(pool, self.encoder, chunks, 2 * self.cores)
            except BrokenExecutor as error:
                raise TfmillError("A process that was reading the data died. Did memory run out?") from error


def _table_of(rows: list[IndexRow]) -> pa.Table:
    """Its columns of bytes are of the large type, which may hold more than 2 GB."""
    table = pa.Table.from_struct_array(pa.array(rows))
    fields = [field.with_type(pa.large_binary()) if field.type == pa.binary() else field for field in table.schema]
    return table.cast(pa.schema(fields))
