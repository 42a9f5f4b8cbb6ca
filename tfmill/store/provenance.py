"""What only the work folder knows of a version: the examples that it saw, and where its data and code lay.

None of that may leave with the model. An example's mark is a legible sketch of it, and a path can name people.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tfmill.base import secret
from tfmill.config import secrecy
from tfmill.io import files
from tfmill.store.results import Evaluated, Trained, Weights, marks_beside
from tfmill.store.stored import Stored

LISTS = (Trained.TRAINED_ON, Evaluated.SCORED_ON, Evaluated.LEAKED, Evaluated.TRAINED_GROUPS)
_PUBLIC = ("hf://", "kaggle://")  # addresses that are the same for everyone


class Locations(Stored):
    """Those parts of a model card in full, of which the card itself keeps only each path's last name."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = "provenance.json"

    key: str  # the model's
    recipe: dict[str, object] = {}
    adopted: str = ""  # another ExampleGen's folder, which took the place of data.path
    backbone: Weights | None = None

    def without_secrets(self) -> "Locations":
        """For a card that was written before secrets were kept out of it."""
        recipe = {key: value for key, value in self.recipe.items() if not secrecy.is_secret(key, value)}
        if isinstance(path := recipe.get("data.path"), str):
            recipe["data.path"] = secret.public_url(path)
        return self.replace(recipe=recipe)


@dataclass(frozen=True)
class Provenance:
    locations: Locations
    lists: Mapping[str, Path]  # by the names in LISTS; empty for a version that has left its work folder

    @classmethod
    def of(cls, locations: Locations, trained_in: Path, scored_in: Path) -> "Provenance":
        lists = {name: (trained_in if name == Trained.TRAINED_ON else scored_in) / name for name in LISTS}
        return cls(locations, {name: file for name, file in lists.items() if file.exists()})

    @property
    def is_known(self) -> bool:
        return Trained.TRAINED_ON in self.lists

    @property
    def data_path(self) -> str:
        return (self.locations.adopted or str(self.locations.recipe.get("data.path", ""))) if self.is_known else ""

    def write(self, folder: Path) -> None:
        for hashes in self.lists.values():
            for file in (one for one in (hashes, marks_beside(hashes)) if one.exists()):
                files.copy_file(file, folder / file.name)
        self.locations.write(folder / Locations.FILE)


def is_a_list(name: str) -> bool:
    return name in {*LISTS, *(marks_beside(Path(one)).name for one in LISTS)}


def elided(value: object) -> object:
    """With each path or URL in it cut down to its last name, as in .../photos."""
    if isinstance(value, list | tuple):
        return [elided(entry) for entry in value]
    if isinstance(value, str) and (value.startswith("/") or (files.is_remote(value) and not value.startswith(_PUBLIC))):
        return f".../{secret.public_url(value).rstrip('/').rpartition('/')[2]}"
    return value
