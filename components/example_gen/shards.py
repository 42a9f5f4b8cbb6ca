"""Writes one shard of each split. This is what runs on Beam's workers."""

import collections
import contextlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import xxhash

from tfmill.components import example_proto, files, records, tfrecord
from tfmill.components.errors import Unreadable
from tfmill.components.sources.base import Item, Reader, Sample
from tfmill.components.tasks.layout import Layout

# Beam pickles its functions, so a progress bar reaches them through here, and only within this process.
watchers: list[Callable[[int], object]] = []


_Record = tuple[bytes, dict[str, Any]]  # the payload, and its row in the index


@dataclass(frozen=True)
class ShardWriter:
    folder: str
    scratch: str
    split_prefix: str
    reader: Reader
    layout: Layout
    eval_share: float
    threads: int

    def part(self, shard: int, suffix: str) -> Path:
        return files.path(self.scratch) / "parts" / f"{shard}.{suffix}"

    def name(self, split: str, shard: int) -> str:
        return f"{self.split_prefix}{split}/part-{shard:05d}.tfrecord"

    def write(self, shard: int) -> None:
        """Reads the shard's list of items, and leaves its records, their index and what was skipped."""
        items = [Item(*fields) for fields in json.loads(self.part(shard, "items").read_bytes())]
        streams: dict[str, IO[bytes]] = {}
        rows, skipped, sizes = [], [], collections.Counter[str]()
        with contextlib.ExitStack() as stack:
            for item, result in zip(items, self._records(items), strict=True):
                if isinstance(result, str):
                    skipped.append((item.source, result))
                else:
                    payload, row = result
                    if (split := row["split"]) not in streams:
                        file = files.path(self.folder) / self.name(split, shard)
                        file.parent.mkdir(parents=True, exist_ok=True)
                        streams[split] = stack.enter_context(file.open("wb", -1 if files.is_remote(file) else 2**20))
                    row["offset"], row["length"] = sizes[split] + tfrecord.HEADER, len(payload)
                    sizes[split] += streams[split].write(tfrecord.frame(payload))
                    rows.append(row)
                for watcher in watchers:
                    watcher(1)
        records.write_table(
            self.part(shard, "index"), pa.Table.from_struct_array(pa.array(rows, None if rows else pa.struct([])))
        )
        files.write_json(self.part(shard, "skipped"), skipped)

    def _records(self, items: list[Item]) -> Iterator[_Record | str]:
        with files.Slices() as slices:
            if self.threads == 1:
                yield from (self._record(item, slices) for item in items)
                return
            with ThreadPoolExecutor(self.threads) as pool:
                pending: collections.deque[Future[_Record | str]] = collections.deque()
                for item in items:
                    pending.append(pool.submit(self._record, item, slices))
                    if len(pending) > 2 * self.threads:
                        yield pending.popleft().result()
                yield from (future.result() for future in pending)

    def _record(self, item: Item, slices: files.Slices) -> _Record | str:
        try:
            sample = self.reader(item, slices)
            features, light = self.layout.encode(item, sample)
        except Unreadable as reason:
            return str(reason)
        digest = _digest(sample)
        fold = fold_of(xxhash.xxh3_64_intdigest(item.group.encode()) if item.group else digest)
        content = example_proto.entries(features)
        row = {
            "split": item.split or ("eval" if fold < self.eval_share else "train"),
            "digest": digest >> 1,  # to fit an int64
            "fold": fold,
            "check": xxhash.xxh3_64_intdigest(content) >> 1,
            "source": item.source,
            "group": item.group,
            **light,
        }
        return example_proto.example(content + example_proto.entries({"source": item.source})), row


def fold_of(digest: int) -> float:
    return (digest & 0xFFFFFFFF) / 2**32


def _digest(sample: Sample) -> int:
    """Of the decoded content before any resizing, so that neither a file's format nor a setting moves it.

    Of a pair, the target counts: two noisy shots of one scene belong on one side.
    """
    values = sample.values if sample.target is None else sample.target
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values).data, seed=values.shape[0])
