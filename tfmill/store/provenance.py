"""What only the work folder knows of a version: the examples that it saw, and where its data and code lay.

None of that may leave with the model. A perceptual hash is a legible sketch of its example, and a path can name people.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tfmill.base import secret
from tfmill.io import files
from tfmill.store.results import Evaluated, Trained, Weights, perceptual_hash_file
from tfmill.store.stored import Stored

_OF_EVALUATOR = (Evaluated.SCORED_ON, Evaluated.LEAKED, Evaluated.TRAINED_GROUPS)
_FINGERPRINT_FILES = (Trained.TRAINED_ON, *_OF_EVALUATOR)
_PUBLIC_SCHEMES = ("hf://", "kaggle://")  # addresses that are the same for everyone


class Locations(Stored):
    """Those parts of a model card in full, of which the card itself keeps only each path's last name.

    Of a Trainer's output that was not pushed, only the key is known.
    """

    FORMAT: ClassVar = 1
    FILE: ClassVar = "provenance.json"

    key: str  # the model's
    recipe: dict[str, object] = {}
    adopted: str = ""  # another ExampleGen's folder, which took the place of data.path
    backbone: Weights | None = None


@dataclass(frozen=True)
class Provenance:
    """A version's locations, and the files with the fingerprints of the examples that it was trained and scored on."""

    locations: Locations
    fingerprint_files: Mapping[str, Path]  # by file name; empty for a version that has left its work folder

    @classmethod
    def of(cls, locations: Locations, trained_in: Path, scored_in: Path) -> "Provenance":
        """Finds the fingerprint files.

        Args:
            locations: The version's locations.
            trained_in: The folder with the files that the Trainer wrote.
            scored_in: The folder with the files that the Evaluator wrote.
        """
        candidates = [trained_in / Trained.TRAINED_ON, *(scored_in / name for name in _OF_EVALUATOR)]
        return cls(locations, {file.name: file for file in candidates if file.exists()})

    @property
    def is_known(self) -> bool:
        """Whether it is known what the version was trained on."""
        return Trained.TRAINED_ON in self.fingerprint_files

    @property
    def data_path(self) -> str:
        """Where the data lay. It is empty if that is not known."""
        if not self.is_known:
            return ""
        return self.locations.adopted or str(self.locations.recipe.get("data.path", ""))

    def write(self, folder: Path) -> None:
        """Copies the fingerprint files into `folder`, and then writes the locations there."""
        for digest_file in self.fingerprint_files.values():
            for file in (digest_file, perceptual_hash_file(digest_file)):
                if file.exists():
                    files.copy_file(file, folder / file.name)
        self.locations.write(folder / Locations.FILE)


def is_fingerprint_file(name: str) -> bool:
    """Returns whether a file of that name holds fingerprints of examples, and so must stay out of a version."""
    return any(name in (known, perceptual_hash_file(Path(known)).name) for known in _FINGERPRINT_FILES)


def shorten_paths(value: object) -> object:
    """Returns a setting's value with each private path or URL in it cut down to its last name, as in .../photos."""
    if isinstance(value, list | tuple):
        return [shorten_paths(entry) for entry in value]
    if not isinstance(value, str) or not _is_private_location(value):
        return value
    last_name = secret.public_url(value).rstrip("/").rpartition("/")[2]
    return f".../{last_name}"


def _is_private_location(text: str) -> bool:
    return text.startswith("/") or (files.is_remote(text) and not text.startswith(_PUBLIC_SCHEMES))
