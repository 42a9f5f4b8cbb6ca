"""The serving folder: numbered versions, each a SavedModel with a card that says where it came from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pydantic import JsonValue

from tfmill.core.base import InputError, events, files
from tfmill.core.base.stored import Stored
from tfmill.core.formats.signatures import Signatures
from tfmill.core.store import lock, results
from tfmill.core.store.seals import Seal
from tfmill.core.store.workdir import Workdir

GRAPH = "saved_model.pb"


class About(Stored):
    """What it takes to use a model. An exported file carries it too."""

    FORMAT: ClassVar = 1

    task: str
    classes: list[str] | None
    layout: dict[str, JsonValue]
    tuned: results.Tuned


class Card(About, results.Scores):
    FORMAT: ClassVar = 1
    FILE: ClassVar = f"{results.Exported.FOLDER}/model_card.json"
    TRAINED_ON: ClassVar = f"{results.Exported.FOLDER}/{results.Trained.TRAINED_ON}"
    SCORED_ON: ClassVar = f"{results.Exported.FOLDER}/{results.Evaluated.SCORED_ON}"
    LEAKED: ClassVar = f"{results.Exported.FOLDER}/{results.Evaluated.LEAKED}"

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
    view: results.View | None = None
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
    seal: Seal | None = None  # of the SavedModel without its extra files, which a user may replace

    @property
    def data_path(self) -> str:
        return self.data.adopted or str(self.recipe.get("data.path"))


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

    def extra(self, name: str) -> Path:
        """One of the files that `Card` names."""
        return self.folder / name

    def holds(self, model_key: str) -> bool:
        return self.card.key == model_key

    def settles(self, model_key: str) -> bool:
        """Whether that model needs no push: it is this one, or was rolled back from."""
        return self.holds(model_key) or model_key in self.card.rolled_back_from

    def damage(self) -> str | None:
        """A sentence that names a file, if the model is no longer the one that was pushed."""
        name = self.card.seal and self.card.seal.damaged(self.folder)
        return f"{self.folder / name} is missing or has changed since it was pushed." if name else None

    def trained_on(self) -> Any:
        """The content hashes of the examples that shaped the model."""
        return self._hashes(Card.TRAINED_ON)

    def scored_on(self) -> Any:
        return self._hashes(Card.SCORED_ON)

    def _hashes(self, name: str) -> Any:
        import numpy as np

        with self.extra(name).open("rb") as stream:
            return np.load(stream)

    def rivals(self) -> list["Version"]:
        """What a new model is compared with: this version, then the better one before it, if there was one."""
        champion = self.folder.parent / str(self.card.champion)
        return [self, Version.open(champion)] if (champion / GRAPH).exists() else [self]


def numbered(serving: Path) -> list[Path]:
    folders = [folder for folder in serving.glob("*") if folder.name.isascii() and folder.name.isdigit()]
    return sorted(folders, key=lambda folder: int(folder.name))


def every(serving: Path) -> list[Version]:
    return [Version.open(folder) for folder in numbered(serving) if (folder / GRAPH).exists()]


def latest(serving: Path) -> Version | None:
    """The version that TF Serving would serve."""
    complete = [folder for folder in numbered(serving) if (folder / GRAPH).exists()]
    return Version.open(complete[-1]) if complete else None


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
        if any((one / GRAPH).exists() for one in reversed(numbered(serving))):
            return serving
    if Workdir(folder).runs.exists():
        raise InputError(f"{model} holds no pushed model yet. `tfmill runs` says what became of each run.")
    raise InputError(f"{model} holds no pushed model. Name a work folder, its serving/ folder, or a version.")


def locate(model: files.Location) -> Version:
    """The version that a user means by a version's folder, a serving folder or a work folder."""
    folder = home(model)
    return (None if (folder / GRAPH).exists() else latest(folder)) or Version.open(folder)


def publish(workdir: Workdir, content: Mapping[str, Path], card: Card) -> Version:
    """Stages the next version, and then moves it into place. The caller holds the lock."""
    taken = numbered(files.listed(workdir.serving))  # incomplete ones too: TF Serving may have given up on them
    target = workdir.serving / str(int(taken[-1].name) + 1 if taken else 1)
    workdir.serving.mkdir(parents=True, exist_ok=True)
    clear_incomplete(workdir)
    is_remote = files.is_remote(target)
    is_beside = is_remote or workdir.serving.stat().st_dev == workdir.root.stat().st_dev
    staging = workdir.staging if is_beside else workdir.serving / workdir.staging.name
    try:
        files.remove(staging)
        _copy(content, staging)
        sealed = [name for name in content if not name.startswith(f"{results.Exported.FOLDER}/")]
        card.but(seal=Seal.of(staging, sealed)).write(staging / Card.FILE)
        (_copy_into_place if is_remote else _rename)(staging, target)
    finally:
        files.remove(staging)
    return Version.open(target)


def clear_incomplete(workdir: Workdir) -> None:
    """Removes what a killed push left in a bucket. TF Serving takes the highest number, whole or not."""
    if not files.is_remote(workdir.serving):
        return
    for folder in reversed(numbered(files.listed(workdir.serving))):
        if (folder / GRAPH).exists():
            break
        files.remove(folder)
        events.listener().say(f"Removed   {folder}, which a push that was cut short left incomplete.")
    files.remove(workdir.staging)


def _rename(staging: Path, target: Path) -> None:
    for file in files.below(staging).values():
        with file.open("rb") as handle:
            os.fsync(handle.fileno())
    staging.rename(target)


def _copy_into_place(staging: Path, target: Path) -> None:
    """A bucket has no rename, so the server copies all files at once, and then the graph that makes them a model."""
    content = files.below(staging)
    graph = content.pop(GRAPH)
    lock.confirm()
    try:
        _copy(content, target)
        files.copy_file(graph, target / GRAPH)
    except BaseException:
        files.remove(target / GRAPH)  # first, should this be cut short too
        files.remove(target)
        raise


def _copy(content: Mapping[str, Path], folder: Path) -> None:
    list(files.each(lambda name: files.copy_file(content[name], folder / name), content, folder))
