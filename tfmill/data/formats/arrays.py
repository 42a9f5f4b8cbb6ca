"""Images and labels as arrays: .npz, .npy and MNIST's IDX files."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from tfmill.base import InputError, counted, short_list
from tfmill.data.formats import array_files, array_labels, mask_legend, missing_labels, splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.array_labels import NamedArray
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.file_names import base_name
from tfmill.data.formats.rows import RowReader
from tfmill.modalities.image import raw_images
from tfmill.store.plan import LeftOut

_IMAGE_WORDS = {"x", "xs", "image", "images", "imgs", "img", "data", "inputs", "features"}
_LABEL_WORDS = {"y", "ys", "label", "labels", "target", "targets", "mask", "masks"}
_CLASS_NAME_ARRAYS = ("classes", "class_names", "label_names", "target_names")


class _Split(NamedTuple):
    images: NamedArray
    labels: NamedArray


@dataclass
class _Candidates:
    """One role's arrays, by what their names and shapes suggest."""

    images: list[NamedArray] = field(default_factory=list)
    labels: list[NamedArray] = field(default_factory=list)
    others: list[NamedArray] = field(default_factory=list)


class Arrays:
    """The source for data.format=arrays. It copies the images into scratch files of raw rows."""

    LOOKS_LIKE: ClassVar = "arrays x_train, y_train, x_test and y_test in .npz or .npy files, or MNIST's IDX files"

    def claims(self, tree: Tree, data: Data) -> bool:
        names = list(filter(array_files.is_array_file, tree.names))
        has_tfrecords = any(".tfrec" in name for name in tree.names)
        are_record_indexes = has_tfrecords and all(name.lower().endswith(".idx") for name in names)
        return not tree.focus and not are_record_indexes and 2 * len(names) >= len(tree.names)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        arrays = array_files.load(tree, scratch)
        classes = _pop_class_names(arrays)
        by_role, unused_arrays = _pair_up(arrays, tree)
        reader = _make_reader([split.images for split in by_role.values()], tree, data)
        scan = Scan(
            annotation=array_labels.annotation_of([split.labels for split in by_role.values()], data),
            items=[],
            reader=reader,
            classes=classes,
            labels_from="the arrays of labels",
            splits_from="the arrays' names",
            used=set(array_files.names_to_load(tree)),
            heeded=("shape", "minus_one"),
        )
        scan.leave_out(filter(array_files.is_array_file, tree.names), "an unpacked copy lies beside it")
        _add_items(by_role, reader, data, scratch, scan)
        for key in unused_arrays:
            archive, _, name = key.rpartition(":")
            reason = f"{name} is neither images nor labels"
            scan.parts_left_out.append(LeftOut(path=archive or key, files=0 if archive else 1, reason=reason))
        return mask_legend.for_mask_files(scan, reader, data=data) if scan.annotation == Annotation.MASK else scan


def _pop_class_names(arrays: dict[str, np.ndarray]) -> list[str]:
    keys = [key for key in arrays if key.rpartition(":")[2].removesuffix(".npy") in _CLASS_NAME_ARRAYS]
    name_arrays = [arrays.pop(key) for key in keys]
    return [array_labels.as_text(name) for name in name_arrays[0].ravel()] if name_arrays else []


def _pair_up(arrays: dict[str, np.ndarray], tree: Tree) -> tuple[dict[str, _Split], list[str]]:
    """Returns the images and labels of each role, and the names of the other arrays."""
    by_role = {}
    unused = []
    for role, candidates in _candidates_by_role(arrays, tree).items():
        labels = candidates.labels
        if candidates.images and not labels:
            labels = candidates.others
        else:
            unused += [array.name for array in candidates.others]
        if candidates.images or labels:
            by_role[role] = _only_pair(candidates.images, labels, role, tree.shown)
    if not by_role:
        raise InputError(f"{tree.shown} has no images among {short_list(list(arrays))}. Name them x_train and y_train.")
    if "" in by_role and "train" in by_role:
        name = by_role[""].images.name
        raise InputError(f"In {tree.shown}, which split is {name}? Add train, val or test to its name.")
    return by_role, unused


def _candidates_by_role(arrays: dict[str, np.ndarray], tree: Tree) -> dict[str, _Candidates]:
    by_role: dict[str, _Candidates] = defaultdict(_Candidates)
    for key, values in arrays.items():
        archive, _, path = key.rpartition(":")
        name = base_name(path)
        words = set(splits.words(name))
        candidates = by_role[splits.role(name) or tree.roles.of(archive or key)]
        if words & _LABEL_WORDS:
            candidates.labels.append(NamedArray(key, values))
        elif words & _IMAGE_WORDS or values.ndim > 2:
            candidates.images.append(NamedArray(key, values))
        else:
            candidates.others.append(NamedArray(key, values))
    return by_role


