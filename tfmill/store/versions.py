"""The serving folder: numbered versions, each a SavedModel with a card that says where it came from."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from tfmill.base import InputError
from tfmill.config.recipe import WITH_CODE
from tfmill.io import files
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store import provenance, results
from tfmill.store.manifest import Manifest
from tfmill.store.provenance import Locations, Provenance
from tfmill.store.stored import Stored
from tfmill.store.workdir import Workdir

GRAPH = "saved_model.pb"


class About(Stored):
    """What it takes to use a model. An exported file carries it too."""

    FORMAT: ClassVar = 1

    task: str
    classes: list[str] | None
    layout: dict[str, JsonValue]
    tuned: results.Tuned


class Card(About, results.EvaluationScores):
    FORMAT: ClassVar = 1
    FILE: ClassVar = f"{results.Exported.FOLDER}/model_card.json"

    class Data(Stored):
        fingerprint: str
        examples: dict[str, int]
        key: str = ""
        adopted: str = ""  # another ExampleGen's folder, which took the place of data.path

    key: str
    pushed: str
    data: Data
    recipe: dict[str, object]
    model: str
    backbone: results.Weights | None = None
    view: results.BackboneView | None = None
    hyperparameters: dict[str, object] = {}  # from a search; they took the place of the recipe's
    started_from: int | None = None
    parameters: int
    learned: list[str]
    signatures: Signatures
    champion: int | None
    libraries: dict[str, str]
    exports: dict[str, results.CheckedExport]
    run: str | None = None  # the folder below runs/ of the run that pushed the model
    restores: int | None = None  # the version that a rollback copied
    rolled_back_from: list[str] = []  # the keys of the models that were abandoned
    seal: Manifest | None = None  # of the SavedModel without its extra files, which a user may replace

    def without_locations(self) -> "Card":
        """As it may leave the work folder."""
        with_paths = ("data.path", "infer.", *WITH_CODE)
        recipe = {
            key: provenance.elided(value) if key.startswith(with_paths) else value
            for key, value in self.recipe.items()
            if not key.startswith("beam.options.")
        }
        return self.replace(
            recipe=recipe,
            model=provenance.elided(self.model),
            data=self.data.replace(adopted=provenance.elided(self.data.adopted)),
            backbone=self.backbone and self.backbone.replace(name=provenance.elided(self.backbone.name)),
            hyperparameters={key: provenance.elided(value) for key, value in self.hyperparameters.items()},
        )

    def locations(self) -> Locations:
        return Locations(key=self.key, recipe=self.recipe, adopted=self.data.adopted, backbone=self.backbone)


@dataclass(frozen=True)
class Version:
    folder: Path
    card: Card

    @classmethod
    def open(cls, folder: Path) -> "Version":
        if not (folder / Card.FILE).exists():
            raise InputError(f"{folder} was not pushed by tfmill: it has no {Card.FILE}.")
        return cls(folder, Card.read(folder / Card.FILE))

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def title(self) -> str:
        return f"version {self.number}"

    @functools.cached_property
    def provenance(self) -> Provenance:
        """From the work folder. An older version has it all in its own folder."""
        home = Workdir(self.folder.parent.parent).provenance / self.folder.name
        if (home / Locations.FILE).exists() and (kept := Locations.read(home / Locations.FILE)).key == self.card.key:
            return Provenance.of(kept, home, home)
        extra = self.folder / results.Exported.FOLDER
        return Provenance.of(self.card.locations().without_secrets(), extra, extra)

    def holds(self, model_key: str) -> bool:
        return self.card.key == model_key

    def settles(self, model_key: str) -> bool:
        """Whether that model needs no push: it is this one, or was rolled back from."""
        return self.holds(model_key) or model_key in self.card.rolled_back_from

    def damage(self) -> str | None:
        """A sentence that names a file, if the model is no longer the one that was pushed."""
        name = self.card.seal and self.card.seal.damaged(self.folder)
        return f"{self.folder / name} is missing or has changed since it was pushed." if name else None

    def rivals(self) -> list["Version"]:
        """What a new model is compared with: this version, then the better one before it, if there was one."""
        champion = self.folder.parent / str(self.card.champion)
        return [self, Version.open(champion)] if (champion / GRAPH).exists() else [self]


def numbered(serving: Path) -> list[Path]:
    folders = [folder for folder in serving.glob("*") if folder.name.isascii() and folder.name.isdigit()]
    return sorted(folders, key=lambda folder: int(folder.name))


def arrival_mark(folder: Path) -> Path:
    """It lies beside a version in a bucket until all of that is there."""
    return folder.with_name(f".arriving-{folder.name}")


def is_whole(folder: Path) -> bool:
    return (folder / GRAPH).exists() and not (files.is_remote(folder) and arrival_mark(folder).exists())


def every(serving: Path) -> list[Version]:
    return [Version.open(folder) for folder in numbered(serving) if is_whole(folder)]


def latest(serving: Path) -> Version | None:
    """The serving version."""
    return next((Version.open(folder) for folder in reversed(numbered(serving)) if is_whole(folder)), None)


def home(model: files.Location) -> Path:
    """A version's own folder, or else the serving folder that a user means by that or by a work folder."""
    folder = files.path(model)
    if not folder.exists():
        raise InputError(f"No such model: {model}")
    if folder.is_file():
        raise InputError(f"{model} is a file. Name a work folder, its serving/ folder, or a version.")
    if (folder / GRAPH).exists():
        return folder
    for serving in (folder / "serving", folder):
        if any(map(is_whole, reversed(numbered(serving)))):
            return serving
    if Workdir(folder).runs.exists():
        raise InputError(f"{model} holds no pushed model yet. `tfmill runs` says what became of each run.")
    raise InputError(f"{model} holds no pushed model. Name a work folder, its serving/ folder, or a version.")


def locate(model: files.Location) -> Version:
    """The version that a user means by a version's folder, a serving folder or a work folder."""
    folder = home(model)
    return (None if (folder / GRAPH).exists() else latest(folder)) or Version.open(folder)
