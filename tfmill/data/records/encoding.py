"""Turns items into framed records and their rows in the index. It loads neither Beam nor, mostly, TensorFlow."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from tfmill.base import Unreadable, threads
from tfmill.data.formats.base import Item, ItemReader
from tfmill.data.formats.rows import RowReader
from tfmill.data.quality.duplicates import source_thumbnails
from tfmill.data.record_spec import AnySpec
from tfmill.io import example_proto, files, tfrecord
from tfmill.modalities import thumbnails
from tfmill.modalities.image.raw_images import RAW
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded
from tfmill.store import records

IndexRow = dict[str, str | float]  # without its offset


class _Record(NamedTuple):
    payload: bytes  # a serialized tf.train.Example
    row: IndexRow
    thumbnail: np.ndarray | None  # of the input as it was decoded, if its near-duplicates can be searched for


class Chunk(NamedTuple):
    """The result of encoding some items."""

    frames: dict[str, bytes]  # TFRecord frames, by split
    rows: list[IndexRow]  # no table yet: Arrow would load pandas to make one, which takes a third of a second
    skipped: list[tuple[str, str]]  # source and reason
    thumbnails: bytes  # as `source_thumbnails.serialize` gives them


@dataclass(frozen=True)
class Encoder:
    """Decodes items and encodes them as records. It is pickled for Beam's workers and the process pool.

    Attributes:
        reader: Decodes one item.
        spec: What a record holds.
        eval_share: The fraction of the items without a split that their hash puts in `eval`.
    """

    reader: ItemReader
    spec: AnySpec
    eval_share: float

    @staticmethod
    def fastest(reader: ItemReader, spec: AnySpec, eval_share: float, sample: Sample) -> "Encoder":
        """Returns the fastest encoder for a reader that gave this sample."""
        if isinstance(reader, RowReader) and reader.are_pixels and spec.input.stores_verbatim(sample):
            return _RowEncoder(reader, spec, eval_share)
        return Encoder(reader, spec, eval_share)

    def gains_by_processes(self, samples: list[Sample]) -> bool:
        """Whether a process pool would encode items like these faster than one thread."""
        return self.spec.input.encodes_without_tensorflow(samples)

    def __call__(self, items: Sequence[Sequence[Any]]) -> Chunk:
        """Encodes the items, each of which is an `Item` or the list of its fields."""
        frames = collections.defaultdict(list)
        rows = []
        skipped: list[tuple[str, str]] = []
        thumbnail_by_digest = {}
        with files.Slices() as slices:
            for payload, row, thumbnail in self._records(list(map(Item._make, items)), slices, skipped):
                frames[str(row["split"])].append(tfrecord.frame(payload))
                rows.append(row)
                if thumbnail is not None:
                    thumbnail_by_digest[int(row["digest"])] = thumbnail
        entries = source_thumbnails.serialize(thumbnail_by_digest)
        return Chunk({split: b"".join(parts) for split, parts in frames.items()}, rows, skipped, entries)

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> Iterator[_Record]:
        """Yields the record of each readable item, and adds the others to `skipped`."""
        for item in items:
            try:
                with threads.DECODING_BUDGET.sharing():
                    record = self._record(item, slices)
            except Unreadable as reason:
                skipped.append((item.source, str(reason)))
            else:
                yield record

    def _record(self, item: Item, slices: files.Slices) -> _Record:
        sample = self.reader(item, slices)
        encoded = self.spec.encode(item, sample)
        digest = content_hash(sample.content)
        payload, row = self._with_metadata(item, encoded, example_proto.serialize_features(encoded.features), digest)
        return _Record(payload, row, *_thumbnails([sample]))

    def _with_metadata(self, item: Item, encoded: Encoded, content: bytes, digest: int) -> tuple[bytes, IndexRow]:
        """Completes the serialized features, `content`, with the item's name and extra columns."""
        metadata = {"source": item.source}
        index_columns = {}
        for title, value in item.columns:
            is_taken = title in encoded.features or title == "source"
            metadata[f"table_{title}" if is_taken else title] = value
            index_columns[records.COLUMN + title] = value
        payload = example_proto.wrap_features(content + example_proto.serialize_features(metadata))
        fold = _unit_interval(xxhash.xxh3_64_intdigest(item.group.encode()) if item.group else digest)
        return payload, {
            "split": item.split or ("eval" if fold < self.eval_share else "train"),
            "digest": digest >> 1,  # to fit an int64
            "fold": fold,
            "check": xxhash.xxh3_64_intdigest(content) >> 1,
            "source": item.source,
            "group": item.group,
            **encoded.index_row,
            **index_columns,
            "length": len(payload),
        }


@dataclass(frozen=True)
class _RowEncoder(Encoder):
    """Gives the same records in a third of the time: it reads a chunk at once, and encodes each label once."""

    reader: RowReader

    def gains_by_processes(self, samples: list[Sample]) -> bool:
        return False  # sending a record back would take as long as making it

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> Iterator[_Record]:
        try:
            images = self.reader.pixels(items, slices)
            item_of_label = {item.label: item for item in items}
            templates = {label: self._template(item, images[0]) for label, item in item_of_label.items()}
        except Unreadable:
            yield from super()._records(items, slices, skipped)
            return
        of_images = _thumbnails([Sample(pixels, RAW) for pixels in images])
        for item, pixels, thumbnail in zip(items, images, of_images, strict=True):
            encoded, before, after = templates[item.label]
            payload, row = self._with_metadata(item, encoded, b"".join((before, pixels, after)), content_hash(pixels))
            yield _Record(payload, row, thumbnail)

    def _template(self, item: Item, pixels: np.ndarray) -> tuple[Encoded, bytes, bytes]:
        """What a record of this label holds before its pixels, and after them."""
        encoded = self.spec.encode(item, Sample(pixels, RAW))
        first, *others = encoded.features.items()
        before = example_proto.serialize_features(dict([first]))[: -pixels.nbytes]
        after = example_proto.serialize_features(dict(others))
        return encoded, before, after


def _thumbnails(samples: list[Sample]) -> list[np.ndarray | None]:
    """Of samples that all have one shape."""
    return list(thumbnails.of_samples(samples)) if thumbnails.searchable(samples[0]) else [None] * len(samples)


def _unit_interval(digest: int) -> float:
    return (digest & 0xFFFFFFFF) / 2**32


def content_hash(values: np.ndarray) -> int:
    """Hashes decoded content before any resizing, so that neither a file's format nor the stored size changes it."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values).data, seed=values.shape[0])
