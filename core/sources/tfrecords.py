"""Existing TFRecords of tf.train.Examples with a picture, encoded or raw, and a label."""

import math
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tfmill.core.base import InputError, Unreadable, counted, files, text
from tfmill.core.formats import example_proto, pictures, tfrecord
from tfmill.core.sources import archives, splits, tables
from tfmill.core.sources.base import Data, Item, Sample, Scan, Tree
from tfmill.core.sources.rows import Rows

_NAME = re.compile(r"\.(tfrecords?|tfrec|records?)\b|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)
_IMAGE = ("image", "image/encoded", "image_raw")
_LABEL = ("class_name", "image/class/text", "label", "image/class/label", "class")
_SIDES = (("height", "image/height"), ("width", "image/width"), ("channels", "depth", "image/channels"))
_PROBED = 64


class TFRecords:
    LOOKS_LIKE: ClassVar = "TFRecord files whose records have image and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(shards(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = shards(tree)
        split_of = splits.settle(map(tables.role_of, names))
        items, ids = [], {}
        probes: list[example_proto.Features] = []
        for number, name in enumerate(names):
            file = archives.gunzipped(tree.path(name), scratch / f"records-{number}")
            location, split = str(file), split_of[tables.role_of(name)]
            for row, (offset, length, features) in enumerate(examples(file, tree.file(name))):
                source = f"{text.clean(name)}#{row}"
                label = label_of(features, data.label, source)
                if isinstance(label_id := _first(features, ("label",)), int):
                    ids[label] = label_id
                items.append(Item(source, split, label, location, offset, length))
                if len(probes) < _PROBED:
                    probes.append(features)
        classes = sorted(ids, key=ids.__getitem__) if len(set(ids.values())) == len(ids) else []
        scan = Scan("classification", items, reader(probes, data, tree.shown), classes)
        if loose := sum(pictures.suffix(name) in pictures.SUFFIXES for name in tree.names):
            left_out = counted(loose, "picture files")
            scan.notes.append(f"Read the TFRecords and left out {left_out}; data.format chooses.")
        return scan


@dataclass(frozen=True)
class _Reader:
    raw: bool
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    white: float = 255

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        features = example_proto.parse(slices.read(item.file, item.offset, item.length))
        if not self.raw:
            encoded = _first(features, _IMAGE)
            return Sample(*pictures.decode(encoded if isinstance(encoded, bytes) else b""))
        raw, rows = self.layout(features)
        return rows.sample(raw)

    def layout(self, features: example_proto.Features) -> tuple[bytes, Rows]:
        values = next((features[key] for key in _IMAGE if features.get(key)), [b""])
        listed = not isinstance(values[0], bytes)
        raw = np.array(values, np.float32).tobytes() if listed else values[0]
        sides = [_first(features, keys) for keys in _SIDES]
        shape = self.shape or (tuple(sides) if all(isinstance(side, int) for side in sides) else None)
        if shape is None and all(isinstance(side, int) for side in sides[:2]):
            pixels = max(sides[0] * sides[1], 1) * (4 if listed else np.dtype(self.dtype or "uint8").itemsize)
            if len(raw) in (pixels, 3 * pixels):  # 2 or 4 bytes a pixel could be one wide channel
                shape = (*sides[:2], len(raw) // pixels)
        dtype = "float32" if listed else self.dtype
        if shape and not dtype and math.prod(shape) == len(raw):  # only one type is one byte wide
            dtype = "uint8"
        if not shape or not dtype:
            raise Unreadable(
                f"its {len(raw):,} raw bytes do not say what they are. Set data.shape, such as [32, 32, 3], "
                "and data.dtype: uint8, uint16, float32 or float64"
            )
        first = len(shape) == 3 and shape[2] > 4
        if first and shape[0] > 4:
            raise Unreadable(f"the shape {list(shape)} has no side of 1 to 4 channels")
        return raw, Rows(shape, dtype, first, {"uint8": 255, "uint16": 65535}.get(dtype, self.white))


def reader(probes: list[example_proto.Features], data: Data, shown: str) -> _Reader:
    if probes and not any(key in features for features in probes for key in _IMAGE):
        raise InputError(f"The records in {shown} have no image. Their features are: {', '.join(probes[0])}.")
    if 2 * sum(map(_is_encoded, probes)) >= len(probes):
        return _Reader(raw=False)
    raw_reader, brightest, problems = _Reader(True, data.shape, data.dtype), 0.0, []
    for features in probes:
        try:
            raw, rows = raw_reader.layout(features)
            if len(raw) != rows.size:
                expected = f"{list(rows.shape)} of {rows.dtype} takes {rows.size:,}"
                raise Unreadable(f"it has {len(raw):,} bytes, and {expected}")
            brightest = max(brightest, float(np.frombuffer(raw, rows.dtype).max()))
        except Unreadable as problem:
            problems.append(problem)
    if 2 * len(problems) > len(probes):
        raise InputError(f"Cannot read a picture in {shown}: {problems[0]}.")
    return _Reader(True, data.shape, data.dtype, white=255 if brightest > 16 else 1)


def _is_encoded(features: example_proto.Features) -> bool:
    value = _first(features, _IMAGE)
    try:
        return isinstance(value, bytes) and pictures.decode(value).format != "TGA"  # TGA has no magic number
    except Unreadable:
        return False


def shards(tree: Tree) -> list[str]:
    named = [name for name in tree.names if _NAME.search(name)]
    if named or len(tree.names) > 1000:
        return named
    return [name for name in tree.names if tfrecord.starts(_head(tree.file(name)))]


def _head(file: str) -> bytes:
    try:
        with files.reading(file) as stream:
            head = stream.read(4096)
        return head if tfrecord.starts(head) else zlib.decompressobj(wbits=31).decompress(head, 64)
    except (OSError, zlib.error):
        return b""


def examples(file: Path, shown: str) -> Iterator[tuple[int, int, example_proto.Features]]:
    try:
        with file.open("rb") as stream:
            for offset, payload in tfrecord.records(stream):
                yield offset, len(payload), example_proto.parse(payload)
    except (tfrecord.Damaged, Unreadable) as error:
        raise InputError(f"Cannot read {shown}: {error}. It must be plain or gzipped TFRecords.") from error


def _first(features: example_proto.Features, keys: tuple[str, ...]) -> Any:
    return next((features[key][0] for key in keys if features.get(key)), None)


def label_of(features: example_proto.Features, chosen: str | None, source: str) -> str:
    values = next((features[key] for key in ([chosen] if chosen else _LABEL) if features.get(key)), [])
    if len(values) > 1 and sorted(values) == [0] * (len(values) - 1) + [1]:
        return str(values.index(1))
    if len(values) == 1 and isinstance(values[0], bytes):
        name = values[0].decode(errors="replace").strip()
        if name and name.isprintable() and "\ufffd" not in name:
            return text.clean(name)
    elif len(values) == 1 and float(values[0]).is_integer():
        return str(int(values[0]))
    raise InputError(
        f"{source} has no {chosen or 'label'} that is one whole number or one name. "
        f"Its features are: {', '.join(sorted(features))}. Name the label in data.label."
    )
