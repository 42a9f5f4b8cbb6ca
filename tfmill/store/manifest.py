"""Notes what some files are when they are stored, so that later damage is seen."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tfmill.io import files, hashing
from tfmill.store.stored import Stored


class Manifest(Stored):
    """In a bucket it has only the sizes, since a hash would take a download."""

    files: dict[str, int]  # sizes, by relative name
    hashes: dict[str, str] = {}
    changed: int = 0  # the files' latest time of change, in nanoseconds; only one that changes later is read again

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> Self:
        listed = files.listed(folder)
        states = {name: (listed / name).stat() for name in names}
        sizes = {name: state.st_size for name, state in states.items()}
        if files.is_remote(folder):
            return cls(files=sizes)
        changed = max((state.st_ctime_ns for state in states.values()), default=0)
        return cls(files=sizes, hashes=_hashes(folder, list(states)), changed=changed)

    def damaged(self, folder: Path) -> str | None:
        """A file that is missing, or is not what it was."""
        listed, doubted = files.listed(folder), []
        for name, size in self.files.items():
            try:
                state = (listed / name).stat()
            except (FileNotFoundError, NotADirectoryError):
                return name
            if state.st_size != size:
                return name
            if name in self.hashes and not files.is_remote(folder) and state.st_ctime_ns > self.changed:
                doubted.append(name)
        return next((name for name, found in _hashes(folder, doubted).items() if found != self.hashes[name]), None)


def _hashes(folder: Path, names: list[str]) -> dict[str, str]:
    return dict(zip(names, map(bytes.hex, hashing.of_files(str(folder), names)), strict=True)) if names else {}
