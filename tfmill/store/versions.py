"""The serving folder: numbered versions, each a SavedModel with a card that says where it came from."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import JsonValue

from tfmill.base import InputError
from tfmill.config.recipe import USER_CODE_PREFIXES
from tfmill.io import files
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store import results
from tfmill.store.manifest import Manifest
from tfmill.store.migrations import documents, work_folders
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.provenance import Locations, Provenance, shorten_paths
from tfmill.store.scores import RecordedScores
from tfmill.store.stored import Stored
from tfmill.store.workdir import Workdir

GRAPH = "saved_model.pb"
REMOVED_CARD = "removed_model_card.json"  # in provenance/<version>/, once `store.keep_versions` has removed it
_KEYS_WITH_PATHS = ("data.path", "infer.", *USER_CODE_PREFIXES)
_HOW_TO_NAME_A_MODEL = "Name a work folder, its serving/ folder, or a version."


class ModelInfo(Stored):
    """What it takes to use a model. An exported file carries it too."""

    FORMAT: ClassVar = 1

    task: str
    classes: list[str] | None
    layout: dict[str, JsonValue]  # the task's record spec; `tasks.restore` gives it its type
    tuned: PostprocessParams

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        return documents.upgrade_model_info(document)


class ModelCard(ModelInfo, RecordedScores):
    """The content of a version's model_card.json."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = f"{results.Exported.FOLDER}/model_card.json"

    class Data(Stored):
        """The data that the model was made from."""

        fingerprint: str
        examples: dict[str, int]
        key: str  # of the records
        adopted: str  # another ExampleGen's folder, if that took the place of data.path

    key: str  # of the Trainer's output
    pushed: str
    data: Data
    recipe: dict[str, object]
    model: str
    backbone: results.Weights | None
    view: results.BackboneView | None
    selection: results.Selection | None = None  # what measuring settled, which a retraining need not measure again
    hyperparameters: dict[str, object]  # from a search; they took the place of the recipe's
    started_from: int | None  # the version, in a warm start
    parameters: int
    learned: list[str]
    signatures: Signatures
    champion: int | None  # an earlier, better version that later models must match too
    libraries: dict[str, str]
    exports: dict[str, results.CheckedExport]
    run: str | None  # the folder below runs/ of the run that pushed the model

    # Set by a rollback.
    restores: int | None = None  # the version that it copied
    rolled_back_from: list[str] = []  # the keys of the models that were abandoned

    # Set by the push. It leaves out the files in assets.extra, which a user may replace.
    seal: Manifest | None = None

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        return documents.upgrade_model_card(document)

    def without_locations(self) -> "ModelCard":
        """Returns the card as it may leave the work folder: with only the last name of each path."""
        recipe = {
            key: shorten_paths(value) if key.startswith(_KEYS_WITH_PATHS) else value
            for key, value in self.recipe.items()
            if not key.startswith("beam.options.")
        }
        return self.replace(
            recipe=recipe,
            model=shorten_paths(self.model),
            data=self.data.replace(adopted=shorten_paths(self.data.adopted)),
            backbone=self.backbone.replace(name=shorten_paths(self.backbone.name)) if self.backbone else None,
            hyperparameters={key: shorten_paths(value) for key, value in self.hyperparameters.items()},
        )

    def locations(self) -> Locations:
        """Returns the parts that `without_locations` cuts down, for the work folder to keep."""
        return Locations(key=self.key, recipe=self.recipe, adopted=self.data.adopted, backbone=self.backbone)


@dataclass(frozen=True)
class Version:
    """A pushed model.

    Attributes:
        folder: The SavedModel's folder.
        card: Its model card.
        is_removed: Whether `store.keep_versions` has removed the folder, so that only the card and provenance are left.
    """

    folder: Path
    card: ModelCard
    is_removed: bool = field(default=False, kw_only=True)

    @classmethod
    def open(cls, folder: Path) -> "Version":
        """Reads the card in a version's own folder. `locate` takes whatever a user may name.

        Raises:
            InputError: If the card is missing, damaged or of a newer format.
        """
        if not (folder / ModelCard.FILE).exists():
            raise InputError(f"{folder} was not pushed by tfmill: it has no {ModelCard.FILE}.")
        return cls(folder, ModelCard.read(folder / ModelCard.FILE))

    @property
    def number(self) -> int:
        """Its number in the serving folder."""
        return int(self.folder.name)

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"version {self.number}"

    @functools.cached_property
    def provenance(self) -> Provenance:
        """What its work folder knows of it. Where that knows nothing, only what the version itself holds."""
        entry = Workdir(self.folder.parent.parent).provenance / self.folder.name
        if (entry / Locations.FILE).exists():
            locations = Locations.read(entry / Locations.FILE)
            if locations.key == self.card.key:
                return Provenance.of(locations, entry, entry)
        locations = self.card.locations().replace(recipe=work_folders.recipe_without_secrets(self.card.recipe))
        fingerprint_folder = work_folders.fingerprint_folder(self.folder)
        return Provenance.of(locations, fingerprint_folder, fingerprint_folder)

    def holds(self, model_key: str) -> bool:
        """Returns whether this version is that model."""
        return self.card.key == model_key

    def holds_or_abandoned(self, model_key: str) -> bool:
        """Returns whether that model needs no push: it is this one, or was rolled back from."""
        return self.holds(model_key) or model_key in self.card.rolled_back_from

    def damage(self) -> str | None:
        """Returns a sentence that names a file, if the model is no longer the one that was pushed."""
        name = self.card.seal.damaged(self.folder) if self.card.seal else None
        return f"{self.folder / name} is missing or has changed since it was pushed." if name else None

    def baselines(self) -> list["Version"]:
        """Returns what a new model is compared with: this version, then the better one before it, if there was one."""
        champion = self.folder.parent / str(self.card.champion)
        return [self, Version.open(champion)] if (champion / GRAPH).exists() else [self]


