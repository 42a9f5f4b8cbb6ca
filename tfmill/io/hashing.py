"""Hashes of local files' contents. A file that `stat` shows untouched is not read again."""

import contextlib
import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import xxhash

from tfmill.io import files

DIGEST_BYTES = 16
_LONGEST_TICK = 2 * 10**9  # of a file system's clock, in nanoseconds; FAT's
_MIN_CACHED_BYTES = 2**24  # the hashes of less data are not kept between runs
_MIN_COST_BYTES = 2**14  # what a smaller file counts as, since opening it takes time too
_CACHE_FORMAT = 2  # for each file, a digest of its name and `_Stat`, and then its hash


class _Stat(NamedTuple):
    """No program can set ctime, so it shows an edit that keeps the size and mtime."""

    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0


def hash_files(root: str, names: Sequence[str]) -> list[bytes]:
    """Returns a hash of each file's name and content. Model cards store these, so their definition may not change.

    Args:
        root: A folder on this machine.
        names: The files' paths, relative to it. One that cannot be read gets a hash of its name and the error.
    """
    cache_file = files.cache_file("fingerprints", root, _CACHE_FORMAT)
    stats = [_stat(f"{root}/{name}") for name in names]
    cached = _read_cache(cache_file)
    memo = _memo(root)
    # A file's times move in ticks, so one that changed just now may change again without a trace.
    settled_before = time.time_ns() - _LONGEST_TICK

    hashes = []
    to_cache = {}
    for name, stat in zip(names, stats, strict=True):
        key = xxhash.xxh3_128_digest(repr((name, tuple(stat))).encode())
        if key in cached:
            to_cache[key] = cached[key]
        elif key not in memo:
            try:
                memo[key] = _hash(f"{root}/{name}", name)
            except OSError as error:  # the reader will name the file
                hashes.append(hash_named_content(name, f"unreadable {error.errno}".encode()))
                continue
            if stat.ctime_ns < settled_before:
                to_cache[key] = memo[key]
        hashes.append(cached.get(key) or memo[key])

    has_new_hashes = to_cache.keys() - cached.keys()
    if has_new_hashes and sum(max(stat.size, _MIN_COST_BYTES) for stat in stats) >= _MIN_CACHED_BYTES:
        _write_cache(cache_file, to_cache)
    return hashes


def hash_named_content(name: str, content: bytes | IO[bytes]) -> bytes:
    """Returns a hash of `DIGEST_BYTES` that covers a name and content, given as bytes or as an open file."""
    hasher = xxhash.xxh3_128(os.fsencode(name) + b"\0")
    if isinstance(content, bytes):
        hasher.update(content)
    else:
        while chunk := content.read(2**18):
            hasher.update(chunk)
    return hasher.digest()


def _hash(file: str, name: str) -> bytes:
    with files.open_binary(file) as stream:
        return hash_named_content(name, stream)


def _read_cache(cache_file: Path) -> dict[bytes, bytes]:
    try:
        content = cache_file.read_bytes()
    except OSError:
        return {}
    digests = split_digests(content)
    return dict(zip(digests[::2], digests[1::2], strict=False))


def _write_cache(cache_file: Path, hashes: dict[bytes, bytes]) -> None:
    with contextlib.suppress(OSError), files.atomic_write(cache_file) as partial:
        partial.write_bytes(b"".join(key + digest for key, digest in hashes.items()))


def split_digests(content: bytes) -> list[bytes]:
    """Splits digests that were written one after another. A last one that was cut short is dropped."""
    return [content[end - DIGEST_BYTES : end] for end in range(DIGEST_BYTES, len(content) + 1, DIGEST_BYTES)]


@functools.lru_cache(maxsize=64)
def _memo(root: str) -> dict[bytes, bytes]:
    """Returns the hashes that this process has computed below `root`, under the same keys as the cache's."""
    return {}


def _stat(file: str) -> _Stat:
    try:
        status = os.stat(file)
    except OSError:
        return _Stat()
    return _Stat(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
