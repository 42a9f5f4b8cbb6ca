"""The examples that a model trained on or was scored on.

Each is known by a hash of its content, and by a mark of 256 bits that survives being saved in another format, size or
quality: the signs of its thumbnail's lowest frequencies. A mark gives a sketch of its example, so marks stay in the
work folder.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.data.quality.duplicates.filters import filtered
from tfmill.data.record_spec import AnySpec
from tfmill.modalities.thumbnails import SIDE
from tfmill.store.records import Examples
from tfmill.store.results import Evaluated, Trained, marks_beside
from tfmill.store.versions import Version

_FREQUENCIES = 16
_NO_MARKS = np.zeros((0, _FREQUENCIES**2 // 8), np.uint8)
_NEAR = 48  # bits that may differ; between unrelated images, about 128 do
SURELY = 24  # as few as in most files that were saved again; two people's handwritten digits can differ by 30
_LOOK_ALIKE = 10  # and the nearest mark must be much nearer than the one of this rank
_NEARER = 0.5


@dataclass(frozen=True)
class Fingerprints:
    digests: NDArray[np.int64]
    marks: NDArray[np.uint8]

    @classmethod
    def of(cls, examples: Examples, layout: AnySpec) -> Self:
        return cls(np.unique(examples.column("digest")), _marks(examples, layout))

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.zeros(0, np.int64), _NO_MARKS)

    @classmethod
    def read(cls, file: Path) -> Self:
        marks = marks_beside(file)
        return cls(_load(file), _load(marks) if marks.exists() else _NO_MARKS)  # the first release wrote none

    def write(self, file: Path) -> None:
        for place, values in ((file, self.digests), (marks_beside(file), self.marks)):
            with place.open("wb") as stream:
                np.save(stream, values)

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        marks = np.unique(np.concatenate([self.marks, other.marks]), axis=0)
        return Fingerprints(np.union1d(self.digests, other.digests), marks)

    def knows(self, examples: Examples, layout: AnySpec, within: int = _NEAR) -> NDArray[np.bool_]:
        import faiss

        known = np.isin(examples.column("digest"), self.digests)
        if len(self.marks) and len(marks := _marks(examples.where(~known), layout)):
            distances, _ = faiss.knn_hamming(marks, self.marks, min(_LOOK_ALIKE, len(self.marks)))
            usual = distances[:, -1] if len(self.marks) >= _LOOK_ALIKE else _FREQUENCIES**2 / 2
            known[~known] = (distances[:, 0] <= within) & (distances[:, 0] < _NEARER * usual)
        return known


def trained_on(version: Version) -> Fingerprints:
    return _listed(version, Trained.TRAINED_ON)


def scored_on(version: Version) -> Fingerprints:
    return _listed(version, Evaluated.SCORED_ON)


def leaked(version: Version) -> Fingerprints:
    """Those of its held-out examples that repeated a training example."""
    return _listed(version, Evaluated.LEAKED)


def _listed(version: Version, name: str) -> Fingerprints:
    file = version.provenance.lists.get(name)
    return Fingerprints.read(file) if file else Fingerprints.nothing()


def _marks(examples: Examples, layout: AnySpec) -> NDArray[np.uint8]:
    waves = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32)
    marks = [_NO_MARKS]
    for batch in examples.local().batches(2000, 2**23):
        if (thumbnails := layout.input.thumbnails(batch.read())) is None:
            break
        marks.append(np.packbits(filtered(thumbnails, waves).reshape(len(batch), -1) > 0, axis=1))
    return np.concatenate(marks)


def _load(file: Path) -> Any:
    with file.open("rb") as stream:
        return np.load(stream)
