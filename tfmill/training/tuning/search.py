"""Runs the trials of a hyperparameter search one after another, and resumes a search that was killed."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfmill.base import TfmillError, events, number_format
from tfmill.config.recipe import Recipe
from tfmill.config.search_space import Scalar, Space, contains, decode, describe, encode, parse
from tfmill.io import files
from tfmill.store.results import Searched, Trained, Trial
from tfmill.training.tuning import hyperparameters
from tfmill.training.tuning.study import Study

TrainTrial = Callable[[Recipe, Study, Path], Trained]


def search(recipe: Recipe, usual: Space, aims: dict[str, bool], train: TrainTrial, folder: Path) -> Searched:
    """Runs up to `tune.count` trials, and writes the best one's hyperparameters.

    Args:
        recipe: The settings that each trial starts from.
        usual: The model's default search space, for a recipe that has none.
        aims: Whether higher is better, by metric. The first that validation reports is the objective.
        train: Trains one trial, given its recipe, the study so far and a folder for its checkpoints.
        folder: Holds the study between trials, and the result.

    Raises:
        TfmillError: Every trial diverged.
    """
    search_space = parse(recipe.tune) or usual
    study_file = folder / Study.FILE
    study = Study.read(study_file) if study_file.exists() else Study(aims=aims)
    listener = events.listener()
    listener.say(f"Search    up to {recipe.tune.count} trials of {', '.join(search_space)}")
    if study.trials:
        listener.add(f"Resuming after trial {len(study.trials)}.")

    for index in range(len(study.trials), recipe.tune.count):
        values = _next_values(recipe, search_space, study)
        if values is None:
            listener.add("Every combination has been tried.")
            break
        started = time.monotonic()
        checkpoints = folder / Trained.CHECKPOINTS / f"trial-{index}"
        with events.listening(_TrialListener(listener, f"Trial {index + 1}")):
            trial_recipe = recipe.with_train(decode(values, recipe.tune))
            trained = train(trial_recipe, study, checkpoints)
        study = study.with_trial(values, trained, time.monotonic() - started)
        study.write(study_file)
        files.remove(checkpoints)
        trial = study.trials[-1]
        listener.say(f"Trial {index + 1:<4}{describe(trial.values)}: {_describe_outcome(trial, study)}")

    best = study.best_index()
    if best is None:
        raise TfmillError(f"The loss became NaN in all {len(study.trials)} trials. Search lower learning rates.")
    hyperparameters.write(study.trials[best].values, folder / Searched.FILE)
    files.remove(folder / Trained.CHECKPOINTS)
    return Searched.part_of(study, trials=list(study.trials), best=best)


def _next_values(recipe: Recipe, search_space: Space, study: Study) -> dict[str, Scalar] | None:
    """First the recipe as it stands, so that a search cannot do worse; unless the user's own space excludes it."""
    if not study.trials:
        if not recipe.tune.space:
            return {}
        current = {key: getattr(recipe.train, key) for key in search_space}
        if all(contains(search_space[key], value) for key, value in current.items()):
            return {key: encode(value) for key, value in current.items()}
    return study.suggest(search_space, recipe.train.seed)


def _describe_outcome(trial: Trial, study: Study) -> str:
    if trial.score is None:
        return "the loss became NaN"
    ending = f", stopped after epoch {trial.epochs}" if trial.outcome == "stopped early" else ""
    return f"{study.metric} {number_format.fraction(trial.score, study.examples)}{ending} ({trial.seconds:.0f} s)"


class _TrialListener(events.Listener):
    """A trial gets a progress bar and its warnings, and no table of epochs."""

    def __init__(self, outer: events.Listener, title: str) -> None:
        self._outer = outer
        self._title = title

    def warn(self, message: str) -> None:
        self._outer.warn(message)

    def progress(self, label: str, total: int | None, done: int = 0) -> Any:
        return self._outer.progress(f"{self._title}: {label.lower()}", total, done)
