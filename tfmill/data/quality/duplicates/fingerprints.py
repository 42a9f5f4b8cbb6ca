"""Remembers the examples that a model trained on or was scored on.

Each is known by a hash of its content, and by a perceptual hash of 256 bits that survives being saved in another
format, size or quality: the signs of the lowest frequencies in its thumbnail's discrete cosine transform. A perceptual
hash gives a sketch of its example, so these stay in the work folder.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tfmill.data.quality.summaries import NO_HASHES, perceptual_hashes
from tfmill.data.record_spec import AnySpec
from tfmill.store.records import Examples
from tfmill.store.results import Evaluated, Trained, perceptual_hash_file
from tfmill.store.versions import Version

_HASH_BITS = 8 * NO_HASHES.shape[1]
# Hamming distances between perceptual hashes. Between unrelated images, about half of the bits differ.
_MAX_DISTANCE = 48
STRICT_DISTANCE = 24  # as in most files that were saved again; two people's handwritten digits can differ by 30
# A ratio test: the nearest hash must also be much nearer than the one of this rank, which is a mere look-alike.
_LOOK_ALIKE_RANK = 10
_MAX_DISTANCE_RATIO = 0.5


@dataclass(frozen=True)
class Fingerprints:
    """A set of examples, by their hashes. `a | b` is the union.

    Attributes:
        digests: The hashes of their content.
        perceptual_hashes: One row of packed bits for each example, in an order unrelated to that of `digests`.

    Example:
        trained = Fingerprints.of(records.split("train"), spec)
        is_leak = trained.recognizes(records.split("eval"), spec)
    """

    digests: NDArray[np.int64]
    perceptual_hashes: NDArray[np.uint8]

    @classmethod
    def of(cls, examples: Examples, spec: AnySpec) -> Self:
        return cls(np.unique(examples.column("digest")), perceptual_hashes(examples, spec))

    @classmethod
    def nothing(cls) -> Self:
        return cls(np.zeros(0, np.int64), NO_HASHES)

    @classmethod
    def read(cls, file: Path) -> Self:
        """Reads what `write` wrote."""
        hashes_file = perceptual_hash_file(file)  # the first release wrote none
        return cls(_load(file), _load(hashes_file) if hashes_file.exists() else NO_HASHES)

    def write(self, file: Path) -> None:
        """Writes the digests to `file`, and the perceptual hashes to a file beside it."""
        _save(file, self.digests)
        _save(perceptual_hash_file(file), self.perceptual_hashes)

    def __or__(self, other: "Fingerprints") -> "Fingerprints":
        rows = np.concatenate([self.perceptual_hashes, other.perceptual_hashes])
        as_values = rows.view((np.void, rows.shape[1]))  # which sort many times faster than rows do
        hashes = np.unique(as_values).view(np.uint8).reshape(-1, rows.shape[1])
        return Fingerprints(np.union1d(self.digests, other.digests), hashes)

    def recognizes(self, examples: Examples, spec: AnySpec, within: int = _MAX_DISTANCE) -> NDArray[np.bool_]:
        """Returns which of the examples are in this set, as they were or saved in another way.

        Args:
            examples: Those to look up.
            spec: What their records hold.
            within: How many bits of a perceptual hash may differ.
        """
        import faiss

        is_known = np.isin(examples.column("digest"), self.digests)
        if not len(self.perceptual_hashes) or is_known.all():
            return is_known
        queries = perceptual_hashes(examples.where(~is_known), spec)
        neighbours = min(_LOOK_ALIKE_RANK, len(self.perceptual_hashes))
        distances, _ = faiss.knn_hamming(queries, self.perceptual_hashes, neighbours)
        nearest = distances[:, 0]
        look_alike = distances[:, -1] if neighbours == _LOOK_ALIKE_RANK else _HASH_BITS / 2
        is_known[~is_known] = (nearest <= within) & (nearest < _MAX_DISTANCE_RATIO * look_alike)
        return is_known


def trained_on(version: Version) -> Fingerprints:
    """Returns the examples that a version trained on."""
    return _stored_with(version, Trained.TRAINED_ON)


def scored_on(version: Version) -> Fingerprints:
    """Returns the held-out examples that a version was scored on."""
    return _stored_with(version, Evaluated.SCORED_ON)


def leaked(version: Version) -> Fingerprints:
    """Returns those of a version's held-out examples that repeated a training example."""
    return _stored_with(version, Evaluated.LEAKED)


def _stored_with(version: Version, name: str) -> Fingerprints:
    file = version.provenance.fingerprint_files.get(name)
    return Fingerprints.read(file) if file else Fingerprints.nothing()


def _load(file: Path) -> Any:
    with file.open("rb") as stream:
        return np.load(stream)


def _save(file: Path, values: np.ndarray) -> None:
    with file.open("wb") as stream:
        np.save(stream, values)
