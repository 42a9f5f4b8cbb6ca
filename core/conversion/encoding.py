"""Turns items into framed records and their rows in the index. It loads neither Beam nor, mostly, TensorFlow."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xxhash

from tfmill.core.base import Unreadable, files, threads
from tfmill.core.formats import example_proto, records, tfrecord
from tfmill.core.sources.base import Item, Reader
from tfmill.core.tasks.layout import Layout


class Chunk(NamedTuple):
    frames: dict[str, bytes]  # by split
    rows: pa.Table | None  # of the index, without offsets; None if every item was skipped
    skipped: list[tuple[str, str]]  # source and reason


@dataclass(frozen=True)
class Encoder:
    reader: Reader
    layout: Layout
    eval_share: float

    def __call__(self, items: Sequence[Sequence[Any]]) -> Chunk:
        frames, rows, skipped = collections.defaultdict(list), [], []
        with files.Slices() as slices:
            for item in map(Item._make, items):
                try:
                    with threads.DECODED.sharing():
                        payload, row = self._record(item, slices)
                except Unreadable as reason:
                    skipped.append((item.source, str(reason)))
                else:
                    frames[str(row["split"])].append(tfrecord.frame(payload))
                    rows.append(row)
        index = pa.Table.from_struct_array(pa.array(rows)) if rows else None
        return Chunk({split: b"".join(parts) for split, parts in frames.items()}, index, skipped)

    def _record(self, item: Item, slices: files.Slices) -> tuple[bytes, dict[str, str | float]]:
        sample = self.reader(item, slices)
        features, light = self.layout.encode(item, sample)
        # Of a pair, the target counts: two noisy shots of one scene belong on one side.
        digest = digest_of(sample.values if sample.target is None else sample.target)
        fold = _fold_of(xxhash.xxh3_64_intdigest(item.group.encode()) if item.group else digest)
        content = example_proto.entries(features)
        about, columns = {"source": item.source}, {}
        for title, value in item.columns:
            about[f"table_{title}" if title in features or title == "source" else title] = value
            columns[records.COLUMN + title] = value
        payload = example_proto.example(content + example_proto.entries(about))
        return payload, {
            "split": item.split or ("eval" if fold < self.eval_share else "train"),
            "digest": digest >> 1,  # to fit an int64
            "fold": fold,
            "check": xxhash.xxh3_64_intdigest(content) >> 1,
            "source": item.source,
            "group": item.group,
            **light,
            **columns,
            "length": len(payload),
        }


def _fold_of(digest: int) -> float:
    return (digest & 0xFFFFFFFF) / 2**32


def digest_of(values: np.ndarray) -> int:
    """Of the decoded content before any resizing, so that neither a file's format nor its stored size moves it."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values).data, seed=values.shape[0])
