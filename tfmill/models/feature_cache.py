"""A frozen backbone's features, kept in a folder by the content hash of each example."""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfmill.io import files
from tfmill.store import reuse


class FeatureArrays(NamedTuple):
    """Of one example, or of several along a first axis."""

    pooled: np.ndarray  # width
    maps: np.ndarray  # cells x depth; without cells where the maps are not kept


class FeatureCache:
    """Holds the features of some examples in memory, and writes new ones to its folder.

    Args:
        folder: Belongs to one backbone and one way of looking.
        digests: The hashes of the examples that are wanted. A file that holds none of them, or is damaged, is removed.
    """

    def __init__(self, folder: Path, digests: Collection[int]) -> None:
        self._folder = folder
        self._features: dict[int, FeatureArrays] = {}
        self._unwritten: list[int] = []
        wanted = set(digests)
        for file in folder.glob("*.npz"):
            useful = {digest: features for digest, features in _read(file).items() if digest in wanted}
            if not useful:
                files.remove(file)
            self._features |= useful
        reuse.mark_used(folder)

    def __contains__(self, digest: int) -> bool:
        return digest in self._features

    def __len__(self) -> int:
        return len(self._features)

    def add(self, digests: Sequence[int], features: FeatureArrays) -> None:
        self._features.update(zip(digests, map(FeatureArrays, *features), strict=True))
        self._unwritten += digests

    def flush(self, fewest: int = 1) -> None:
        """Writes the features that were added since the last time as one file, if there are at least so many."""
        if len(self._unwritten) < fewest:
            return
        features = self.stacked(self._unwritten)
        file = self._folder / f"{reuse.digest(self._unwritten)}.npz"
        with files.atomic_write(file) as partial, partial.open("wb") as stream:
            np.savez(stream, allow_pickle=False, digests=self._unwritten, vectors=features.pooled, grids=features.maps)
        self._unwritten = []

    def stacked(self, digests: Sequence[int]) -> FeatureArrays:
        features = [self._features[digest] for digest in digests]
        return FeatureArrays(*map(np.stack, zip(*features, strict=True)))


def _read(file: Path) -> dict[int, FeatureArrays]:
    try:
        with file.open("rb") as stream, np.load(stream) as content:
            features = map(FeatureArrays, content["vectors"], content["grids"])
            return dict(zip(content["digests"].tolist(), features, strict=True))
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, FileNotFoundError):
        return {}
