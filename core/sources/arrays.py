"""Pictures and labels as arrays: .npz, .npy and MNIST's IDX files."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from tfmill.core.base import InputError, counted, some, text
from tfmill.core.formats.plan import LeftOut
from tfmill.core.sources import array_files, splits
from tfmill.core.sources.base import Data, Item, Scan, Tree
from tfmill.core.sources.evidence import labels, lacking
from tfmill.core.sources.rows import Rows

Named = tuple[str, np.ndarray]
_PICTURES = {"x", "xs", "image", "images", "imgs", "img", "data", "inputs", "features"}
_LABELS = {"y", "ys", "label", "labels", "target", "targets"}
_CLASS_NAMES = ("classes", "class_names", "label_names", "target_names")
_CHUNK = 2**22


class Arrays:
    LOOKS_LIKE: ClassVar = "arrays x_train, y_train, x_test and y_test in .npz or .npy files, or MNIST's IDX files"

    def claims(self, tree: Tree, data: Data) -> bool:
        found = list(filter(array_files.is_one, tree.names))
        are_indexes = all(name.lower().endswith(".idx") for name in found) and any(".tfrec" in n for n in tree.names)
        return not tree.focus and not are_indexes and 2 * len(found) >= len(tree.names)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        arrays = array_files.load(tree, scratch)
        names = [arrays.pop(key) for key in list(arrays) if key.rpartition(":")[2].removesuffix(".npy") in _CLASS_NAMES]
        classes = [_text(name) for name in names[0].ravel()] if names else []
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
        found = {role: _labels(*named, classes) for role, (_, named) in pairs.items()}
        every = [label for own in found.values() for label in own]
        none = labels.no_label(every)
        if not data.task and not classes and (numbers := [label for label in every if label != none]):
            labels.check(numbers, "label", next(iter(pairs.values()))[1][0])
        scan = Scan("classification", [], rows, classes, used=set(array_files.to_load(tree)), heeded=("shape",))
        scan.labels_from, scan.splits_from = "the arrays of labels", "the arrays' names"
        scan.leave_out(filter(array_files.is_one, tree.names), "an unpacked copy lies beside it")
        split_of = splits.settle(role for role, own in found.items() if set(own) != {none})
        scratch.mkdir(parents=True, exist_ok=True)
        for role, ((name, values), _) in pairs.items():
            file = scratch / f"rows-{role}"
            with file.open("wb") as stream:
                for chunk in _chunks(values):
                    stream.write(chunk.astype(rows.dtype).tobytes())
            location = str(file)
            for row, label in enumerate(found[role]):
                if label != none:
                    scan.items.append(Item(f"{role or 'all'}#{row}", split_of[role], label, location, row * rows.size))
            if none in found[role]:
                reason = f"in {counted(found[role].count(none), 'rows')}, {labels.UNLABELLED}"
                scan.parts_left_out.append(LeftOut(path=name, files=0, reason=reason))
        for name in unused:
            outer, _, inner = name.rpartition(":")
            entry = LeftOut(path=outer or name, files=int(not outer), reason=f"{inner} is neither pictures nor labels")
            scan.parts_left_out.append(entry)
        return scan


def _paired(arrays: dict[str, np.ndarray], tree: Tree) -> tuple[dict[str, tuple[Named, Named]], list[str]]:
    """Pictures and labels by role, and the names of the other arrays."""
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
                f"In {shown}, one array of pictures and one of labels were expected for {role or 'the data'}, "
                f"and there are: {listed}. Name them x_train, y_train, x_test and y_test."
            )
        ((x_name, x),), ((y_name, y),) = kinds["x"], targets
        if x.shape[:1] != y.shape[:1] or not x.ndim or not len(x):
            shapes = f"{x_name} has the shape {x.shape} and {y_name} {y.shape}"
            raise InputError(f"{shapes}: one label per picture is needed.")
        pairs[role] = (kinds["x"][0], targets[0])
    if not pairs:
        raise InputError(f"{shown} has no pictures among {some(list(arrays))}. Name them x_train and y_train.")
    if "" in pairs and "train" in pairs:
        raise InputError(f"In {shown}, which split is {pairs[''][0][0]}? Add train, val or test to its name.")
    return pairs, unused


def _layout(name: str, values: np.ndarray, given: tuple[int, ...] | None) -> tuple[tuple[int, ...], bool]:
    """One picture's shape as stored, and whether its channels come first."""
    shape = given or values.shape[1:]
    if math.prod(shape) != math.prod(values.shape[1:]) or (values.ndim > 2 and shape != values.shape[1:]):
        raise InputError(f"{name} has the shape {values.shape}, which does not fit data.shape = {list(shape)}.")
    if len(shape) == 2:
        return shape, False
    first, last = (len(shape) == 3 and shape[at] <= 4 for at in (0, -1))
    if first == last and not (last and given):
        advice = "If its channels come last, say so" if last else "If its rows are flattened pictures, give their shape"
        raise InputError(f"{name} has the shape {values.shape}, which is not clearly pictures. {advice} in data.shape.")
    return shape, not last


