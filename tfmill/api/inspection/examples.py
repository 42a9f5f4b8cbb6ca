"""Counts, features and class balance of TFRecords, and their first images as files."""

import functools
import re
from collections import Counter
from typing import NotRequired, TypedDict, final

from tfmill import tasks
from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import record_features, record_pictures, tfrecords
from tfmill.data.formats.base import Data, Tree
from tfmill.io import archives, example_proto, files
from tfmill.io.outputs import Outputs
from tfmill.modalities.image import image_codec as pictures

_KINDS = {bytes: "bytes", int: "int64", float: "float"}


class Feature(TypedDict):
    name: str
    type: str
    records: int


@final
class Listing(TypedDict):
    format: str
    files: int
    records: int
    counts: dict[str, int]
    features: list[Feature]
    classes: dict[str, int]
    pictures: NotRequired[list[str]]


def found_at(location: files.Location) -> Tree | None:
    """The TFRecord files there, unless it is a model, whose logs and warm-up requests are TFRecords too."""
    path, marks = files.path(location), ("saved_model.pb", "checkpoint", "checkpoints", "steps")
    if not path.exists() or any((path / name).exists() for name in marks):
        return None
    tree = Tree.at(path, str(path))
    shards = [name for name in tfrecords.shards(tree) if not re.search(r"tfevents|warmup|\.data-\d+-of-|\.ckpt", name)]
    return Tree(tree.root, shards, tree.shown) if shards else None


def describe(tree: Tree) -> Listing:
    counts: Counter[str] = Counter()
    features: Counter[tuple[str, str]] = Counter()
    classes: Counter[str] = Counter()
    with files.temporary() as scratch:
        for name in tree.names:
            file = archives.gunzipped(tree.path(name), scratch / "plain")
            for _, _, record in tfrecords.examples(file, tree.file(name)):
                counts[name.rpartition("/")[0] or name] += 1
                features.update((key, _KINDS[type(values[0])] if values else "empty") for key, values in record.items())
                classes.update(filter(None, [_class_of(record)]))
    return {
        "format": "TFRecords",
        "files": len(tree.names),
        "records": counts.total(),
        "counts": dict(counts),
        "features": [{"name": key, "type": kind, "records": count} for (key, kind), count in sorted(features.items())],
        "classes": {name: classes[name] for name in sorted(classes, key=text.natural)},
    }


def write_pictures(tree: Tree, out: files.Location, count: int, data: Data) -> list[str]:
    written: list[str] = []
    outputs = Outputs("--pictures")
    with files.temporary() as scratch:
        for number, name in enumerate(tree.names):
            file = archives.gunzipped(tree.path(name), scratch / str(number))
            for _, _, record in tfrecords.examples(file, tree.file(name)):
                try:
                    keys = record_features.choose_input([record], data, tree.shown)
                    pixels = record_pictures.picture([record], keys, data, tree.shown, False).read(record).values
                except Unreadable as reason:
                    raise InputError(f"Cannot read an image in {tree.file(name)}: {reason}.") from reason
                label = re.sub(r"[^\w-]+", "_", _class_of(record))[:60]
                target = files.path(out) / f"{len(written):04d}{'-' * bool(label)}{label}.png"
                outputs.write(target, pictures.encode_png(pixels))
                written.append(str(target))
                if len(written) == count:
                    return written
    return written


@functools.cache
def _marks() -> set[str]:
    return {task.no_class_mark for task in tasks.every()}


def _class_of(record: example_proto.Features) -> str:
    try:
        values = record_features.first(record, record_features.LABEL) if _marks().isdisjoint(record) else []
        return record_features.labels_of([values], "", "")[0]
    except InputError:
        return ""
