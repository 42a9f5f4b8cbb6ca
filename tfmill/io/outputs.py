"""Writes to places that users name. It replaces only a file that tfmill wrote, and that nobody has changed since.

Each write leaves a receipt, which is a hash of the file's name and content. Receipts lie in the cache, so that users'
folders stay free of them. If one is lost, a write is refused; a file is never lost.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from tfmill.base import InputError
from tfmill.io import files, hashing

_RECEIPTS_FORMAT = 1


class Outputs:
    """Writes the output files of one command.

    Args:
        option: The option that names the place, such as --out, for error messages.
        force: Whether to replace any file.
    """

    def __init__(self, option: str, force: bool = False) -> None:
        self._option = option
        self._force = force
        self._receipts: dict[Path, set[bytes]] = {}  # by folder

    def check(self, targets: Iterable[Path]) -> None:
        """Refuses before the work what `write` would refuse after it.

        Raises:
            InputError: If a target is a folder, or a file that may not be replaced.
        """
        for target in targets:
            if target.is_dir():
                raise InputError(f"{target} is a folder. Choose another {self._option}.")
            if not self._force and target.exists() and not self._is_replaceable(target):
                problem = f"{target} exists, and tfmill did not write it or it has been changed since."
                raise InputError(f"{problem} Choose another {self._option}, or move it away.")

    def write(self, target: Path, content: bytes, is_private: bool = False) -> None:
        """Writes the whole file or none of it. Only its owner can read a private file.

        Raises:
            InputError: As `check` does, unless the file has this very content already.
        """
        is_same = target.is_file() and target.stat().st_size == len(content) and target.read_bytes() == content
        if not is_same:
            self.check([target])
        receipt = hashing.hash_named_content(target.name, content)
        if receipt not in self._receipts_for(target.parent):
            self._add_receipt(receipt, target.parent)  # first, so that a kill leaves no file without one
        with files.atomic_write(target, is_private=is_private) as partial:
            partial.write_bytes(content)

    def _is_replaceable(self, target: Path) -> bool:
        if not target.is_file():  # a device or a pipe
            return False
        if not target.stat().st_size:
            return True
        with target.open("rb") as stream:
            return hashing.hash_named_content(target.name, stream) in self._receipts_for(target.parent)

    def _receipts_for(self, folder: Path) -> set[bytes]:
        if folder not in self._receipts:
            file = _receipts_file(folder)
            content = file.read_bytes() if os.path.isfile(file) else b""
            self._receipts[folder] = set(hashing.split_digests(content))
        return self._receipts[folder]

    def _add_receipt(self, receipt: bytes, folder: Path) -> None:
        self._receipts_for(folder).add(receipt)
        with contextlib.suppress(OSError):  # the cache may be read-only
            file = _receipts_file(folder)
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as stream:
                stream.write(receipt)


def _receipts_file(folder: Path) -> Path:
    location = str(folder) if files.is_remote(folder) else os.path.realpath(folder)
    return files.cache_file("written", location, _RECEIPTS_FORMAT)
