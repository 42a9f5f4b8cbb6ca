"""Settles `auto` by measurement: tries each candidate briefly, and trains the most promising in full."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfmill.base import events, number_format
from tfmill.models import candidates
from tfmill.models.candidates import Candidate, Trial
from tfmill.models.estimator import AnyData, FittedModel, Runtime


class Winner(NamedTuple):
    """The best of the candidates.

    Attributes:
        position: Among them.
        fitted: Its model.
        reason: Why it was chosen, as the end of a sentence.
        trials: Each candidate's score in its trial, by its `train.model`.
    """

    position: int
    fitted: FittedModel
    reason: str
    trials: dict[str, float]


def run(estimator: Candidate, entrants: Sequence[AnyData], trial_runtime: Callable[[int], Runtime]) -> Winner:
    """Chooses by scores on training and validation examples, and never by the clock unless `train.minutes` is set.

    Args:
        estimator: The task's.
        entrants: Each candidate's data, whose settings name its model.
        trial_runtime: Makes a runtime that keeps nothing, for the candidate at a position.
    """
    names = [str(data.settings.model) for data in entrants]
    events.listener().say(f"Auto      Trying {' and '.join(names)}.")
    trials: dict[int, Trial] = {}
    for position in sorted(range(len(entrants)), key=lambda position: not entrants[position].resolved.weights):
        data = entrants[position]  # a backbone goes first, as its score says most about the final one
        trial = trials[position] = estimator.try_briefly(data, trial_runtime(position))
        if trial.score is not None:
            score = f"{number_format.fraction(trial.score, trial.examples)} on {trial.examples:,}"
            events.listener().say(f"Trial     {names[position]} scores {score} {data.spec.input.NOUN}.")
    models: dict[int, FittedModel] = {}

    def train(position: int) -> float | None:
        data = entrants[position]
        if models and data.runtime.seconds_left() <= 0:
            return None
        models[position] = estimator.fit(data)
        return models[position].score

    def outcome(position: int) -> str:
        if position in models:
            return f"{models[position].score:.3f} for {names[position]}"
        return f"an estimate of {trials[position].ceiling:.3f} at best for {names[position]}"

    best = candidates.train_the_best([trials[position] for position in sorted(trials)], train)
    untried = [position for position in trials if position not in models and trials[position].score is None]
    others = " and ".join(outcome(position) for position in sorted(trials) if position not in (best, *untried))
    reason = f"it scores {models[best].score:.3f} in validation" + (f", against {others}" if others else "")
    if untried:
        reason += f", so {' and '.join(names[position] for position in untried)} was not tried"
    events.listener().say(f"Auto      {names[best]}, as {reason}.")
    scores = {names[position]: trial.score for position, trial in trials.items() if trial.score is not None}
    return Winner(best, _with_label_issues(models[best], models.values()), reason, scores)


def _with_label_issues(winner: FittedModel, models: Iterable[FittedModel]) -> FittedModel:
    """A loser's backbone may have checked the labels, where the winner could not."""
    checked = [model.label_issues for model in (winner, *models) if not model.label_issues.note]
    return dataclasses.replace(winner, label_issues=checked[0]) if checked else winner
