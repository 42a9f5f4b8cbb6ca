"""A model that a TFX channel names: a Trainer's output, or a version that this or another work folder pushed."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfmill.base import InputError
from tfmill.store import reuse
from tfmill.store.provenance import Locations, Provenance
from tfmill.store.results import Evaluated, Trained
from tfmill.store.reuse import Output
from tfmill.store.scores import BASELINE
from tfmill.store.versions import ModelCard, Version


@dataclass(frozen=True)
class UnnumberedVersion(Version):
    """A model that has no place in this serving folder. Its card may hold only what it takes to predict and compare."""

    given_provenance: Provenance

    @property
    def number(self) -> int:
        return 0

    @property
    def title(self) -> str:
        return BASELINE

    @functools.cached_property
    def provenance(self) -> Provenance:
        return self.given_provenance


def version_at(folder: Path) -> Version:
    """Opens the model in `folder`.

    A Trainer's output is marked as used, so that it is not cleared while pipelines go on naming it.

    Raises:
        InputError: If the folder is gone, or holds neither a version nor a Trainer's output.
    """
    if (folder / ModelCard.FILE).exists():
        version = Version.open(folder)
        return UnnumberedVersion(folder, version.card, version.provenance)
    if not folder.exists():
        raise InputError(f"The model {folder} is gone. A work folder keeps only the Trainer's last used outputs.")
    trained = reuse.find(folder, Trained)
    if not trained or not trained.result.task:
        raise InputError(f"{folder} is neither a version that tfmill pushed nor the output of this tfmill's Trainer.")
    evaluation_folder = _evaluation_of(trained) or folder
    reuse.touch(folder)
    reuse.touch(evaluation_folder)
    provenance = Provenance.of(Locations(key=trained.key), folder, evaluation_folder)
    return UnnumberedVersion(folder / Trained.MODEL, _partial_card(trained), provenance)


def _evaluation_of(trained: Output[Trained]) -> Path | None:
    steps = trained.folder.parents[1]
    evaluations = reuse.finished(steps / Evaluated.STEP, Evaluated)
    return next((output.folder for output in evaluations if output.result.model_key == trained.key), None)


def _partial_card(trained: Output[Trained]) -> ModelCard:
    """Holds what the Trainer knows, and neither scores nor a recipe.

    It is not validated, since it lacks what a push would add.
    """
    fields = {name: value for name, value in trained.result if name in ModelCard.model_fields}
    unknown: dict[str, Any] = {"recipe": {}, "run": None, "metrics": {}, "intervals": {}, "scored_examples": 0}
    return ModelCard.model_construct(**fields, **unknown, key=trained.key)
