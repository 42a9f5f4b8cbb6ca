"""Opens .npz, .npy and IDX files as arrays mapped from disk, so that their size does not matter."""

import math
import re
import struct
import zipfile
from pathlib import Path

import numpy as np

from tfmill.base import InputError
from tfmill.data.formats.tree import Tree
from tfmill.io import archives, files

_NAME = re.compile(r"(\.np[yz]|idx\d[-.]\w+|\.idx)(\.gz)?$", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_one(name: str) -> bool:
    """An index of records, such as a.tfrecord.idx, is none."""
    return bool(_NAME.search(name)) and not re.search(r"\.(tfrec\w*|records?)\b", name, re.IGNORECASE)


def to_load(tree: Tree) -> list[str]:
    """Without those that lie here unpacked too."""
    names = set(filter(is_one, tree.names))
    return sorted(name for name in names if name[-3:] != ".gz" or name[:-3] not in names)


def load(tree: Tree, scratch: Path) -> dict[str, np.ndarray]:
    """By file name, or by FILE:NAME for an .npz."""
    if files.is_remote(scratch):
        scratch = files.local_scratch()
    arrays = {}
    for number, name in enumerate(to_load(tree)):
        file = archives.gunzipped(files.local(tree.path(name)), scratch / f"array-{number}")
        if not name.lower().endswith(".npz"):
            arrays[name] = _mapped(file, tree.file(name))
            continue
        if not zipfile.is_zipfile(file):
            raise InputError(f"{tree.file(name)} is damaged or cut short: it is not a zip of arrays.")
        archives.unpack(file, folder := scratch / f"arrays-{number}")
        for member, path in files.below(folder).items():
            key = f"{name}:{member.removesuffix('.npy')}"
            arrays[key] = _mapped(path, key)
    return arrays


def _mapped(file: Path, shown: str) -> np.ndarray:
    with file.open("rb") as stream:
        head = stream.read(1024)
    if len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_TYPES and len(head) >= 4 + 4 * head[3]:
        shape, dtype = struct.unpack_from(f">{head[3]}I", head, 4), np.dtype(_IDX_TYPES[head[2]])
        start, size = 4 + 4 * len(shape), file.stat().st_size
        if size != (expected := start + math.prod(shape) * dtype.itemsize):
            problem = f"{shown} has {size:,} bytes, and its shape {shape} takes {expected:,}."
            raise InputError(f"{problem} Download it again.")
        return np.memmap(file, dtype, "r", start, shape)
    if b"'|O'" in head.partition(b"\n")[0]:
        advice = "Save it as numbers or strings, with all images of one size."
        raise InputError(f"{shown} is an array of Python objects, which only running code could load. {advice}")
    try:
        return np.lib.format.open_memmap(file, "r")  # type: ignore[no-untyped-call,no-any-return,unused-ignore]
    except ValueError as error:
        raise InputError(f"{shown} is damaged, cut short or not an array: {error}.") from error
