"""Boxes around objects: in files (YOLO, Pascal VOC, KITTI, LabelMe, CVAT), or in a table's columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tfmill.data.formats.base import Tree
from tfmill.data.formats.evidence import OtherTask, detection, looks
from tfmill.data.formats.tree import stem
from tfmill.io import files

_SAMPLED = 64
_CORNERS = (
    ("xmin", "ymin", "xmax", "ymax"),
    ("x1", "y1", "x2", "y2"),
    ("x0", "y0", "x1", "y1"),
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("xmin", "ymin", "width", "height"),
    ("xcenter", "ycenter"),
    ("left", "top"),
)
_LINE = re.compile(rb"^(\S+)(?:[ \t]+-?[\d.]+(?:e-?\d+)?){4,}\s*$", re.MULTILINE)
_TAG = re.compile(rb"<name>([^<]*)</name>(?=(?:(?!<name>).)*<bndbox>)", re.DOTALL)
_SHAPE = re.compile(rb'"label"\s*:\s*"([^"]*)"(?=[^{}]*"(?:points|bbox|coordinates)")')
_FOR_ALL = re.compile(rb"<image [^>]*>\s*<box ")
_PATTERNS = {".txt": _LINE, ".xml": _TAG, ".json": _SHAPE}


def refusal(evidence: str) -> OtherTask:
    return detection(evidence, "If each image has one class, set data.task=classification.")


def in_columns(keys: Iterable[str]) -> bool:
    """`keys` are the columns' titles, in lower case and without punctuation."""
    plain = {re.sub(r"^(bbox|box|rect)(?=.)", "", key) for key in keys}
    is_named = any(re.search(r"bbox(es)?$|boundingbox(es)?$|^box(es)?$|regionshape|coordinatesx$", key) for key in keys)
    return is_named or any(plain.issuperset(corners) for corners in _CORNERS)


def check_beside(tree: Tree, names: Sequence[str], labels: Mapping[str, str]) -> None:
    """Refuses images with files of boxes, unless the boxes only repeat the `labels` that the folders give."""
    notes = [name for name in tree.names if name.lower().endswith(tuple(_PATTERNS))]
    for note in [name for name in notes if name.lower().endswith(".xml")][:3]:  # CVAT has one file for all
        if _FOR_ALL.search(_start_of(tree, note)):
            raise refusal(f"In {tree.shown}, {note} holds boxes around objects")
    by_stem = defaultdict(list)
    for name in names if notes else ():
        by_stem[stem(name)].append(name)
    beside = [note for note in notes if stem(note) in by_stem]
    kinds = {note: found for note in looks.sampled(beside, _SAMPLED) if (found := _kinds(tree, note))}
    if 4 * len(kinds) < min(len(beside), _SAMPLED) or 10 * len(beside) < len(names):
        return
    pairs = [
        (labels.get(max(by_stem[stem(note)], key=lambda name: _shared_folders(name, note)), ""), kind)
        for note, found in kinds.items()
        for kind in found
    ]
    if kinds and not only_repeat(pairs):
        raise refusal(f"In {tree.shown}, files such as {next(iter(kinds))} hold boxes around objects")


def only_repeat(pairs: Iterable[tuple[str, object]]) -> bool:
    """Whether each folder's boxes are of one kind, which is no other folder's."""
    distinct = set(pairs)
    return 1 < len(distinct) == len({folder for folder, _ in distinct}) == len({kind for _, kind in distinct})


def _kinds(tree: Tree, note: str) -> set[bytes]:
    return set(_PATTERNS[note[note.rfind(".") :].lower()].findall(_start_of(tree, note)))


def _start_of(tree: Tree, note: str) -> bytes:
    try:
        with files.reading(tree.file(note)) as stream:
            return stream.read(2**16)
    except OSError:  # it will be named as left out
        return b""


def _shared_folders(one: str, other: str) -> int:
    return len(set(one.split("/")[:-1]) & set(other.split("/")[:-1]))
