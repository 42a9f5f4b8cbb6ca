"""Opens .npz, .npy and IDX files as memory-mapped arrays, so that their size does not matter."""

import math
import re
import struct
import zipfile
from pathlib import Path

import numpy as np

from tfmill.base import InputError
from tfmill.data.formats.tree import Tree
from tfmill.io import archives, files, temp_folders

_ARRAY_NAME = re.compile(r"(\.np[yz]|idx\d[-.]\w+|\.idx)(\.gz)?$", re.IGNORECASE)
_TFRECORD_NAME = re.compile(r"\.(tfrec\w*|records?)\b", re.IGNORECASE)
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def is_array_file(name: str) -> bool:
    """Returns whether this is the name of a file of arrays. An index such as a.tfrecord.idx is not."""
    return bool(_ARRAY_NAME.search(name)) and not _TFRECORD_NAME.search(name)


def names_to_load(tree: Tree) -> list[str]:
    """Returns the tree's files of arrays, without the gzipped ones that have an unpacked copy beside them."""
    names = set(filter(is_array_file, tree.names))
    return sorted(name for name in names if not (name.endswith(".gz") and name.removesuffix(".gz") in names))


def load(tree: Tree, scratch: Path) -> dict[str, np.ndarray]:
    """Returns the tree's arrays by file name, or by FILE:NAME for those in an .npz.

    Raises:
        InputError: If a file is damaged, or holds Python objects.
    """
    if files.is_remote(scratch):
        scratch = temp_folders.until_exit()
    arrays = {}
    for number, name in enumerate(names_to_load(tree)):
        file = archives.gunzipped(files.local_path(tree.path(name)), scratch / f"array-{number}")
        if not name.lower().endswith(".npz"):
            arrays[name] = _memory_map(file, tree.file(name))
            continue
        if not zipfile.is_zipfile(file):
            raise InputError(f"{tree.file(name)} is damaged or cut short: it is not a zip of arrays.")
        folder = scratch / f"arrays-{number}"
        archives.unpack(file, folder)
        for member, path in files.list_files(folder).items():
            key = f"{name}:{member.removesuffix('.npy')}"
            arrays[key] = _memory_map(path, key)
    return arrays


def _memory_map(file: Path, shown: str) -> np.ndarray:
    with file.open("rb") as stream:
        head = stream.read(1024)
    if _is_idx(head):
        return _memory_map_idx(file, head, shown)
    npy_header = head.partition(b"\n")[0]
    if b"'|O'" in npy_header:
        advice = "Save it as numbers or strings, with all images of one size."
        raise InputError(f"{shown} is an array of Python objects, which only running code could load. {advice}")
    try:
        return np.lib.format.open_memmap(file, "r")  # type: ignore[no-untyped-call,no-any-return,unused-ignore]
    except ValueError as error:
        raise InputError(f"{shown} is damaged, cut short or not an array: {error}.") from error


def _is_idx(head: bytes) -> bool:
    """An IDX header is two zero bytes, the type, the number of dimensions, and four bytes for each dimension."""
    return len(head) >= 4 and head[:2] == b"\0\0" and head[2] in _IDX_DTYPES and len(head) >= 4 + 4 * head[3]


def _memory_map_idx(file: Path, head: bytes, shown: str) -> np.ndarray:
    dtype = np.dtype(_IDX_DTYPES[head[2]])
    shape = struct.unpack_from(f">{head[3]}I", head, 4)
    header_size = 4 + 4 * len(shape)
    expected_size = header_size + math.prod(shape) * dtype.itemsize
    size = file.stat().st_size
    if size != expected_size:
        raise InputError(
            f"{shown} has {size:,} bytes, and its shape {shape} takes {expected_size:,}. Download it again."
        )
    return np.memmap(file, dtype, "r", header_size, shape)
