"""A model that a channel names: a Trainer's output, or a version that this or another work folder pushed."""

import functools
from dataclasses import dataclass
from pathlib import Path

from tfmill.base import InputError
from tfmill.store import reuse
from tfmill.store.provenance import Locations, Provenance
from tfmill.store.results import BASELINE, Evaluated, Trained
from tfmill.store.versions import Card, Version


@dataclass(frozen=True)
class Unnumbered(Version):
    """It has no place in this serving folder. Its card may hold only what it takes to ask it and compare with it."""

    origin: Provenance

    @property
    def number(self) -> int:
        return 0

    @property
    def title(self) -> str:
        return BASELINE

    @functools.cached_property
    def provenance(self) -> Provenance:
        return self.origin


def version_at(folder: Path) -> Version:
    """Marks a Trainer's output as used, so that it is not cleared while pipelines go on asking for it."""
    if (folder / Card.FILE).exists():
        version = Version.open(folder)
        return Unnumbered(folder, version.card, version.provenance)
    if not folder.exists():
        raise InputError(f"The model {folder} is gone. A work folder keeps only the Trainer's last used outputs.")
    if not (trained := reuse.find(folder, Trained)) or not trained.result.task:
        raise InputError(f"{folder} is neither a version that tfmill pushed nor the output of this tfmill's Trainer.")
    evaluations = reuse.finished(folder.parents[1] / Evaluated.STEP, Evaluated)
    evaluation = next((one.folder for one in evaluations if one.result.model_key == trained.key), folder)
    for used in (folder, evaluation):
        reuse.touch(used)
    known = {name: getattr(trained.result, name) for name in ("task", "classes", "layout", "tuned", "learned")}
    origin = Provenance.of(Locations(key=trained.key), folder, evaluation)
    return Unnumbered(folder / Trained.MODEL, Card.model_construct(key=trained.key, **known), origin)
