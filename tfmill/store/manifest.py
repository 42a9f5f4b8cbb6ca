"""Records the sizes and hashes of files when they are stored, so that later damage is seen."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from tfmill.io import files, hashing
from tfmill.store.stored import Stored


class Manifest(Stored):
    """The state of some files in a folder. In a bucket it has only the sizes, since a hash would take a download."""

    files: dict[str, int]  # sizes, by relative name
    hashes: dict[str, str] = {}
    changed: int = 0  # the files' latest time of change, in nanoseconds; only one that changes later is read again

    @classmethod
    def of(cls, folder: Path, names: Iterable[str]) -> Self:
        """Records the files of these names, which are relative to `folder`."""
        listing = files.with_listing(folder)
        statuses = {name: (listing / name).stat() for name in names}
        sizes = {name: status.st_size for name, status in statuses.items()}
        if files.is_remote(folder):
            return cls(files=sizes)
        changed = max((status.st_ctime_ns for status in statuses.values()), default=0)
        return cls(files=sizes, hashes=_hash_files(folder, list(sizes)), changed=changed)

    def damaged(self, folder: Path) -> str | None:
        """Returns the name of a file in `folder` that is missing or has changed, if there is one."""
        listing = files.with_listing(folder)
        touched = []
        for name, size in self.files.items():
            try:
                status = (listing / name).stat()
            except (FileNotFoundError, NotADirectoryError):
                return name
            if status.st_size != size:
                return name
            if name in self.hashes and not files.is_remote(folder) and status.st_ctime_ns > self.changed:
                touched.append(name)
        hashes = _hash_files(folder, touched)
        return next((name for name in touched if hashes[name] != self.hashes[name]), None)


def _hash_files(folder: Path, names: list[str]) -> dict[str, str]:
    if not names:
        return {}
    hashes = hashing.hash_files(str(folder), names)
    return {name: file_hash.hex() for name, file_hash in zip(names, hashes, strict=True)}
