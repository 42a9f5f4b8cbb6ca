"""CIFAR-10 and CIFAR-100, in their binary and Python versions."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from tfmill.base import InputError, some, text
from tfmill.data.formats import pickles, splits
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.rows import Rows

_ROWS = Rows((3, 32, 32), channels_first=True)
_BATCH = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Variant:
    title: str
    label_bytes: int
    label_at: int
    classes: int
    labels_key: str
    names_key: str
    names_file: str


_TEN = _Variant("CIFAR-10", 1, 0, 10, "labels", "label_names", "batches.meta.txt")
_HUNDRED = {
    "fine": _Variant("CIFAR-100", 2, 1, 100, "fine_labels", "fine_label_names", "fine_label_names.txt"),
    "coarse": _Variant("CIFAR-100", 2, 0, 20, "coarse_labels", "coarse_label_names", "coarse_label_names.txt"),
}


class Cifar:
    LOOKS_LIKE: ClassVar = "CIFAR-10 or CIFAR-100 batches, such as data_batch_1.bin and test_batch.bin"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(_batches(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        batches = _batches(tree)
        variant = _variant(tree, batches, data.label)
        classes = _class_names(tree, variant)
        roles = {name: splits.role(name) or "train" for name in batches}
        split_of = splits.settle(roles.values())
        items = []
        for name in batches:
            if name.lower().endswith(".bin"):
                file, start, labels = (tree.file(name), variant.label_bytes, _binary_labels(tree.path(name), variant))
            else:
                file, start, labels = (str(scratch / name), 0, _unpickle(tree.path(name), scratch / name, variant))
            if (wrong := np.flatnonzero((labels < 0) | (labels >= len(classes)))).size:
                found = f"{tree.file(name)}: record {wrong[0]} has the label {labels[wrong[0]]}"
                raise InputError(f"{found}, and labels from 0 to {len(classes) - 1} were expected.")
            stem, split = name.lower().removesuffix(".bin"), split_of[roles[name]]
            for row, label in enumerate(labels.tolist()):
                items.append(Item(f"{stem}#{row}", split, classes[label], file, row * (start + _ROWS.size) + start))
        scan = Scan("classification", items, _ROWS, classes, _missing_batches(batches), heeded=("label",))
        scan.labels_from, scan.splits_from = f"the batches of {variant.title}", "the batches' names"
        names_files = {_TEN.names_file, "batches.meta", "meta", *(one.names_file for one in _HUNDRED.values())}
        scan.used = {*batches, *(name for name in tree.names if name.lower() in names_files)}
        return scan


def _batches(tree: Tree) -> list[str]:
    found = [name for name in tree.names if _BATCH.fullmatch(name)]
    return [name for name in found if name.lower().endswith(".bin")] or found


def _named(tree: Tree, *wanted: str) -> Path | None:
    return next((tree.path(name) for name in tree.names if name.lower() in wanted), None)


def _variant(tree: Tree, batches: list[str], label: str | None) -> _Variant:
    sizes = [tree.path(name).stat().st_size for name in batches]
    only_ten_fits = all(size % 3073 == 0 for size in sizes) and any(size % 3074 for size in sizes)
    named_hundred = _named(tree, "meta", *(variant.names_file for variant in _HUNDRED.values()))
    if "batch" in batches[0].lower() or _named(tree, _TEN.names_file) or (only_ten_fits and not named_hundred):
        if label:
            raise InputError(f"{tree.shown} is CIFAR-10, which has one label, so data.label does not apply.")
        return _TEN
    if (label or "fine").lower() not in _HUNDRED:
        raise InputError(f"For CIFAR-100, data.label must be fine or coarse, not {label!r}.")
    return _HUNDRED[(label or "fine").lower()]


def _class_names(tree: Tree, variant: _Variant) -> list[str]:
    names = []
    if file := _named(tree, variant.names_file):
        names = [line.strip() for line in text.read_text(file).split("\n") if line.strip()]
    elif file := _named(tree, "batches.meta", "meta"):
        names = pickles.names(pickles.load(file).get(variant.names_key, []))
    if len(set(names)) < len(names):
        raise InputError(f"{file} names a class twice.")
    return names or [str(number) for number in range(variant.classes)]


def _binary_labels(file: Path, variant: _Variant) -> np.ndarray:
    record, size = variant.label_bytes + _ROWS.size, file.stat().st_size
    if size % record or not size:
        raise InputError(
            f"{file} is cut short or is not {variant.title}: record {size // record} has {size % record:,} "
            f"bytes, and {record:,} were expected. Download it again."
        )
    with file.open("rb") as stream:
        chunks = iter(lambda: stream.read(record * 1024), b"")
        return np.frombuffer(b"".join(chunk[variant.label_at :: record] for chunk in chunks), np.uint8)


def _unpickle(file: Path, rows_file: Path, variant: _Variant) -> np.ndarray:
    batch = pickles.load(file)
    pixels, labels = np.asarray(batch.get("data")), np.asarray(batch.get(variant.labels_key))
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise InputError(f"{file} is not {variant.title}: it has no list of {variant.labels_key}.")
    if pixels.shape != (expected := (len(labels), _ROWS.size)) or pixels.dtype != np.uint8:
        raise InputError(f"{file} has data of {pixels.dtype} {pixels.shape}, and uint8 {expected} was expected.")
    rows_file.parent.mkdir(parents=True, exist_ok=True)
    rows_file.write_bytes(pixels.tobytes())
    return labels


def _missing_batches(batches: list[str]) -> list[str]:
    numbers = {int(digits) for name in batches for digits in re.findall(r"\d+", name)}
    missing = [f"data_batch_{n}" for n in range(1, min(max(numbers, default=0), 1000)) if n not in numbers]
    return [f"There is no {some(missing)}."] if missing else []