def _only_pair(images: list[NamedArray], labels: list[NamedArray], role: str, shown: str) -> _Split:
    if len(images) != 1 or len(labels) != 1:
        found = short_list([array.name for array in images + labels])
        raise InputError(
            f"In {shown}, one array of images and one of labels were expected for {role or 'the data'}, and there "
            f"are: {found}. Name them x_train, y_train, x_test and y_test."
        )
    x_name, x = images[0]
    y_name, y = labels[0]
    if x.shape[:1] != y.shape[:1] or not x.ndim or not len(x):
        raise InputError(f"{x_name} has the shape {x.shape} and {y_name} {y.shape}: one label per image is needed.")
    return _Split(images[0], labels[0])


def _make_reader(image_arrays: list[NamedArray], tree: Tree, data: Data) -> RowReader:
    layouts = {_image_layout(array, data.shape) for array in image_arrays}
    if len(layouts) > 1:
        raise InputError(f"The splits in {tree.shown} differ in shape: {sorted(shape for shape, _ in layouts)}.")
    shape, channels_first = layouts.pop()
    whites = {name: _white_of(name, values, data) for name, values in image_arrays}
    if len(set(whites.values())) > 1:
        raise InputError(f"The splits differ in range. Full brightness is {whites}; scale them alike.")
    _, white = whites.popitem()
    fits_in_bytes = white == 255 and all(array.values.dtype.kind in "iu" for array in image_arrays)
    return RowReader(shape, "uint8" if fits_in_bytes else "float32", channels_first, white)


def _white_of(name: str, values: np.ndarray, data: Data) -> float:
    """data.value_range is in the array's own numbers, so those are kept as they are."""
    return 65535 if data.value_range and values.dtype != np.uint8 else raw_images.white_of(name, values)


def _image_layout(array: NamedArray, stated_shape: tuple[int, ...] | None) -> tuple[tuple[int, ...], bool]:
    """Returns one image's shape as stored, and whether its channels come first. `stated_shape` is data.shape."""
    row_shape = array.values.shape[1:]
    shape = stated_shape or row_shape
    problem = f"{array.name} has the shape {array.values.shape}"
    if math.prod(shape) != math.prod(row_shape) or (len(row_shape) > 1 and shape != row_shape):
        raise InputError(f"{problem}, which does not fit data.shape = {list(shape)}.")
    if len(shape) == 2:
        return shape, False
    may_be_first = len(shape) == 3 and shape[0] <= 4
    may_be_last = len(shape) == 3 and shape[-1] <= 4
    if may_be_first and not may_be_last:
        return shape, True
    if len(shape) == 3 and (stated_shape or (may_be_last and not may_be_first)):
        return shape, False
    advice = (
        "If its channels come last, say so" if len(shape) == 3 else "If its rows are flattened images, give their shape"
    )
    raise InputError(f"{problem}, which is not clearly images. {advice} in data.shape.")


def _add_items(by_role: dict[str, _Split], reader: RowReader, data: Data, scratch: Path, scan: Scan) -> None:
    labels, unlabelled = array_labels.read({role: split.labels for role, split in by_role.items()}, data, scan)
    split_of = splits.split_by_role(role for role in labels if set(labels[role]) != {unlabelled})
    scratch.mkdir(parents=True, exist_ok=True)
    for role, split in by_role.items():
        file = _write_rows(split.images.values, reader.dtype, scratch / f"rows-{role}")
        for row, label in enumerate(labels[role]):
            if label == unlabelled:
                continue
            item = Item(f"{role or 'all'}#{row}", split_of[role], label, file, row * reader.size)
            if scan.annotation == Annotation.MASK:
                item = item._replace(target=f"{file}-{row}.png")
                array_labels.save_mask(split.labels.values[row], item.target)
            scan.items.append(item)
        if unlabelled in labels[role]:
            cause = missing_labels.MINUS_ONE_REASON if unlabelled else "the label is no number"
            reason = f"in {counted(labels[role].count(unlabelled), 'rows')}, {cause}"
            scan.parts_left_out.append(LeftOut(path=split.images.name, files=0, reason=reason))


def _write_rows(images: np.ndarray, dtype: str, file: Path) -> str:
    with file.open("wb") as stream:
        for chunk in raw_images.chunks(images):
            stream.write(chunk.astype(dtype).tobytes())
    return str(file)
