"""Turns items into framed records and their rows in the index. It loads neither Beam nor, mostly, TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from tfmill.base import Unreadable, threads
from tfmill.data.formats.base import Item, ItemReader
from tfmill.data.formats.rows import RowReader
from tfmill.data.quality import summaries
from tfmill.data.quality.duplicates import source_thumbnails
from tfmill.data.record_spec import AnySpec
from tfmill.io import example_proto, files, tfrecord
from tfmill.modalities import power_sums, thumbnails
from tfmill.modalities.image.rasters import GREY_OR_COLOUR
from tfmill.modalities.image.raw_images import RAW
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded
from tfmill.store import records

IndexRow = dict[str, bytes | str | float]  # without its place in a shard
_SMALL_BYTES = 2**14  # of a decoded image


class _Record(NamedTuple):
    payload: bytes  # a serialized tf.train.Example
    row: IndexRow
    thumbnail: np.ndarray | None  # of the input as it was decoded, if its near-duplicates can be searched for


class _Content(NamedTuple):
    """What a record holds apart from its name and its extra columns."""

    encoded: Encoded
    serialized: bytes  # its features
    outline: bytes  # the same, with those of bytes emptied

    @classmethod
    def of(cls, encoded: Encoded) -> "_Content":
        emptied, lengths = summaries.outlined(encoded.features)
        return cls(
            Encoded(encoded.features, encoded.index_row | lengths),
            example_proto.serialize_features(encoded.features),
            example_proto.serialize_features(emptied),
        )


class Chunk(NamedTuple):
    """The result of encoding some items."""

    frames: list[bytes]  # a TFRecord frame for each row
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
        skipped: list[tuple[str, str]] = []
        with files.Slices() as slices:
            made = self._records(list(map(Item._make, items)), slices, skipped)
        thumbnail_by_digest = {int(row["digest"]): thumbnail for _, row, thumbnail in made if thumbnail is not None}
        return Chunk(
            frames=[tfrecord.frame(record.payload) for record in made],
            rows=[record.row for record in made],
            skipped=skipped,
            thumbnails=source_thumbnails.serialize(thumbnail_by_digest),
        )

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> list[_Record]:
        """Returns the record of each readable item, and adds the others to `skipped`."""
        made: list[_Record] = []
        small: dict[int, Sample] = {}  # by their places in `made`
        for item in items:
            try:
                with threads.DECODING_BUDGET.sharing():
                    record, small_sample = self._record(item, slices)
            except Unreadable as reason:
                skipped.append((item.source, str(reason)))
                continue
            if small_sample:
                small[len(made)] = small_sample
            made.append(record)
        for at, thumbnail in zip(small, thumbnails.of_samples(small.values()), strict=True):
            made[at] = made[at]._replace(thumbnail=thumbnail)
        if made:
            self._summarize(made)
        return made

    def _record(self, item: Item, slices: files.Slices) -> tuple[_Record, Sample | None]:
        """A small image comes back in place of its thumbnail, as those are made far faster together."""
        sample = self.reader(item, slices)
        content = _Content.of(self.spec.encode(item, sample))
        payload, row = self._with_metadata(item, content, content_hash(sample.content))
        if sample.content.nbytes <= _SMALL_BYTES and thumbnails.searchable(sample):
            return _Record(payload, row, None), sample
        return _Record(payload, row, *_thumbnails([sample])), None

    def _summarize(self, made: list[_Record]) -> None:
        payloads = [record.payload for record in made]
        _add_summaries(made, self.spec.input.thumbnails(payloads), self.spec.input.power_sums(payloads))

    def _with_metadata(self, item: Item, content: _Content, digest: int) -> tuple[bytes, IndexRow]:
        """Completes the content with the item's name and extra columns."""
        metadata = {"source": item.source}
        index_columns = {}
        for title, value in item.columns:
            is_taken = title in content.encoded.features or title == "source"
            metadata[f"table_{title}" if is_taken else title] = value
            index_columns[records.COLUMN + title] = value
        serialized_metadata = example_proto.serialize_features(metadata)
        payload = example_proto.wrap_features(content.serialized + serialized_metadata)
        fold = _unit_interval(xxhash.xxh3_64_intdigest(item.group.encode()) if item.group else digest)
        return payload, {
            "split": item.split or ("eval" if fold < self.eval_share else "train"),
            "digest": digest >> 1,  # to fit an int64
            "fold": fold,
            "check": xxhash.xxh3_64_intdigest(content.serialized) >> 1,
            "source": item.source,
            "group": item.group,
            **content.encoded.index_row,
            **index_columns,
            "length": len(payload),
            summaries.OUTLINE: example_proto.wrap_features(content.outline + serialized_metadata),
        }


@dataclass(frozen=True)
class _RowEncoder(Encoder):
    """Gives the same records in a third of the time: it reads a chunk at once, and encodes each label once."""

    reader: RowReader

    def gains_by_processes(self, samples: list[Sample]) -> bool:
        return False  # sending a record back would take as long as making it

    def _records(self, items: list[Item], slices: files.Slices, skipped: list[tuple[str, str]]) -> list[_Record]:
        try:
            images = self.reader.pixels(items, slices)
            item_of_label = {item.label: item for item in items}
            templates = {label: self._template(item, images[0]) for label, item in item_of_label.items()}
        except Unreadable:
            return super()._records(items, slices, skipped)
        of_images = _thumbnails([Sample(pixels, RAW) for pixels in images])
        made = []
        for item, pixels, thumbnail in zip(items, images, of_images, strict=True):
            template, before, after = templates[item.label]
            content = _Content(template.encoded, b"".join((before, pixels, after)), template.outline)
            made.append(_Record(*self._with_metadata(item, content, content_hash(pixels)), thumbnail))

        count, _, _, channels = images.shape
        if of_images[0] is not None and channels in GREY_OR_COLOUR:  # the records' thumbnails would be these again
            _add_summaries(made, np.array(of_images), power_sums.of_pixels(images.reshape(count, -1, channels)))
        else:
            self._summarize(made)
        return made

    def _template(self, item: Item, pixels: np.ndarray) -> tuple[_Content, bytes, bytes]:
        """A record of this label, with what it holds before its pixels and after them."""
        encoded = self.spec.encode(item, Sample(pixels, RAW))
        first, *others = encoded.features.items()
        before = example_proto.serialize_features(dict([first]))[: -pixels.nbytes]
        after = example_proto.serialize_features(dict(others))
        return _Content.of(encoded), before, after


def _add_summaries(made: list[_Record], of_records: thumbnails.Thumbnails, sums: power_sums.PowerSums | None) -> None:
    for record, columns in zip(made, summaries.of_inputs(of_records, sums), strict=True):
        record.row.update(columns)


def _thumbnails(samples: list[Sample]) -> list[np.ndarray | None]:
    """Of samples that all have one shape."""
    return list(thumbnails.of_samples(samples)) if thumbnails.searchable(samples[0]) else [None] * len(samples)


def _unit_interval(digest: int) -> float:
    return (digest & 0xFFFFFFFF) / 2**32


def content_hash(values: np.ndarray) -> int:
    """Hashes decoded content before any resizing, so that neither a file's format nor the stored size changes it."""
    return xxhash.xxh3_64_intdigest(np.ascontiguousarray(values).data, seed=values.shape[0])