def numbered(parent: Path) -> list[Path]:
    """Returns the folders in `parent` that are named by a number, lowest first."""
    folders = [folder for folder in parent.glob("*") if folder.name.isascii() and folder.name.isdigit()]
    return sorted(folders, key=lambda folder: int(folder.name))


def arrival_mark(folder: Path) -> Path:
    """Returns the object that lies beside a version in a bucket until all of the version is there."""
    return folder.with_name(f".arriving-{folder.name}")


def is_complete(folder: Path) -> bool:
    """Returns whether a version's push has ended."""
    return (folder / GRAPH).exists() and not (files.is_remote(folder) and arrival_mark(folder).exists())


def all_versions(serving: Path) -> list[Version]:
    """Returns a serving folder's complete versions, and those that `store.keep_versions` removed, oldest first."""
    found = [Version.open(folder) for folder in numbered(serving) if is_complete(folder)]
    entries = numbered(Workdir(serving.parent).provenance)
    present_names = {version.folder.name for version in found}
    found += filter(None, (removed(serving / entry.name) for entry in entries if entry.name not in present_names))
    return sorted(found, key=lambda version: version.number)


def removed(folder: Path) -> Version | None:
    """Returns what is left of the version that lay in `folder`, if `store.keep_versions` has removed it."""
    workdir = Workdir(folder.parent.parent)
    card_file = workdir.provenance / folder.name / REMOVED_CARD
    if folder.parent.name != workdir.serving.name or not card_file.exists() or (folder / GRAPH).exists():
        return None
    return Version(folder, ModelCard.read(card_file), is_removed=True)


def removed_numbers(workdir: Workdir) -> set[int]:
    """Returns the numbers of the versions that `store.keep_versions` has removed."""
    names = (card_file.parent.name for card_file in workdir.provenance.glob(f"*/{REMOVED_CARD}"))
    return {int(name) for name in names if not (workdir.serving / name / GRAPH).exists()}


def previous(present: Sequence[Version]) -> Version | None:
    """Returns the version that a rollback goes to by default. It is never one that was itself rolled back from.

    Args:
        present: The versions that are not removed, oldest first. The last one is being served.
    """
    served = present[-1]
    return next((version for version in reversed(present) if not served.holds_or_abandoned(version.card.key)), None)


def latest(serving: Path) -> Version | None:
    """Returns the version that is being served, if there is one."""
    return next((Version.open(folder) for folder in reversed(numbered(serving)) if is_complete(folder)), None)


def resolve_folder(model: files.Location) -> Path:
    """Returns a version's own folder, or else the serving folder that a user means by that or by a work folder.

    Raises:
        InputError: If there is no pushed model at that location.
    """
    folder = files.path(model)
    if not folder.exists():
        if version := removed(folder):
            problem = f"Version {version.number} was removed by store.keep_versions."
            raise InputError(f"{problem} `tfmill lineage {model}` still shows what made it.")
        raise InputError(f"No such model: {model}")
    if folder.is_file():
        raise InputError(f"{model} is a file. {_HOW_TO_NAME_A_MODEL}")
    if (folder / GRAPH).exists():
        return folder
    for serving in (folder / "serving", folder):
        if any(map(is_complete, reversed(numbered(serving)))):
            return serving
    if Workdir(folder).runs.exists():
        raise InputError(f"{model} holds no pushed model yet. `tfmill runs` says what became of each run.")
    raise InputError(f"{model} holds no pushed model. {_HOW_TO_NAME_A_MODEL}")


def locate_even_if_removed(model: files.Location) -> Version:
    """Works like `locate`, for what needs only a version's card and provenance."""
    return removed(files.path(model)) or locate(model)


def locate(model: files.Location) -> Version:
    """Returns the version that a user means by a version's folder, a serving folder or a work folder.

    Raises:
        InputError: If there is no pushed model at that location.
    """
    folder = resolve_folder(model)
    if (folder / GRAPH).exists():
        return Version.open(folder)
    return latest(folder) or Version.open(folder)
