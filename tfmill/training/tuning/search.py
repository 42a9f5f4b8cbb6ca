"""Runs one trial after another, and carries on where a killed search left off."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfmill.base import TfmillError, events, figures
from tfmill.config import space
from tfmill.config.recipe import Recipe
from tfmill.config.space import Plain, Space
from tfmill.io import files
from tfmill.store.results import Searched, Trained, Trial
from tfmill.training.tuning import hyperparameters
from tfmill.training.tuning.study import Study

Train = Callable[[Recipe, Study, Path], Trained]  # one trial, with its checkpoints in that folder


def search(recipe: Recipe, usual: Space, aims: dict[str, bool], train: Train, folder: Path) -> Searched:
    """`usual` is the model's own space, for a recipe that has none."""
    searched, listener = space.of(recipe.tune) or usual, events.listener()
    study = Study.read(folder / Study.FILE) if (folder / Study.FILE).exists() else Study(aims=aims)
    listener.say(f"Search    up to {recipe.tune.count} trials of {', '.join(searched)}")
    if study.trials:
        listener.add(f"Resuming after trial {len(study.trials)}.")
    while (number := len(study.trials)) < recipe.tune.count:
        values = None if number else _first(recipe, searched)
        if values is None and (values := study.suggest(searched, recipe.train.seed)) is None:
            listener.add("Every combination has been tried.")
            break
        started, home = time.monotonic(), folder / Trained.CHECKPOINTS / f"trial-{number}"
        with events.listening(_Quiet(listener, f"Trial {number + 1}")):
            trained = train(recipe.trying(space.read(values, recipe.tune)), study, home)
        (study := study.after(values, trained, time.monotonic() - started)).write(folder / Study.FILE)
        files.remove(home)
        listener.say(f"Trial {number + 1:<4}{space.shown(study.trials[-1].values)}: {_told(study.trials[-1], study)}")
    if (best := study.best()) is None:
        raise TfmillError(f"The loss became NaN in all {len(study.trials)} trials. Search lower learning rates.")
    hyperparameters.write(study.trials[best].values, folder / Searched.FILE)
    files.remove(folder / Trained.CHECKPOINTS)
    return Searched.part_of(study, trials=list(study.trials), best=best)


def _first(recipe: Recipe, searched: Space) -> dict[str, Plain] | None:
    """The recipe as it stands, so that a search cannot do worse; unless the user's own space excludes it."""
    if not recipe.tune.space:
        return {}
    own = {key: getattr(recipe.train, key) for key in searched}
    is_within = all(space.holds(searched[key], value) for key, value in own.items())
    return {key: space.written(value) for key, value in own.items()} if is_within else None


def _told(trial: Trial, study: Study) -> str:
    if trial.score is None:
        return "the loss became NaN"
    ending = f", stopped after epoch {trial.epochs}" * (trial.outcome == "stopped early")
    return f"{study.metric} {figures.share(trial.score, study.examples)}{ending} ({trial.seconds:.0f} s)"


class _Quiet(events.Listener):
    """A trial gets a progress bar and its warnings, and no table of epochs."""

    def __init__(self, outer: events.Listener, title: str) -> None:
        self._outer, self._title = outer, title

    def warn(self, message: str) -> None:
        self._outer.warn(message)

    def progress(self, label: str, total: int | None, done: int = 0) -> Any:
        return self._outer.progress(f"{self._title}: {label.lower()}", total, done)
