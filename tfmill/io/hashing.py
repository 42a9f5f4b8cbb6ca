"""Hashes of local files' contents. A file that `stat` shows untouched is not read again."""

import contextlib
import functools
import os
import time
from collections.abc import Sequence
from pathlib import Path

import xxhash

from tfmill.io import files

_LONGEST_TICK = 2 * 10**9  # nanoseconds; FAT's
_WORTH_KEEPING = 2**24  # bytes, from which the hashes are kept between runs
_FORMAT, _SIZE = 2, 16  # the kept file has a stamp and a hash for each file, each of this many bytes


def of_files(root: str, names: Sequence[str]) -> list[bytes]:
    """Each covers the file's name and content. Model cards keep these hashes, so their definition may not change."""
    kept = files.cache_folder() / "fingerprints" / f"{xxhash.xxh3_128_hexdigest(os.fsencode(root))}.{_FORMAT}"
    states = [_stat(f"{root}/{name}") for name in names]
    stamps = [xxhash.xxh3_128_digest(repr(one).encode()) for one in zip(names, states, strict=True)]
    stored, memo = _read(kept), _memo(root)
    # A file's times move in ticks, so one that changed just now may change again without a trace.
    rested, lasting, hashes = time.time_ns() - _LONGEST_TICK, {}, []
    for name, (_, _, changed, _), stamp in zip(names, states, stamps, strict=True):
        if found := stored.get(stamp):
            lasting[stamp] = found
        elif not (found := memo.get(stamp)):
            try:
                found = memo[stamp] = _hash(f"{root}/{name}", name)
                lasting |= {stamp: found} if changed < rested else {}
            except OSError as error:  # the source will name it
                found = xxhash.xxh3_128_digest(os.fsencode(name) + f"\0unreadable {error.errno}".encode())
        hashes.append(found)
    if lasting.keys() - stored.keys() and sum(max(size, 2**14) for size, *_ in states) >= _WORTH_KEEPING:
        with contextlib.suppress(OSError), files.replacing(kept) as partial:
            partial.write_bytes(b"".join(map(b"".join, lasting.items())))
    return hashes


def _hash(file: str, name: str) -> bytes:
    total = xxhash.xxh3_128(os.fsencode(name) + b"\0")
    with files.reading(file) as stream:
        while chunk := stream.read(2**18):
            total.update(chunk)
    return total.digest()


def _read(kept: Path) -> dict[bytes, bytes]:
    try:
        raw = kept.read_bytes()
    except OSError:
        return {}
    starts = range(0, len(raw) - 2 * _SIZE + 1, 2 * _SIZE)
    return {raw[at : at + _SIZE]: raw[at + _SIZE : at + 2 * _SIZE] for at in starts}


@functools.lru_cache(maxsize=64)
def _memo(root: str) -> dict[bytes, bytes]:
    """What this process has read, by stamp."""
    return {}


def _stat(file: str) -> tuple[int, int, int, int]:
    """No program can set the time of change, so it shows an edit that keeps the size and the time of modification."""
    try:
        status = os.stat(file)
    except OSError:
        return 0, 0, 0, 0
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
