"""A model that a channel names: a pushed version, or a Trainer's output that can stand in for one."""

from dataclasses import dataclass
from pathlib import Path

from tfmill.core.base import InputError
from tfmill.core.store import reuse
from tfmill.core.store.results import BASELINE, Evaluated, Trained
from tfmill.core.store.versions import Card, Version


@dataclass(frozen=True)
class Unpushed(Version):
    """Its card holds only what it takes to ask the model and to compare with it."""

    evaluation: Path | None

    @property
    def number(self) -> int:
        return 0

    @property
    def title(self) -> str:
        return BASELINE

    def extra(self, name: str) -> Path:
        home = self.folder.parent if name == Card.TRAINED_ON else self.evaluation or self.folder
        return home / name.rpartition("/")[2]


def version_at(folder: Path) -> Version:
    """Marks the model as used, so that it is not cleared while pipelines go on asking for it."""
    if (folder / Card.FILE).exists():
        return Version.open(folder)
    if not folder.exists():
        raise InputError(f"The model {folder} is gone. A work folder keeps only the Trainer's last used outputs.")
    if not (trained := reuse.find(folder, Trained)) or not trained.result.task:
        raise InputError(f"{folder} is neither a version that tfmill pushed nor the output of this tfmill's Trainer.")
    evaluations = reuse.finished(folder.parents[1] / Evaluated.STEP, Evaluated)
    evaluation = next((one.folder for one in evaluations if one.result.model_key == trained.key), None)
    for used in filter(None, (folder, evaluation)):
        reuse.touch(used)
    known = {name: getattr(trained.result, name) for name in ("task", "classes", "layout", "tuned", "learned")}
    return Unpushed(folder / Trained.MODEL, Card.model_construct(key=trained.key, **known), evaluation)
