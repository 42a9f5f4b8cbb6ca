"""Turns items into framed records and their rows in the index. It loads neither Beam nor, mostly, TensorFlow."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from tfmill.base import Unreadable, threads
from tfmill.data.formats.base import Item, Reader, Sample
from tfmill.data.formats.rows import Rows
from tfmill.data.record_spec import AnySpec
from tfmill.io import example_proto, files, tfrecord
from tfmill.modalities.image.raw_images import RAW
from tfmill.modalities.spec import Encoded
from tfmill.store import records

Row = dict[str, str | float]  # of the index, without its offset
_Made = Iterator[tuple[bytes, Row]]


class Chunk(NamedTuple):
    frames: dict[str, bytes]  # by split
    rows: list[Row]  # no table yet: Arrow would load pandas to make one, which takes a helper a third of a second
    skipped: list[tuple[str, str]]  # source and reason


@dataclass(frozen=True)
class Encoder:
    reader: Reader
    layout: AnySpec
    eval_share: float

    @staticmethod
    def of(reader: Reader, layout: AnySpec, eval_share: float, sample: Sample) -> "Encoder":
        """The quickest for a reader that gave this sample."""
        if isinstance(reader, Rows) and reader.are_pixels and layout.input.stores_verbatim(sample):
            return _RowEncoder(reader, layout, eval_share)
        return Encoder(reader, layout, eval_share)

    def gains_by_processes(self, samples: list[Sample]) -> bool:
        return self.layout.input.encodes_without_tensorflow(samples)

    def __call__(self, items: Sequence[Sequence[Any]]) -> Chunk:
        frames, rows, skipped = collections.defaultdict(list), [], list[tuple[str, str]]()
        with files.Slices() as slices:
            for payload, row in self._records(list(map(Item._make, items)), slices, skipped):
                frames[str(row["split"])].append(tfrecord.frame(payload))
                rows.append(row)
        return Chunk({split: b"".join(parts) for split, parts in frames.items()}, rows, skipped)

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> _Made:
        for item in items:
            try:
                with threads.DECODED.sharing():
                    record = self._record(item, slices)
            except Unreadable as reason:
                skipped.append((item.source, str(reason)))
            else:
                yield record

    def _record(self, item: Item, slices: files.Slices) -> tuple[bytes, Row]:
        sample = self.reader(item, slices)
        encoded = self.layout.encode(item, sample)
        # Of a pair, the target counts: two noisy shots of one scene belong on one side.
        digest = digest_of(sample.values if sample.target is None else sample.target)
        return self._finished(item, encoded, example_proto.entries(encoded.features), digest)

    def _finished(self, item: Item, encoded: Encoded, content: bytes, digest: int) -> tuple[bytes, Row]:
        fold = _fold_of(xxhash.xxh3_64_intdigest(item.group.encode()) if item.group else digest)
        about, columns = {"source": item.source}, {}
        for title, value in item.columns:
            about[f"table_{title}" if title in encoded.features or title == "source" else title] = value
            columns[records.COLUMN + title] = value
        payload = example_proto.example(content + example_proto.entries(about))
        return payload, {
            "split": item.split or ("eval" if fold < self.eval_share else "train"),
            "digest": digest >> 1,  # to fit an int64
            "fold": fold,
            "check": xxhash.xxh3_64_intdigest(content) >> 1,
            "source": item.source,
            "group": item.group,
            **encoded.index_row,
            **columns,
            "length": len(payload),
        }


@dataclass(frozen=True)
class _RowEncoder(Encoder):
    """Gives the same records in a third of the time: it reads a chunk at once, and encodes each label once."""

    reader: Rows

    def gains_by_processes(self, samples: list[Sample]) -> bool:
        return False  # sending a record back would take as long as making it

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> _Made:
        try:
            pictures = self.reader.pixels(items, slices)
            shown = {item.label: item for item in items}
            around = {label: self._around(item, pictures[0]) for label, item in shown.items()}
        except Unreadable:
            yield from super()._records(items, slices, skipped)
            return
        for item, pixels in zip(items, pictures, strict=True):
            encoded, before, after = around[item.label]
            yield self._finished(item, encoded, b"".join((before, pixels, after)), digest_of(pixels))

    def _around(self, item: Item, pixels: np.ndarray) -> tuple[Encoded, bytes, bytes]:
        """What a record of this label holds before its pixels, and after them."""
        encoded = self.layout.encode(item, Sample(pixels, RAW))
        first, *others = encoded.features.items()
        before = example_proto.entries(dict([first]))[: -pixels.nbytes]
        return encoded, before, example_proto.entries(dict(others))


def _fold_of(digest: int) -> float:
    return (digest & 0xFFFFFFFF) / 2**32


def digest_of(values: np.ndarray) -> int:
    """Of the decoded content before any resizing, so that neither a file's format nor its stored size moves it."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values).data, seed=values.shape[0])
