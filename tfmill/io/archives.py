"""Unpacks zip and tar files, within limits and never outside the folder given."""

import contextlib
import filecmp
import gzip
import lzma
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from tfmill.base import InputError, events, limits
from tfmill.io import files, temp_folders, tfrecord

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_DAMAGE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError)
_MAX_NAME_BYTES = 255
_ZIP_UTF8_FLAG = 0x800
_Member = tuple[str, IO[bytes] | str]  # a name, with its content or the name that it links to


def is_archive(file: Path) -> bool:
    """Whether the file is a zip or tar archive, by its suffix or its content. NumPy's .npz files do not count."""
    if not file.is_file() or file.suffix.lower() == ".npz":
        return False
    if file.name.lower().endswith(SUFFIXES):
        return True
    with file.open("rb") as stream, contextlib.suppress(*_DAMAGE_ERRORS, OSError):
        is_zip = stream.read(4) == b"PK\3\4"
        stream.seek(0)
        return is_zip or tarfile.open(fileobj=stream).next() is not None
    return False


class _ExpansionBudget:
    """Counts what a compressed file expands to, and refuses it past the limit."""

    def __init__(self, packed: Path) -> None:
        self._packed = packed
        self._bytes_left = max(limits.ARCHIVE_FREE_BYTES, limits.ARCHIVE_EXPANSION * packed.stat().st_size)

    def check(self, size: int) -> None:
        if size > self._bytes_left:
            raise InputError(
                f"{self._packed} expands to more than {limits.ARCHIVE_EXPANSION} times its size and more than "
                f"{limits.ARCHIVE_FREE_BYTES:,} bytes, which is the limit. If you trust it, unpack it yourself."
            )

    def copy(self, stream: IO[bytes], target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as writer:
            while chunk := self._read(stream):
                self.check(len(chunk))
                self._bytes_left -= len(chunk)
                writer.write(chunk)

    def _read(self, stream: IO[bytes]) -> bytes:
        try:
            return stream.read(2**20)
        except (*_DAMAGE_ERRORS, OSError) as error:
            raise _damaged(self._packed, error) from error


def gunzipped(file: Path, copy: Path) -> Path:
    """Returns the file itself, or if it is gzipped unpacks it to `copy` and returns that."""
    with file.open("rb") as stream:
        head = stream.read(tfrecord.HEADER)
        # A TFRecord's length may look like gzip's magic number.
        if tfrecord.starts_record(head) or not head.startswith(b"\x1f\x8b"):
            return file
        stream.seek(0)
        _ExpansionBudget(file).copy(cast(IO[bytes], gzip.GzipFile(fileobj=stream)), copy)
    return copy


def unpack(archive: Path, folder: Path) -> None:
    """Unpacks a zip or tar file into a folder on this machine. A link in it becomes a copy.

    Raises:
        InputError: If the archive is damaged, is over a limit, has a member that points outside the folder, or has
            two different members of one name.
    """
    unpacker = _Unpacker(archive, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with events.listener().progress(f"Unpacking {archive.name}", None) as advance:
        for count, (name, content) in enumerate(_members(archive, unpacker.budget), 1):
            if count > limits.ARCHIVE_MEMBERS:
                raise InputError(f"{archive} has more than {limits.ARCHIVE_MEMBERS:,} files, the limit.")
            if isinstance(content, str):
                unpacker.add_link(name, content)
            elif unpacker.add_file(name, content):
                advance(1)
    unpacker.copy_links()


class _Unpacker:
    """Writes an archive's members. Links wait until the end, so that no member is written through one."""

    def __init__(self, archive: Path, folder: Path) -> None:
        self.budget = _ExpansionBudget(archive)
        self._archive = archive
        self._folder = folder
        self._link_targets: dict[str, str] = {}

    def add_file(self, name: str, content: IO[bytes]) -> bool:
        """Returns whether the file is new, and not an exact repeat of an earlier member."""
        safe_name = _safe_name(self._archive, name)
        file = self._folder / safe_name
        if self._is_taken(safe_name):
            if safe_name in self._link_targets or not _has_content(file, content, self.budget):
                raise _name_conflict(self._archive, name)
            events.listener().warn(f"{self._archive} holds {name} twice with the same content. It is read once.")
            return False
        try:
            self.budget.copy(content, file)
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"{self._archive} holds {name} both as a file and as a folder.") from error
        return True

    def add_link(self, name: str, target: str) -> None:
        safe_name = _safe_name(self._archive, name)
        safe_target = _safe_name(self._archive, target)
        if not self._is_taken(safe_name):
            self._link_targets[safe_name] = safe_target
        elif safe_target not in (safe_name, self._link_targets.get(safe_name)):
            raise _name_conflict(self._archive, name)

    def copy_links(self) -> None:
        for name, target in self._link_targets.items():
            original = self._folder / self._link_targets.get(target, target)
            if not original.exists():
                raise InputError(f"{self._archive} has a link, {name}, to {target}, which it does not hold.")
            sources = files.list_files(original) if original.is_dir() else {"": original}
            for relative_name, file in sources.items():
                with file.open("rb") as stream:
                    self.budget.copy(stream, self._folder / name / relative_name)

    def _is_taken(self, safe_name: str) -> bool:
        return safe_name in self._link_targets or os.path.isfile(self._folder / safe_name)


def _has_content(file: Path, content: IO[bytes], budget: _ExpansionBudget) -> bool:
    with temp_folders.for_block() as scratch:
        budget.copy(content, scratch / "again")
        return filecmp.cmp(file, scratch / "again", shallow=False)


def _name_conflict(archive: Path, name: str) -> InputError:
    problem = f"{archive} holds two different files called {name}, and unpacking would lose one."
    return InputError(f"{problem} Give each its own name, and pack again.")


def _damaged(archive: Path, error: Exception) -> InputError:
    return InputError(f"{archive} is damaged or cut short ({error}). Download or copy it again.")


def _safe_name(archive: Path, name: str) -> str:
    """Returns a member's name in its normal form, and refuses one that cannot lie inside the folder."""
    normalized = posixpath.normpath(name.replace("\\", "/"))
    if normalized.startswith("/") or normalized.split("/")[0] == "..":
        raise InputError(f"{archive} has a member that points outside its folder: {name}. Pack it again.")
    if "\0" in normalized or any(len(os.fsencode(part)) > _MAX_NAME_BYTES for part in normalized.split("/")):
        problem = f"{archive} has a member whose name has over {_MAX_NAME_BYTES} bytes, or a NUL"
        raise InputError(f"{problem}, which no folder here can hold: {name[:80]}... Rename it, and pack again.")
    return normalized


def _members(archive: Path, budget: _ExpansionBudget) -> Iterator[_Member]:
    try:
        with archive.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
            stream.seek(0)
            yield from _zip_members(stream, budget) if is_zip else _tar_members(stream, budget)
    except (*_DAMAGE_ERRORS, OSError, UnicodeError) as error:
        raise _damaged(archive, error) from error
    except (RuntimeError, NotImplementedError) as error:  # a password, or an unusual compression
        raise InputError(f"Cannot unpack {archive}: {error}. Unpack it yourself.") from error


def _zip_members(stream: IO[bytes], budget: _ExpansionBudget) -> Iterator[_Member]:
    with zipfile.ZipFile(stream) as archive:
        budget.check(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & _ZIP_UTF8_FLAG:  # macOS and Info-ZIP write UTF-8 names without saying so
                with contextlib.suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if stat.S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as link:
                    target = link.read(4096).decode(errors="replace")
                yield name, posixpath.join(posixpath.dirname(name), target)
            elif not name.endswith(("/", "\\")):
                with archive.open(member) as content:
                    yield name, content


def _tar_members(stream: IO[bytes], budget: _ExpansionBudget) -> Iterator[_Member]:
    with tarfile.open(fileobj=stream) as archive:
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # it would keep every header in memory
            budget.check(member.size)
            if member.issym():
                yield member.name, posixpath.join(posixpath.dirname(member.name), member.linkname)
            elif member.islnk():
                yield member.name, member.linkname
            elif member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content
        # tarfile takes a cut between members for the end, and gzip checks its sum only at the very end.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("no end-of-archive mark")
        archive.fileobj.read(2**24)
