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
from tfmill.io import files, tfrecord

SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError)
_LONGEST_NAME = 255
Member = tuple[str, IO[bytes] | str]  # a name, with its content or the name that it links to


def is_archive(file: Path) -> bool:
    if not file.is_file() or file.suffix.lower() == ".npz":
        return False
    if file.name.lower().endswith(SUFFIXES):
        return True
    with file.open("rb") as stream, contextlib.suppress(*DAMAGE, OSError):
        is_zip = stream.read(4) == b"PK\3\4"
        stream.seek(0)
        return is_zip or tarfile.open(fileobj=stream).next() is not None
    return False


class Budget:
    """Counts what a compressed file expands to, and refuses it past the limit."""

    def __init__(self, packed: Path) -> None:
        self._packed = packed
        self._left = max(limits.ARCHIVE_FREE_BYTES, limits.ARCHIVE_EXPANSION * packed.stat().st_size)

    def check(self, size: int) -> None:
        if size > self._left:
            raise InputError(
                f"{self._packed} expands to more than {limits.ARCHIVE_EXPANSION} times its size and more than "
                f"{limits.ARCHIVE_FREE_BYTES:,} bytes, which is the limit. If you trust it, unpack it yourself."
            )

    def copy(self, stream: IO[bytes], target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as writer:
            while chunk := self._read(stream):
                self.check(len(chunk))
                self._left -= len(chunk)
                writer.write(chunk)

    def _read(self, stream: IO[bytes]) -> bytes:
        try:
            return stream.read(2**20)
        except (*DAMAGE, OSError) as error:
            raise _damaged(self._packed, error) from error


def gunzipped(file: Path, copy: Path) -> Path:
    """The file itself, or if it is gzipped an unpacked copy."""
    with file.open("rb") as stream:
        head = stream.read(tfrecord.HEADER)
        if tfrecord.starts(head) or not head.startswith(b"\x1f\x8b"):  # a record's length may look like gzip's mark
            return file
        stream.seek(0)
        Budget(file).copy(cast(IO[bytes], gzip.GzipFile(fileobj=stream)), copy)
    return copy


def unpack(archive: Path, folder: Path) -> None:
    budget = Budget(archive)
    links: dict[str, str] = {}
    folder.mkdir(parents=True, exist_ok=True)
    with events.listener().progress(f"Unpacking {archive.name}", None) as advance:
        for count, (name, content) in enumerate(_members(archive, budget), 1):
            if count > limits.ARCHIVE_MEMBERS:
                raise InputError(f"{archive} has more than {limits.ARCHIVE_MEMBERS:,} files, the limit.")
            inside = _inside(archive, name)
            is_repeat = inside in links or os.path.isfile(folder / inside)
            if isinstance(content, str):
                linked = _inside(archive, content)
                if not is_repeat:
                    links[inside] = linked
                elif linked not in (inside, links.get(inside)):
                    raise _held_twice(archive, name)
                continue
            if is_repeat:
                if inside in links or not _holds(folder / inside, content, budget):
                    raise _held_twice(archive, name)
                events.listener().warn(f"{archive} holds {name} twice with the same content. It is read once.")
                continue
            try:
                budget.copy(content, folder / inside)
            except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
                raise InputError(f"{archive} holds {name} both as a file and as a folder.") from error
            advance(1)
    for name, target in links.items():  # copied, so that no later member is written through one
        original = folder / links.get(target, target)
        if not original.exists():
            raise InputError(f"{archive} has a link, {name}, to {target}, which it does not hold.")
        for below, file in (files.below(original) if original.is_dir() else {"": original}).items():
            with file.open("rb") as stream:
                budget.copy(stream, folder / name / below)


def _holds(file: Path, content: IO[bytes], budget: Budget) -> bool:
    with files.temporary() as scratch:
        budget.copy(content, scratch / "again")
        return filecmp.cmp(file, scratch / "again", shallow=False)


def _held_twice(archive: Path, name: str) -> InputError:
    problem = f"{archive} holds two different files called {name}, and unpacking would lose one."
    return InputError(f"{problem} Give each its own name, and pack again.")


def _damaged(archive: Path, error: Exception) -> InputError:
    return InputError(f"{archive} is damaged or cut short ({error}). Download or copy it again.")


def _inside(archive: Path, name: str) -> str:
    plain = posixpath.normpath(name.replace("\\", "/"))
    if plain.startswith("/") or plain.split("/")[0] == "..":
        raise InputError(f"{archive} has a member that points outside its folder: {name}. Pack it again.")
    if "\0" in plain or any(len(os.fsencode(part)) > _LONGEST_NAME for part in plain.split("/")):
        problem = f"{archive} has a member whose name has over {_LONGEST_NAME} bytes, or a NUL"
        raise InputError(f"{problem}, which no folder here can hold: {name[:80]}... Rename it, and pack again.")
    return plain


def _members(archive: Path, budget: Budget) -> Iterator[Member]:
    try:
        with archive.open("rb") as stream:
            is_zip = stream.read(2) == b"PK"
            stream.seek(0)
            yield from (_zip_members if is_zip else _tar_members)(stream, budget)
    except (*DAMAGE, OSError, UnicodeError) as error:
        raise _damaged(archive, error) from error
    except (RuntimeError, NotImplementedError) as error:  # a password, or an unusual compression
        raise InputError(f"Cannot unpack {archive}: {error}. Unpack it yourself.") from error


def _zip_members(stream: IO[bytes], budget: Budget) -> Iterator[Member]:
    with zipfile.ZipFile(stream) as archive:
        budget.check(sum(member.file_size for member in archive.infolist()))
        for member in archive.infolist():
            name = member.filename
            if not member.flag_bits & 0x800:  # macOS and Info-ZIP write UTF-8 names without saying so
                with contextlib.suppress(UnicodeError):
                    name = name.encode("cp437").decode()
            if stat.S_ISLNK(member.external_attr >> 16):
                with archive.open(member) as link:
                    yield (name, posixpath.join(posixpath.dirname(name), link.read(4096).decode(errors="replace")))
            elif not name.endswith(("/", "\\")):
                with archive.open(member) as content:
                    yield name, content


def _tar_members(stream: IO[bytes], budget: Budget) -> Iterator[Member]:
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
