"""CIFAR-10 and CIFAR-100, in their binary and Python versions."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfmill.base import InputError, short_list, text
from tfmill.data.formats import pickles, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.rows import RowReader

_READER = RowReader((3, 32, 32), channels_first=True)
_BATCH_NAME = re.compile(r"(data_batch_\d+|test_batch|train|test)(\.bin)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Variant:
    title: str
    class_count: int
    # The binary version:
    label_bytes: int  # before each image
    label_index: int  # which of them is this variant's label
    names_file: str
    # The Python version:
    labels_key: str
    names_key: str

    @property
    def record_size(self) -> int:
        return self.label_bytes + _READER.size


_CIFAR_10 = _Variant("CIFAR-10", 10, 1, 0, "batches.meta.txt", "labels", "label_names")
_CIFAR_100 = {
    "fine": _Variant("CIFAR-100", 100, 2, 1, "fine_label_names.txt", "fine_labels", "fine_label_names"),
    "coarse": _Variant("CIFAR-100", 20, 2, 0, "coarse_label_names.txt", "coarse_labels", "coarse_label_names"),
}
_CIFAR_100_NAMES_FILES = ("meta", *(variant.names_file for variant in _CIFAR_100.values()))
_NAMES_FILES = (_CIFAR_10.names_file, "batches.meta", *_CIFAR_100_NAMES_FILES)


class _Batch(NamedTuple):
    file: str  # of raw rows
    label_bytes: int  # before each image in that file
    labels: np.ndarray


class Cifar:
    """The source for data.format=cifar."""

    LOOKS_LIKE: ClassVar = "CIFAR-10 or CIFAR-100 batches, such as data_batch_1.bin and test_batch.bin"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(_batch_names(tree))

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        names = _batch_names(tree)
        variant = _choose_variant(tree, names, data.label)
        classes = _class_names(tree, variant)
        roles = {name: splits.role(name) or "train" for name in names}
        split_of = splits.split_by_role(roles.values())
        items = []
        for name in names:
            batch = _open_batch(tree, name, variant, scratch)
            _check_labels(batch.labels, len(classes), tree.file(name))
            items += _items(name, batch, split_of[roles[name]], classes)
        return Scan(
            annotation=Annotation.CLASS,
            items=items,
            reader=_READER,
            classes=classes,
            notes=_missing_batch_warnings(names),
            labels_from=f"the batches of {variant.title}",
            splits_from="the batches' names",
            used={*names, *(name for name in tree.names if name.lower() in _NAMES_FILES)},
            heeded=("label",),
        )


def _is_binary(name: str) -> bool:
    return name.lower().endswith(".bin")


def _batch_names(tree: Tree) -> list[str]:
    """Where both versions lie together, the binary one is read."""
    names = list(filter(_BATCH_NAME.fullmatch, tree.names))
    return list(filter(_is_binary, names)) or names


def _find_file(tree: Tree, *names: str) -> Path | None:
    return next((tree.path(name) for name in tree.names if name.lower() in names), None)


def _choose_variant(tree: Tree, batch_names: list[str], label: str | None) -> _Variant:
    if _is_cifar_10(tree, batch_names):
        if label:
            raise InputError(f"{tree.shown} is CIFAR-10, which has one label, so data.label does not apply.")
        return _CIFAR_10
    variant = _CIFAR_100.get((label or "fine").lower())
    if not variant:
        raise InputError(f"For CIFAR-100, data.label must be fine or coarse, not {label!r}.")
    return variant


def _is_cifar_10(tree: Tree, batch_names: list[str]) -> bool:
    sizes = [tree.path(name).stat().st_size for name in batch_names]
    if "batch" in batch_names[0].lower() or _find_file(tree, _CIFAR_10.names_file):
        return True
    fits_cifar_10 = all(size % _CIFAR_10.record_size == 0 for size in sizes)
    fits_cifar_100 = all(size % _CIFAR_100["fine"].record_size == 0 for size in sizes)
    return fits_cifar_10 and not fits_cifar_100 and not _find_file(tree, *_CIFAR_100_NAMES_FILES)


def _class_names(tree: Tree, variant: _Variant) -> list[str]:
    names = []
    if file := _find_file(tree, variant.names_file):
        names = [line.strip() for line in text.read_text(file).split("\n") if line.strip()]
    elif file := _find_file(tree, "batches.meta", "meta"):
        names = [pickles.as_text(name) for name in pickles.load(file).get(variant.names_key, [])]
    if len(set(names)) < len(names):
        raise InputError(f"{file} names a class twice.")
    return names or [str(number) for number in range(variant.class_count)]


def _open_batch(tree: Tree, name: str, variant: _Variant, scratch: Path) -> _Batch:
    if _is_binary(name):
        return _Batch(tree.file(name), variant.label_bytes, _binary_labels(tree.path(name), variant))
    return _unpickle_batch(tree.path(name), scratch / name, variant)


def _binary_labels(file: Path, variant: _Variant) -> np.ndarray:
    record_size = variant.record_size
    file_size = file.stat().st_size
    whole_records, extra_bytes = divmod(file_size, record_size)
    if extra_bytes or not file_size:
        raise InputError(
            f"{file} is cut short or is not {variant.title}: record {whole_records} has {extra_bytes:,} "
            f"bytes, and {record_size:,} were expected. Download it again."
        )
    with file.open("rb") as stream:
        chunks = iter(lambda: stream.read(record_size * 1024), b"")
        labels = b"".join(chunk[variant.label_index :: record_size] for chunk in chunks)
    return np.frombuffer(labels, np.uint8)


def _unpickle_batch(file: Path, rows_file: Path, variant: _Variant) -> _Batch:
    """Writes the batch's images to `rows_file` as raw rows."""
    batch = pickles.load(file)
    pixels = np.asarray(batch.get("data"))
    labels = np.asarray(batch.get(variant.labels_key))
    if labels.ndim != 1 or labels.dtype.kind not in "iu":
        raise InputError(f"{file} is not {variant.title}: it has no list of {variant.labels_key}.")
    expected_shape = (len(labels), _READER.size)
    if pixels.shape != expected_shape or pixels.dtype != np.uint8:
        raise InputError(f"{file} has data of {pixels.dtype} {pixels.shape}, and uint8 {expected_shape} was expected.")
    rows_file.parent.mkdir(parents=True, exist_ok=True)
    rows_file.write_bytes(pixels.tobytes())
    return _Batch(str(rows_file), 0, labels)


def _check_labels(labels: np.ndarray, class_count: int, shown: str) -> None:
    invalid = np.flatnonzero((labels < 0) | (labels >= class_count))
    if invalid.size:
        problem = f"{shown}: record {invalid[0]} has the label {labels[invalid[0]]}"
        raise InputError(f"{problem}, and labels from 0 to {class_count - 1} were expected.")


def _items(name: str, batch: _Batch, split: str, classes: list[str]) -> list[Item]:
    stem = name.lower().removesuffix(".bin")
    stride = batch.label_bytes + _READER.size
    return [
        Item(f"{stem}#{row}", split, classes[label], batch.file, row * stride + batch.label_bytes)
        for row, label in enumerate(batch.labels.tolist())
    ]


def _missing_batch_warnings(batch_names: list[str]) -> list[str]:
    numbers = {int(digits) for name in batch_names for digits in re.findall(r"\d+", name)}
    last = min(max(numbers, default=0), 1000)
    missing = [f"data_batch_{number}" for number in range(1, last) if number not in numbers]
    return [f"There is no {short_list(missing)}."] if missing else []
