"""Existing TFRecords of tf.train.Examples: an image with a label or a target image, or a clip with its words."""

import contextlib
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, Unreadable, text
from tfmill.data.formats import (
    mask_legend,
    record_classes,
    record_clips,
    record_features,
    record_pictures,
    splits,
    targets,
)
from tfmill.data.formats.base import SOUND, Data, Item, Scan, Tree
from tfmill.data.formats.evidence import looks
from tfmill.io import archives, example_proto, files, tfrecord
from tfmill.io.example_proto import Features
from tfmill.modalities.image import image_codec
from tfmill.store.description import Description

_NAME = re.compile(r"\.(tfrecords?|tfrec|records?)\b|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)
_ENDING = re.compile(r"(\.(tfrecords?|tfrec|records?)|\d)(\.gz)?$", re.IGNORECASE)
_PROBED = 64


class TFRecords:
    LOOKS_LIKE: ClassVar = "TFRecord files whose records have image and label"

    def claims(self, tree: Tree, data: Data) -> bool:
        return not tree.focus and bool(shards(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = sorted(shards(tree), key=lambda name: tree.roles.of(name) != "train")  # the others may lack labels
        plain = {name: archives.gunzipped(tree.path(name), scratch / f"records-{at}") for at, name in enumerate(names)}
        each = (features for name, file in plain.items() for _, _, features in examples(file, tree.file(name)))
        probes = list(itertools.islice(each, _PROBED))
        found = (
            (Item(f"{text.clean(name)}#{row}", tree.roles.of(name), "", location, offset, length), features)
            for name, location in zip(plain, map(str, plain.values()), strict=True)
            for row, (offset, length, features) in enumerate(examples(plain[name], tree.file(name)))
        )
        scan = (
            self._clips(found, key)
            if (key := record_clips.label_key(probes))
            else self._pictures(found, probes, names, tree, data)
        )
        scan.used |= {*names, *({Description.FILE, Description.INDEX} if Description.INDEX in tree.names else ())}
        scan.splits_from, split_of = "the shards' names", splits.settle(item.split for item in scan.items)
        scan.items = [item._replace(split=split_of[item.split]) for item in scan.items]
        return scan

    def _clips(self, records: Iterable[tuple[Item, Features]], key: str) -> Scan:
        used = (*record_clips.KEYS, key)
        items = [
            item._replace(label=record_clips.label(one, key), columns=record_features.columns(one, used))
            for item, one in records
        ]
        task = record_clips.TASKS[key]
        return Scan(task, items, record_clips.read, labels_from=f"the feature {key}", heeded=(), input=SOUND)

    def _pictures(
        self, records: Iterable[tuple[Item, Features]], probes: list[Features], names: list[str], tree: Tree, data: Data
    ) -> Scan:
        chosen = record_features.choose(probes, data, tree.shown)
        reader = record_pictures.Reader(
            record_pictures.picture(probes, chosen.input, data, tree.shown, is_target=False),
            record_pictures.picture(probes, chosen.label, data, tree.shown, is_target=True) if chosen.is_pair else None,
        )
        scan = Scan("restoration" if chosen.is_pair else "classification", [], reader)
        scan.heeded = ("input", "label", "encoding", *("shape", "dtype") * reader.input.raw)
        keys = [next((key for key in keys for one in probes if one.get(key)), keys[0]) for keys in chosen[:2]]
        scan.labels_from = f"the feature {keys[1]}, for the image in {keys[0]}"
        scan.guessed = {"data.input": keys[0]} | ({} if record_features.id_key(chosen) else {"data.label": keys[1]})
        values, ids = [], []
        for item, features in records:
            scan.items.append(item._replace(columns=record_features.columns(features, chosen.input + chosen.label)))
            value = record_features.first(features, chosen.label)
            values.append([1] * bool(value) if chosen.is_pair else value)
            ids.append(record_features.first(features, record_features.id_key(chosen)))
        found = record_features.labels_of(values, keys[1], tree.shown)
        kept = record_classes.labelled(scan, found, ids, names) if data.task != "tagging" else list(range(len(found)))
        scan.items, cells = [scan.items[at] for at in kept], [found[at] for at in kept]
        if chosen.is_pair:
            is_named_so = bool(record_features.MASK.search(keys[1])) or any("mask_png" in one for one in probes)
            are_masks = data.task == "segmentation" if data.task else is_named_so or _are_masks(reader, probes)
            return mask_legend.of_pairs(scan) if are_masks else scan
        scan.task = record_features.OWN.get(keys[1], scan.task)
        title, where = keys[1].rpartition("/")[2], f"In {tree.shown}, {keys[1]}"
        cells = targets.read(cells, title, where, data, scan) if kept else []
        if scan.task == "regression":  # with all their digits
            exact = record_features.labels_of(values, keys[1], tree.shown, exact=True)
            cells = targets.read([exact[at] for at in kept], title, where, data, scan)
        elif scan.task == "classification":
            cells = record_classes.named(tree, data, cells, [ids[at] for at in kept], scan)
            if not scan.classes and any("label" in one for one in probes):
                scan.classes = record_classes.in_order_of_ids(cells, [ids[at] or values[at] for at in kept])
        scan.skipped += [
            (item.source, targets.MISSING["regression"]) for item, one in zip(scan.items, cells, strict=True) if not one
        ]
        scan.items = [item._replace(label=label) for item, label in zip(scan.items, cells, strict=True) if label]
        return scan


def _are_masks(reader: record_pictures.Reader, probes: Sequence[Features]) -> bool:
    seen = []
    for features in probes[: looks.SAMPLED]:
        with contextlib.suppress(Unreadable):
            if (sample := reader.read(features)).target is not None:
                seen.append((looks.of(sample.values), looks.of(sample.target)))
    return looks.are_targets_masks(seen)


def shards(tree: Tree) -> list[str]:
    """By name, or failing that by their first bytes. An index such as a.tfrecord.idx is none."""
    named = [name for name in tree.names if _NAME.search(name)]
    named = [name for name in named if _ENDING.search(name) or tfrecord.starts(_head(tree.file(name)))]
    if named or len(tree.names) > 1000:
        return named
    others = [
        name for name in tree.names if "tfevents" not in name and image_codec.suffix(name) not in image_codec.SUFFIXES
    ]
    heads = files.each(_head, map(tree.file, others), tree.root)
    return [name for name, head in zip(others, heads, strict=True) if tfrecord.starts(head)]


def _head(file: str) -> bytes:
    try:
        with files.reading(file) as stream:
            head = stream.read(4096)
        return head if tfrecord.starts(head) else zlib.decompressobj(wbits=31).decompress(head, 64)
    except (OSError, zlib.error):
        return b""


def examples(file: Path, shown: str) -> Iterator[tuple[int, int, Features]]:
    try:
        with file.open("rb") as stream:
            for offset, payload in tfrecord.records(stream):
                yield offset, len(payload), example_proto.parse(payload)
    except (tfrecord.Damaged, Unreadable) as error:
        raise InputError(f"Cannot read {shown}: {error}. It must be plain or gzipped TFRecords.") from error
