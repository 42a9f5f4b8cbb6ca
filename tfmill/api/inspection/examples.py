"""Counts, features and class balance of TFRecords, and their first pictures as files."""

import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from tfmill.core.base import files, text
from tfmill.core.base.errors import InputError, Unreadable
from tfmill.core.formats import example_proto, pictures
from tfmill.core.recipe.settings import Data
from tfmill.core.sources import tfrecords
from tfmill.core.sources.base import Item
from tfmill.core.sources.tree import Tree

_KINDS = {bytes: "bytes", int: "int64", float: "float"}


def found_at(path: Path) -> Tree | None:
    """The TFRecord files there, unless it is a model, whose logs and warm-up requests are TFRecords too."""
    if not path.exists() or any(
        (path / name).exists() for name in ("saved_model.pb", "checkpoint", "checkpoints", "steps")
    ):
        return None
    tree = Tree.at(path, str(path))
    shards = [name for name in tfrecords.shards(tree) if not re.search(r"tfevents|warmup|\.data-\d+-of-", name)]
    return Tree(tree.root, shards, tree.shown) if shards else None


def describe(tree: Tree) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    features: Counter[tuple[str, str]] = Counter()
    classes: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="tfmill-") as scratch:
        for name in tree.names:
            file = tfrecords.uncompressed(tree.path(name), Path(scratch, "plain"))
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


def write_pictures(tree: Tree, out: Path, count: int, data: Data) -> list[str]:
    written: list[str] = []
    with tempfile.TemporaryDirectory(prefix="tfmill-") as scratch, files.Slices() as slices:
        for number, name in enumerate(tree.names):
            file = tfrecords.uncompressed(tree.path(name), Path(scratch, str(number)))
            for offset, length, record in tfrecords.examples(file, tree.file(name)):
                try:
                    read = tfrecords.reader([record], data, tree.shown)
                    pixels = read(Item(name, "", "", str(file), offset, length), slices).values
                except Unreadable as reason:
                    raise InputError(f"Cannot read a picture in {tree.file(name)}: {reason}.") from reason
                label = re.sub(r"[^\w-]+", "_", _class_of(record))[:60]
                target = out / f"{len(written):04d}{'-' * bool(label)}{label}.png"
                written.append(str(pictures.save(pixels, "PNG", target)))
                if len(written) == count:
                    return written
    return written


def _class_of(record: example_proto.Features) -> str:
    try:
        return "" if "label_height" in record else tfrecords.label_of(record, None, "")
    except InputError:
        return ""
