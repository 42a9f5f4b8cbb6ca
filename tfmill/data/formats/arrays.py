"""Images and labels as arrays: .npz, .npy and MNIST's IDX files."""

import math
from collections import defaultdict
from pathlib import Path
from typing import ClassVar

import numpy as np

from tfmill.base import InputError, counted, some
from tfmill.data.formats import array_files, array_labels, mask_legend, splits
from tfmill.data.formats.base import Data, Item, Scan, Tree
from tfmill.data.formats.evidence import labels
from tfmill.data.formats.rows import Rows
from tfmill.modalities.image.raw_images import chunks, white_of
from tfmill.store.plan import LeftOut

Named = tuple[str, np.ndarray]
_PICTURES = {"x", "xs", "image", "images", "imgs", "img", "data", "inputs", "features"}
_LABELS = {"y", "ys", "label", "labels", "target", "targets", "mask", "masks"}
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")


class Arrays:
    LOOKS_LIKE: ClassVar = "arrays x_train, y_train, x_test and y_test in .npz or .npy files, or MNIST's IDX files"

    def claims(self, tree: Tree, data: Data) -> bool:
        found = list(filter(array_files.is_one, tree.names))
        are_indexes = all(name.lower().endswith(".idx") for name in found) and any(".tfrec" in n for n in tree.names)
        return not tree.focus and not are_indexes and 2 * len(found) >= len(tree.names)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        arrays = array_files.load(tree, scratch)
        names = [arrays.pop(key) for key in list(arrays) if key.rpartition(":")[2].removesuffix(".npy") in _CLASS_NAMES]
        classes = [array_labels.as_text(name) for name in names[0].ravel()] if names else []
        pairs, unused = _paired(arrays, tree)
        layouts = {_layout(*pictures, data.shape) for pictures, _ in pairs.values()}
        if len(layouts) > 1:
            raise InputError(f"The splits in {tree.shown} differ in shape: {sorted(shape for shape, _ in layouts)}.")
        ((shape, channels_first),) = layouts
        whites = {name: white_of(name, values) for (name, values), _ in pairs.values()}
        if len(set(whites.values())) > 1:
            raise InputError(f"The splits differ in range. Full brightness is {whites}; scale them alike.")
        white = whites.popitem()[1]
        rows = Rows(shape, "uint8" if white == 255 and _all_bytes(pairs) else "float32", channels_first, white)
        scan = Scan("classification", [], rows, classes, used=set(array_files.to_load(tree)), heeded=("shape",))
        given = {role: named for role, (_, named) in pairs.items()}
        found, none = array_labels.read(given, data, scan)
        scan.labels_from, scan.splits_from = "the arrays of labels", "the arrays' names"
        scan.leave_out(filter(array_files.is_one, tree.names), "an unpacked copy lies beside it")
        split_of = splits.settle(role for role, own in found.items() if set(own) != {none})
        scratch.mkdir(parents=True, exist_ok=True)
        for role, ((name, values), _) in pairs.items():
            file = scratch / f"rows-{role}"
            with file.open("wb") as stream:
                for chunk in chunks(values):
                    stream.write(chunk.astype(rows.dtype).tobytes())
            location = str(file)
            for row, label in enumerate(found[role]):
                if label != none:
                    item = Item(f"{role or 'all'}#{row}", split_of[role], label, location, row * rows.size)
                    if scan.task == "segmentation":
                        item = item._replace(target=array_labels.saved(given[role][1][row], f"{file}-{row}.png"))
                    scan.items.append(item)
            if none in found[role]:
                why = labels.UNLABELLED if none else "the label is no number"
                reason = f"in {counted(found[role].count(none), 'rows')}, {why}"
                scan.parts_left_out.append(LeftOut(path=name, files=0, reason=reason))
        for name in unused:
            outer, _, inner = name.rpartition(":")
            entry = LeftOut(path=outer or name, files=int(not outer), reason=f"{inner} is neither images nor labels")
            scan.parts_left_out.append(entry)
        return mask_legend.of_files(scan, rows) if scan.task == "segmentation" else scan


def _paired(arrays: dict[str, np.ndarray], tree: Tree) -> tuple[dict[str, tuple[Named, Named]], list[str]]:
    """Images and labels by role, and the names of the other arrays."""
    shown = tree.shown
    found: dict[str, dict[str, list[Named]]] = defaultdict(lambda: defaultdict(list))
    for name, values in arrays.items():
        own = name.rpartition(":")[2].rpartition("/")[2]
        words = set(splits.words(own))
        kind = "y" if words & _LABELS else "x" if words & _PICTURES or values.ndim > 2 else "?"
        role = splits.role(own) or tree.roles.of(name.rpartition(":")[0] or name)
        found[role][kind].append((name, values))
    pairs, unused = {}, []
    for role, kinds in found.items():
        targets = kinds["y"] or (kinds["?"] if kinds["x"] else [])
        unused += [name for name, _ in kinds["?"] if kinds["y"] or not kinds["x"]]
        if not kinds["x"] and not targets:
            continue
        if len(kinds["x"]) != 1 or len(targets) != 1:
            listed = some([name for name, _ in kinds["x"] + targets])
            raise InputError(
                f"In {shown}, one array of images and one of labels were expected for {role or 'the data'}, "
                f"and there are: {listed}. Name them x_train, y_train, x_test and y_test."
            )
        ((x_name, x),), ((y_name, y),) = kinds["x"], targets
        if x.shape[:1] != y.shape[:1] or not x.ndim or not len(x):
            shapes = f"{x_name} has the shape {x.shape} and {y_name} {y.shape}"
            raise InputError(f"{shapes}: one label per image is needed.")
        pairs[role] = (kinds["x"][0], targets[0])
    if not pairs:
        raise InputError(f"{shown} has no images among {some(list(arrays))}. Name them x_train and y_train.")
    if "" in pairs and "train" in pairs:
        raise InputError(f"In {shown}, which split is {pairs[''][0][0]}? Add train, val or test to its name.")
    return pairs, unused


def _layout(name: str, values: np.ndarray, given: tuple[int, ...] | None) -> tuple[tuple[int, ...], bool]:
    """One image's shape as stored, and whether its channels come first."""
    shape = given or values.shape[1:]
    if math.prod(shape) != math.prod(values.shape[1:]) or (values.ndim > 2 and shape != values.shape[1:]):
        raise InputError(f"{name} has the shape {values.shape}, which does not fit data.shape = {list(shape)}.")
    if len(shape) == 2:
        return shape, False
    first, last = (len(shape) == 3 and shape[at] <= 4 for at in (0, -1))
    if first == last and not (last and given):
        advice = "If its channels come last, say so" if last else "If its rows are flattened images, give their shape"
        raise InputError(f"{name} has the shape {values.shape}, which is not clearly images. {advice} in data.shape.")
    return shape, not last


def _all_bytes(pairs: dict[str, tuple[Named, Named]]) -> bool:
    return all(values.dtype.kind in "iu" for (_, values), _ in pairs.values())
