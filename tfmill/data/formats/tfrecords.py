"""Existing TFRecords of tf.train.Examples: an image with a label, boxes or a target image, or audio with its label."""

import contextlib
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import (
    mask_legend,
    record_audio,
    record_boxes,
    record_classes,
    record_features,
    record_images,
    record_labels,
    record_tags,
    splits,
    targets,
)
from tfmill.data.formats.annotations import Annotation, wanted
from tfmill.data.formats.base import SOUND, Data, Item, Scan, Tree
from tfmill.data.formats.heuristics import image_stats
from tfmill.data.formats.record_features import FeatureKeys, first_present
from tfmill.io import archives, example_proto, files, tfrecord
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec
from tfmill.store.description import Description

_SHARD_NAME = re.compile(r"\.(tfrecords?|tfrec|records?)\b|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)
_SHARD_ENDING = re.compile(r"(\.(tfrecords?|tfrec|records?)|\d)(\.gz)?$", re.IGNORECASE)
_PROBED_RECORDS = 64
_MAX_SNIFFED_FILES = 1000

_Records = Iterable[tuple[Item, Features]]


class TFRecords:
    """The source for data.format=tfrecords."""

    LOOKS_LIKE: ClassVar = "TFRecord files whose records have image and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and bool(shards(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = sorted(shards(tree), key=lambda name: tree.roles.of(name) != "train")  # the others may lack labels
        unpacked = {
            name: archives.gunzipped(tree.path(name), scratch / f"records-{number}")
            for number, name in enumerate(names)
        }
        probes = [features for _, features in itertools.islice(_records(tree, unpacked), _PROBED_RECORDS)]
        unknown_tags = record_tags.UnknownTags()
        records = unknown_tags.take_from(_records(tree, unpacked))
        if audio_label_key := record_audio.label_key(probes):
            scan = _scan_audio(records, audio_label_key)
        elif box_key := record_boxes.marking_key(probes, data):
            scan = _scan_boxes(records, box_key, probes, tree, data)
        else:
            scan = _scan_images(records, probes, names, tree, data)
        unknown_tags.add_to(scan)
        scan.used.update(names)
        if Description.INDEX in tree.names:
            scan.used |= {Description.FILE, Description.INDEX}
        scan.splits_from = "the shards' names"
        split_of = splits.split_by_role(item.split for item in scan.items)
        scan.items = [item._replace(split=split_of[item.split]) for item in scan.items]
        return scan


def shards(tree: Tree) -> list[str]:
    """Finds TFRecord files by name, or else by their first bytes. An index such as a.tfrecord.idx is not one."""
    named = [name for name in tree.names if _SHARD_NAME.search(name)]
    named = [name for name in named if _SHARD_ENDING.search(name) or _starts_with_record(tree.file(name))]
    if named or len(tree.names) > _MAX_SNIFFED_FILES:
        return named
    candidates = [
        name for name in tree.names if "tfevents" not in name and image_codec.suffix(name) not in image_codec.SUFFIXES
    ]
    are_shards = files.map_concurrently(_starts_with_record, map(tree.file, candidates), tree.root)
    return list(itertools.compress(candidates, are_shards))


def examples(file: Path, shown: str) -> Iterator[tuple[int, int, Features]]:
    """Yields the offset, the length and the features of each record in an uncompressed shard.

    Raises:
        InputError: If the file is damaged. `shown` names it in the message.
    """
    try:
        with file.open("rb") as stream:
            for offset, payload in tfrecord.records(stream):
                yield offset, len(payload), example_proto.parse(payload)
    except (tfrecord.Damaged, Unreadable) as error:
        raise InputError(f"Cannot read {shown}: {error}. It must be plain or gzipped TFRecords.") from error


def _starts_with_record(file: str) -> bool:
    try:
        with files.open_binary(file) as stream:
            head = stream.read(4096)
        return tfrecord.starts_record(head) or tfrecord.starts_record(
            zlib.decompressobj(wbits=31).decompress(head, 64)
        )  # gzip
    except (OSError, zlib.error):
        return False


def _records(tree: Tree, unpacked: dict[str, Path]) -> _Records:
    """Yields each record with its item, which has no label yet and has the shard's role for its split."""
    for name, file in unpacked.items():
        shard = text.normalize_name(name)
        role = tree.roles.of(name)
        location = str(file)
        for row, (offset, length, features) in enumerate(examples(file, tree.file(name))):
            yield Item(f"{shard}#{row}", role, "", location, offset, length), features


def _scan_audio(records: _Records, label_key: str) -> Scan:
    used_keys = (*record_audio.AUDIO_KEYS, label_key)
    items = []
    for item, features in records:
        label = record_audio.label_of(features, label_key)
        items.append(item._replace(label=label, columns=record_features.metadata_columns(features, used_keys)))
    task = record_audio.ANNOTATION_BY_KEY[label_key]
    return Scan(task, items, record_audio.read, labels_from=f"the feature {label_key}", heeded=(), input=SOUND)


def _scan_boxes(records: _Records, box_key: str, probes: list[Features], tree: Tree, data: Data) -> Scan:
    input_keys = record_features.choose_input(probes, data, tree.shown)
    image = record_images.image_feature(probes, input_keys, data, tree.shown, is_target=False)
    scan = Scan(Annotation.BOXES, [], record_images.RecordReader(image), heeded=("input", "shape", "dtype"))
    scan.labels_from = f"the boxes of the feature {box_key}, for the image in {_key_in_use(input_keys, probes)}"
    record_boxes.add_items(records, box_key, input_keys, tree, scan)
    return scan


def _scan_images(records: _Records, probes: list[Features], shard_names: list[str], tree: Tree, data: Data) -> Scan:
    keys = record_features.choose(probes, data, tree.shown)
    reader = _make_reader(probes, keys, tree, data)
    input_key = _key_in_use(keys.input, probes)
    label_key = _key_in_use(keys.label, probes)
    annotation = record_features.ANNOTATION_BY_KEY.get(label_key, Annotation.CLASS)
    scan = Scan(Annotation.IMAGE if keys.is_pair else annotation, [], reader)
    scan.heeded = ("input", "label", "encoding", "minus_one")
    if reader.input.raw:
        scan.heeded += ("shape", "dtype")
    scan.labels_from = f"the feature {label_key}, for the image in {input_key}"
    scan.guessed = {"data.input": input_key}
    if not keys.class_id:
        scan.guessed["data.label"] = label_key

    values, ids = _collect_items(records, keys, scan)
    labels = record_labels.labels_of(values, label_key, tree.shown)
    if wanted(data) == Annotation.TAGS:  # a record without a label then has no tags
        rows = list(range(len(labels)))
    else:
        rows = record_classes.labelled_rows(scan, labels, ids, shard_names, data)
    scan.items = [scan.items[row] for row in rows]
    if keys.is_pair:
        return mask_legend.for_pairs(scan, data) if _are_targets_masks(reader, probes, label_key, data) else scan

    def parse(cells: list[str]) -> list[str]:
        title = label_key.rpartition("/")[2]
        return targets.read([cells[row] for row in rows], title, f"In {tree.shown}, {label_key}", data, scan)

    labels = parse(labels) if rows else []
    if scan.annotation == Annotation.VALUE:
        labels = parse(record_labels.labels_of(values, label_key, tree.shown, exact=True))
    elif scan.annotation == Annotation.CLASS:
        labels = record_classes.class_names(tree, data, labels, [ids[row] for row in rows], scan)
        if not scan.classes and any("label" in features for features in probes):
            scan.classes = record_classes.in_order_of_ids(labels, [ids[row] or values[row] for row in rows])
    _set_labels(labels, scan)
    return scan


def _make_reader(probes: list[Features], keys: FeatureKeys, tree: Tree, data: Data) -> record_images.RecordReader:
    image = record_images.image_feature(probes, keys.input, data, tree.shown, is_target=False)
    if not keys.is_pair:
        return record_images.RecordReader(image)
    target = record_images.image_feature(probes, keys.label, data, tree.shown, is_target=True)
    return record_images.RecordReader(image, target)


def _key_in_use(keys: tuple[str, ...], probes: list[Features]) -> str:
    return next((key for key in keys if any(features.get(key) for features in probes)), keys[0])


def _collect_items(records: _Records, keys: FeatureKeys, scan: Scan) -> tuple[list[list[Any]], list[list[Any]]]:
    """Adds an item for each record. Returns each one's values of the label, and of the class id."""
    values = []
    ids = []
    for item, features in records:
        scan.items.append(item._replace(columns=record_features.metadata_columns(features, keys.input + keys.label)))
        label = first_present(features, keys.label)
        if keys.is_pair and label:
            label = [1]  # stands in for the target image, which is too large to keep
        values.append(label)
        ids.append(first_present(features, keys.class_id))
    return values, ids


def _set_labels(labels: list[str], scan: Scan) -> None:
    items = []
    for item, label in zip(scan.items, labels, strict=True):
        if label:
            items.append(item._replace(label=label))
        else:
            scan.skipped.append((item.source, targets.MISSING_LABEL[Annotation.VALUE]))
    scan.items = items


def _are_targets_masks(
    reader: record_images.RecordReader, probes: Sequence[Features], label_key: str, data: Data
) -> bool:
    if wanted(data):
        return wanted(data) == Annotation.MASK
    if record_features.MASK_KEY.search(label_key) or any("mask_png" in features for features in probes):
        return True
    stats = []
    for features in probes[: image_stats.SAMPLE_SIZE]:
        with contextlib.suppress(Unreadable):
            sample = reader.read(features)
            if sample.target is not None:
                stats.append((image_stats.of_pixels(sample.values), image_stats.of_pixels(sample.target)))
    return image_stats.are_targets_masks(stats)
