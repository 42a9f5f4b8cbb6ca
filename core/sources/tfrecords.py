"""Existing TFRecords of tf.train.Examples: a picture with a label, or with another picture as its target."""

import contextlib
import itertools
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from tfmill.core.base import InputError, Unreadable, counted, files, some, text
from tfmill.core.formats import example_proto, tfrecord
from tfmill.core.formats.description import Description
from tfmill.core.formats.example_proto import Features
from tfmill.core.formats.plan import LeftOut
from tfmill.core.sources import archives, record_features, record_pictures, splits
from tfmill.core.sources.base import Data, Item, Scan, Tree
from tfmill.core.sources.evidence import labels, lacking, looks

_NAME = re.compile(r"\.(tfrecords?|tfrec|records?)\b|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)
_ENDING = re.compile(r"(\.(tfrecords?|tfrec|records?)|\d)(\.gz)?$", re.IGNORECASE)
_NAMES_FILE = re.compile(r"(.*\.)?(labels|classes|class_?names|label_names)\.txt", re.IGNORECASE)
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
        chosen = record_features.choose(probes, data, tree.shown)
        reader = record_pictures.Reader(
            record_pictures.picture(probes, chosen.input, data, tree.shown, is_target=False),
            record_pictures.picture(probes, chosen.label, data, tree.shown, is_target=True) if chosen.is_pair else None,
        )
        scan = Scan("restoration" if chosen.is_pair else "classification", [], reader, splits_from="the shards' names")
        scan.heeded = ("input", "label", "encoding", *("shape", "dtype") * reader.input.raw)
        scan.used = {*names, *({Description.FILE, Description.INDEX} if Description.INDEX in tree.names else ())}
        keys = [next((key for key in keys for one in probes if one.get(key)), keys[0]) for keys in chosen[:2]]
        scan.labels_from = f"the feature {keys[1]}, for the picture in {keys[0]}"
        scan.guessed = {"data.input": keys[0]} | ({} if record_features.id_key(chosen) else {"data.label": keys[1]})
        values, ids = [], []
        for name, file in plain.items():
            location, role = str(file), tree.roles.of(name)
            for row, (offset, length, features) in enumerate(examples(file, tree.file(name))):
                scan.items.append(Item(f"{text.clean(name)}#{row}", role, "", location, offset, length))
                value = record_features.first(features, chosen.label)
                values.append([1] * bool(value) if chosen.is_pair else value)
                ids.append(record_features.first(features, record_features.id_key(chosen)))
        found = record_features.labels_of(values, keys[1], tree.shown)
        kept = _labelled(scan, found, ids, names)
        if chosen.is_pair:
            scan.items = [scan.items[at] for at in kept]
            _refuse_masks(reader, probes, data, tree.shown)
        else:
            if kept and not data.task:
                labels.check([found[at] for at in kept], keys[1].rpartition("/")[2], f"In {tree.shown}, {keys[1]}")
            named = _named(tree, data, [found[at] for at in kept], [ids[at] for at in kept], scan)
            scan.items = [scan.items[at]._replace(label=label) for at, label in zip(kept, named, strict=True)]
            if not scan.classes and any("label" in one for one in probes):
                scan.classes = _in_order_of_ids(named, [ids[at] or values[at] for at in kept])
        split_of = splits.settle(item.split for item in scan.items)
        scan.items = [item._replace(split=split_of[item.split]) for item in scan.items]
        return scan


def _labelled(scan: Scan, found: list[str], ids: Sequence[list[Any]], names: Sequence[str]) -> list[int]:
    """The places of the records that have a label. The others are left out."""
    none = {"", labels.no_label(found)}
    has_label = [
        label not in none and (number != [-1] or label == "-1") for label, number in zip(found, ids, strict=True)
    ]
    files_of = [item.source.rpartition("#")[0] for item in scan.items]
    sizes, lacking_one = (
        Counter(files_of),
        Counter(file for file, has in zip(files_of, has_label, strict=True) if not has),
    )
    if found and not any(has_label):
        raise InputError(f"None of the records in {some(names)} has a label.")
    for file, count in lacking_one.items():
        reason = f"{counted(count, 'records have')} no label, or the label -1"
        scan.parts_left_out.append(LeftOut(path=file, files=int(count == sizes[file]), reason=reason))
    return [at for at, has in enumerate(has_label) if has]


def _named(tree: Tree, data: Data, found: list[str], ids: Sequence[list[Any]], scan: Scan) -> list[str]:
    """Ids take their names from a file beside the shards. Two ids that share a name stay two classes."""
    numbers = [str(one[0]) if len(one) == 1 and isinstance(one[0], int) else "" for one in ids]
    if all(map(str.isdecimal, found)) and (names := _names_beside(tree, data, set(map(int, found)), scan)):
        numbers, found = found, [names[int(number)] for number in found]
        scan.aliases = dict(zip(found, numbers, strict=True))
        scan.classes = [name for name in names.values() if name in scan.aliases]
    by_name: dict[str, set[str]] = defaultdict(set)
    for name, number in zip(found, numbers, strict=True):
        by_name[name] |= {number} - {""}
    if shared := sorted(name for name, own in by_name.items() if len(own) > 1):
        scan.notes.append(f"Several ids share the name {some(shared)}, so the id is added to it.")
        scan.classes, scan.aliases = [], {}
    return [f"{name} ({n})" if len(by_name[name]) > 1 else name for name, n in zip(found, numbers, strict=True)]


def _names_beside(tree: Tree, data: Data, ids: set[int], scan: Scan) -> dict[int, str]:
    """From lines such as `daisy`, counted from 0 or from 1, or `0:daisy`."""
    found = [name for name in tree.names if _NAMES_FILE.fullmatch(name.rpartition("/")[2])]
    found = [name for name in found if f"{data.label or 'label'}.labels" in name] or found
    if len(found) != 1 or not ids:
        return {}
    decoded = text.decoded(tree.path(found[0]), data.encoding)
    lines = [text.clean(line).strip() for line in decoded.text.split("\n") if line.strip()]
    if all(numbered := [re.fullmatch(r"(\d+)\s*[:,\t ]\s*(.+)", line) for line in lines]):
        names = {int(match[1]): match[2] for match in numbered if match}
    else:
        names = dict(enumerate(lines, start=int(min(ids) > 0 and max(ids) == len(lines))))
    if missing := sorted(ids - names.keys()):
        raise InputError(f"{tree.file(found[0])} names {counted(len(names), 'classes')}, and none for id {missing[0]}.")
    if decoded.is_guess:
        shown = next(line for line in lines if not line.isascii())
        scan.notes.append(
            f"{found[0]} is not Unicode, and as Windows-1252 it has {shown!r}; data.encoding names another."
        )
    scan.used.add(found[0])
    scan.labels_from += f", named by {found[0]}"
    return dict(sorted(names.items()))


def _in_order_of_ids(names: Sequence[str], ids: Sequence[list[Any]]) -> list[str]:
    known = {name: one[0] for name, one in zip(names, ids, strict=True) if len(one) == 1 and isinstance(one[0], int)}
    is_whole = len(set(known.values())) == len(known) == len(set(names))
    return sorted(known, key=known.__getitem__) if is_whole else []


def _refuse_masks(reader: record_pictures.Reader, probes: Sequence[Features], data: Data, shown: str) -> None:
    seen = []
    for features in () if data.task else probes[: looks.SAMPLED]:
        with contextlib.suppress(Unreadable):
            if (sample := reader.read(features)).target is not None:
                seen.append((looks.of(sample.values), looks.of(sample.target)))
    if looks.are_targets_masks(seen):
        otherwise = "If they are pictures to restore, set data.task=restoration."
        raise lacking("segmentation", f"The labels in {shown} are masks", otherwise)


def shards(tree: Tree) -> list[str]:
    """By name, or failing that by their first bytes. An index such as a.tfrecord.idx is none."""
    named = [name for name in tree.names if _NAME.search(name)]
    named = [name for name in named if _ENDING.search(name) or tfrecord.starts(_head(tree.file(name)))]
    if named or len(tree.names) > 1000:
        return named
    return [name for name in tree.names if "tfevents" not in name and tfrecord.starts(_head(tree.file(name)))]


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