def _all_bytes(pairs: dict[str, tuple[Named, Named]]) -> bool:
    return all(values.dtype.kind in "iu" for (_, values), _ in pairs.values())


def white_of(name: str, values: np.ndarray) -> float:
    """The value that stands for full brightness in these pictures."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {values.dtype}, and numbers were expected.")
    if values.dtype == np.uint8:
        return 255
    low, high, whole, start = math.inf, -math.inf, True, 0
    for chunk in _chunks(values):
        if not (finite := np.isfinite(chunk).reshape(len(chunk), -1).all(1)).all():
            raise InputError(f"{name} has NaN or infinity in picture {start + finite.argmin()}.")
        low, high, start = min(low, float(chunk.min())), max(high, float(chunk.max())), start + len(chunk)
        whole = whole and (chunk.dtype.kind != "f" or bool((chunk == np.rint(chunk)).all()))
    if low >= -0.002 and high <= 1.002 and values.dtype.kind in "bf":
        return 1
    if low >= 0 and high <= 255 and (whole or high > 32):
        return 255
    if low >= 0 and high <= 65535 and values.dtype.kind in "iu":
        return 65535
    advice = "Give them unnormalized: tfmill does the normalizing."
    raise InputError(f"{name} spans {low:g} to {high:g}, and pictures in 0..1 or 0..255 were expected. {advice}")


def _chunks(values: np.ndarray) -> Iterator[np.ndarray]:
    count = max(1, _CHUNK // max(1, math.prod(values.shape[1:])))
    return (np.asarray(values[start : start + count]) for start in range(0, len(values), count))


def _labels(name: str, values: np.ndarray, classes: list[str]) -> list[str]:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 1 and values.dtype.kind in "US":
        return [_text(value) for value in values]
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
        found = f"{values.dtype} of shape {values.shape}"
        if values.ndim > 2 and values.dtype.kind in "biuf" and len(np.unique(values[:16])) <= 32:
            raise lacking("segmentation", f"{name} is {found}, and holds masks")
        raise InputError(f"{name} is {found}: class ids, names or one-hot rows are needed.")
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (several := values.sum(1) > 1).any():
        raise lacking("tagging", f"{name} has several classes in row {several.argmax()}, and not exactly one")
    if values.ndim == 2:
        wrong, values = ((values == 1).sum(1) != 1) | ((values != 0).sum(1) != 1), values.argmax(1)
    else:
        wrong = ~np.isfinite(values) | (values != np.rint(values.astype(np.float64)))
    if classes:
        wrong |= (values < -1) | (values >= len(classes))
    if wrong.any():
        problem = f"{name} has no class in row {wrong.argmax()}"
        if values.dtype.kind == "f" and 2 * (values % 1 > 0).sum() > len(values):
            raise lacking("regression", f"{problem}: it holds measured numbers")
        raise InputError(f"{problem}: NaN, a fraction, or not exactly one known class.")
    ids = values.astype(np.int64).tolist()
    names = {at: classes[at] if classes and at >= 0 else str(at) for at in set(ids)}
    return [names[at] for at in ids]


def _text(value: Any) -> str:
    return text.clean(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)).strip()
