"""A frozen backbone's features, computed once for each image and kept by the image's content."""

import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfmill.base import counted, events
from tfmill.io import files
from tfmill.store import reuse
from tfmill.store.records import Examples
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.inputs.preprocessing import parse

_PIXELS_AT_ONCE = 2**18
_PER_FILE = 64  # which is also the most that an interrupted run loses


class Features(NamedTuple):
    vectors: np.ndarray  # images x width
    grids: np.ndarray  # images x cells x depth; without cells where the grids are not kept


Extract = Callable[[np.ndarray], Features]  # from stored images


def of(
    examples: Examples,
    layout: Joined,
    extract: Extract,
    pixels: int,
    home: Path,
    has_time: Callable[[], bool],
) -> Features:
    """Of the examples, or of as many of the first as there is time for. `extract` looks at so many `pixels`."""
    digests, at_once = examples.column("digest"), int(np.clip(_PIXELS_AT_ONCE // pixels, 1, 16))
    known = dict(_kept(home, digests))
    reuse.mark_used(home)
    count, missing = 0, sum(digest not in known for digest in set(digests.tolist()))
    if known:
        events.listener().add(
            f"Features are kept for {counted(len(known), 'images')}, which leaves {missing:,} to look at."
        )

    def computed(part: Examples) -> list[np.ndarray]:
        given = parse(part.read(), layout).numpy()
        found = extract(np.resize(given, (at_once, *layout.shape)))  # always a whole batch, lest its size alter a sum
        return [np.clip(values[: len(part)], -6e4, 6e4).astype(np.float16) for values in found]

    fresh: dict[int, Features] = {}
    with events.listener().progress("Frozen backbone", missing) as advance:
        while count < len(digests) and (not count or has_time()):
            rows = np.arange(count, count := min(count + _PER_FILE, len(digests)))
            new = {int(digests[row]): int(row) for row in rows if int(digests[row]) not in known}
            for part in examples.take(list(new.values())).batches(at_once, 2**30):
                fresh |= zip(part.column("digest").tolist(), map(Features, *computed(part)), strict=True)
                advance(len(part))
            known |= fresh
            if len(fresh) >= _PER_FILE // 2:
                _keep(home, fresh)
    _keep(home, fresh)
    return _stacked([known[digest] for digest in digests[:count].tolist()])


def _stacked(each: list[Features]) -> Features:
    return Features(*map(np.stack, zip(*each, strict=True)))


def _keep(home: Path, fresh: dict[int, Features]) -> None:
    if fresh:
        with files.replacing(home / f"{reuse.digest(list(fresh))}.npz") as partial, partial.open("wb") as stream:
            np.savez(stream, allow_pickle=False, digests=list(fresh), **_stacked(list(fresh.values()))._asdict())
    fresh.clear()


def _kept(home: Path, wanted: np.ndarray) -> Iterator[tuple[int, Features]]:
    """A file that is damaged, or that holds none of today's images, is removed."""
    digests = set(wanted.tolist())
    for file in home.glob("*.npz"):
        try:
            with file.open("rb") as stream, np.load(stream) as content:
                each = zip(
                    content["digests"].tolist(), map(Features, content["vectors"], content["grids"]), strict=True
                )
                found = [(digest, one) for digest, one in each if digest in digests]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError, FileNotFoundError):
            found = []
        if not found:
            files.remove(file)
        yield from found
