"""Counts, features and class balance of TFRecords, and their first images as files."""

import functools
import re
from collections import Counter
from typing import NotRequired, TypedDict, final

from tfmill import tasks
from tfmill.base import InputError, Unreadable, text
from tfmill.config.settings import Data
from tfmill.data.formats import record_boxes, record_features, record_images, record_labels, tfrecords
from tfmill.data.formats.tree import Tree
from tfmill.io import archives, example_proto, files, temp_folders
from tfmill.io.outputs import Outputs
from tfmill.modalities.image import image_codec

_TYPE_NAMES = {bytes: "bytes", int: "int64", float: "float"}
_MODEL_ENTRIES = ("saved_model.pb", "checkpoint", "checkpoints", "steps")  # any of them marks a model or a work folder
_NOT_DATA = re.compile(r"tfevents|warmup|\.data-\d+-of-|\.ckpt")
_MAX_LABEL_LENGTH = 60  # in a file's name


class Feature(TypedDict):
    """A feature, and the number of records that have it with that type."""

    name: str
    type: str
    records: int


@final
class Listing(TypedDict):
    """The result of `tfmill.inspect` for TFRecords."""

    format: str
    files: int
    records: int
    counts: dict[str, int]
    features: list[Feature]
    classes: dict[str, int]
    pictures: NotRequired[list[str]]


def find_record_files(location: files.Location) -> Tree | None:
    """The TFRecord files there, unless it is a model, whose logs and warm-up requests are TFRecords too."""
    path = files.path(location)
    if not path.exists() or any((path / name).exists() for name in _MODEL_ENTRIES):
        return None
    tree = Tree.at(path, str(path))
    shards = [name for name in tfrecords.shards(tree) if not _NOT_DATA.search(name)]
    return Tree(tree.root, shards, tree.shown) if shards else None


def describe(tree: Tree) -> Listing:
    """Reads every record, and counts them by folder, by feature and by class."""
    folder_counts: Counter[str] = Counter()
    feature_counts: Counter[tuple[str, str]] = Counter()
    class_counts: Counter[str] = Counter()
    with temp_folders.for_block() as scratch:
        for name in tree.names:
            folder = name.rpartition("/")[0] or name
            file = archives.gunzipped(tree.path(name), scratch / "plain")
            for _, _, record in tfrecords.examples(file, tree.file(name)):
                folder_counts[folder] += 1
                for key, values in record.items():
                    feature_counts[key, _TYPE_NAMES[type(values[0])] if values else "empty"] += 1
                class_name = _class_of(record)
                class_counts.update([class_name] if class_name else record_boxes.classes_in(record))
    return {
        "format": "TFRecords",
        "files": len(tree.names),
        "records": folder_counts.total(),
        "counts": dict(folder_counts),
        "features": [
            {"name": key, "type": type_name, "records": count}
            for (key, type_name), count in sorted(feature_counts.items())
        ],
        "classes": {name: class_counts[name] for name in sorted(class_counts, key=text.natural_sort_key)},
    }


def write_images(tree: Tree, out: files.Location, count: int, data: Data) -> list[str]:
    """Writes the first `count` images to `out` as PNG files, and returns their paths.

    Raises:
        InputError: An image cannot be read with the settings in `data`, or a file may not be replaced.
    """
    written: list[str] = []
    outputs = Outputs("--pictures")
    with temp_folders.for_block() as scratch:
        for number, name in enumerate(tree.names):
            file = archives.gunzipped(tree.path(name), scratch / str(number))
            for _, _, record in tfrecords.examples(file, tree.file(name)):
                try:
                    keys = record_features.choose_input([record], data, tree.shown)
                    feature = record_images.image_feature([record], keys, data, tree.shown, is_target=False)
                    pixels = feature.read(record, image_codec.PREVIEW).values
                except Unreadable as reason:
                    raise InputError(f"Cannot read an image in {tree.file(name)}: {reason}.") from reason
                target = files.path(out) / _image_file_name(len(written), _class_of(record))
                outputs.write(target, image_codec.encode_png(pixels))
                written.append(str(target))
                if len(written) == count:
                    return written
    return written


def _image_file_name(index: int, class_name: str) -> str:
    label = re.sub(r"[^\w-]+", "_", class_name)[:_MAX_LABEL_LENGTH]
    return f"{index:04d}-{label}.png" if label else f"{index:04d}.png"


@functools.cache
def _features_of_classless_tasks() -> set[str]:
    return {task.no_class_mark for task in tasks.every()}


def _class_of(record: example_proto.Features) -> str:
    """The record's class name, or "" if it has none."""
    has_class = _features_of_classless_tasks().isdisjoint(record)
    try:
        values = record_features.first_present(record, record_features.LABEL_KEYS) if has_class else []
        return record_labels.labels_of([values], "", "")[0]
    except InputError:
        return ""
