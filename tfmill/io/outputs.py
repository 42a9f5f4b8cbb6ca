"""Writes to places that users name. It replaces only a file that tfmill wrote, and that nobody has changed since.

Each write leaves a receipt, which is a hash of the file's name and content. Receipts lie in the cache, so that users'
folders stay free of them. A lost one costs a refusal, and never a file.
"""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

import xxhash

from tfmill.base import InputError
from tfmill.io import files

_FORMAT = 1
_RECEIPT_BYTES = 16


class Outputs:
    """The files of one command."""

    def __init__(self, option: str, force: bool = False) -> None:
        """`option` is the one that names the place, such as --out. With `force`, any file is replaced."""
        self._option = option
        self._force = force
        self._receipts: dict[Path, set[bytes]] = {}  # by folder

    def check(self, targets: Iterable[Path]) -> None:
        """Refuses before the work what `write` would refuse after it."""
        for target in targets:
            if target.is_dir():
                raise InputError(f"{target} is a folder. Choose another {self._option}.")
            if not self._force and target.exists() and not self._is_replaceable(target):
                problem = f"{target} exists, and tfmill did not write it or it has been changed since."
                raise InputError(f"{problem} Choose another {self._option}, or move it away.")

    def write(self, target: Path, content: bytes, is_private: bool = False) -> None:
        """The whole file or none of it."""
        is_same = target.is_file() and target.stat().st_size == len(content) and target.read_bytes() == content
        if not is_same:
            self.check([target])
        receipt = _receipt(target, [content])
        if receipt not in self._receipts_for(target.parent):
            self._keep(receipt, target.parent)  # first, so that a kill leaves no file without one
        with files.replacing(target, is_private=is_private) as partial:
            partial.write_bytes(content)

    def _is_replaceable(self, target: Path) -> bool:
        if not target.is_file():  # a device or a pipe
            return False
        if not target.stat().st_size:
            return True
        with target.open("rb") as stream:
            pieces = iter(lambda: stream.read(2**20), b"")
            return _receipt(target, pieces) in self._receipts_for(target.parent)

    def _receipts_for(self, folder: Path) -> set[bytes]:
        if folder not in self._receipts:
            ledger = _ledger(folder)
            kept = ledger.read_bytes() if os.path.isfile(ledger) else b""
            self._receipts[folder] = {kept[at : at + _RECEIPT_BYTES] for at in range(0, len(kept), _RECEIPT_BYTES)}
        return self._receipts[folder]

    def _keep(self, receipt: bytes, folder: Path) -> None:
        self._receipts_for(folder).add(receipt)
        with contextlib.suppress(OSError):  # the cache may be read-only
            (ledger := _ledger(folder)).parent.mkdir(parents=True, exist_ok=True)
            with ledger.open("ab") as stream:
                stream.write(receipt)


def _ledger(folder: Path) -> Path:
    place = str(folder) if files.is_remote(folder) else os.path.realpath(folder)
    return files.cache_folder() / "written" / f"{xxhash.xxh3_128_hexdigest(os.fsencode(place))}.{_FORMAT}"


def _receipt(file: Path, pieces: Iterable[bytes]) -> bytes:
    total = xxhash.xxh3_128(os.fsencode(file.name) + b"\0")
    for piece in pieces:
        total.update(piece)
    return total.digest()
