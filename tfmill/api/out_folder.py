"""Checks of the folder that --out names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tfmill.base import InputError
from tfmill.data.formats import tree
from tfmill.io import files

if TYPE_CHECKING:
    from tfmill.store.versions import Version


def require_folder(out: Path) -> None:
    """Raises `InputError` if `out` is a file. It need not exist."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, and --out must name a folder.")


def protect_training_data(out: Path, targets: Sequence[Path], version: Version) -> None:
    """Keeps predictions apart from the data that a version was trained on.

    A new or empty folder inside the data is allowed. It gets a marker file, so that it is never read as data.

    Args:
        out: The output folder.
        targets: The files that are about to be written in it.
        version: The model that predicts.

    Raises:
        InputError: A target lies in a folder that belongs to the data.
    """
    marker = out / tree.PREDICTIONS_MARKER
    if not version.provenance.data_path or marker.exists():
        return
    data = files.path(version.provenance.data_path)
    if not data.is_dir():
        return
    data_prefixes = tuple(f"{spelling}/" for spelling in _spellings(data))
    workdir = version.folder.parent.parent
    if _is_below(out, (f"{workdir}/",)) and _is_below(workdir, data_prefixes):  # a work folder is never read as data
        return
    target_in_data = next((target for target in targets if _is_below(target, data_prefixes)), None)
    if not target_in_data:
        return
    if not _is_below(out, data_prefixes) or (out.exists() and any(out.iterdir())):
        problem = f"{target_in_data.parent} is a folder of the data that this model was trained on."
        raise InputError(f"{problem} Choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    marker.write_bytes(b"")


def real_path(path: Path) -> str:
    """The path with its symbolic links resolved. A bucket has none."""
    return str(path) if files.is_remote(path) else os.path.realpath(path)


def _spellings(path: Path) -> set[str]:
    return {str(path), real_path(path)}


def _is_below(path: Path, prefixes: tuple[str, ...]) -> bool:
    return any(f"{spelling}/".startswith(prefixes) for spelling in _spellings(path))
