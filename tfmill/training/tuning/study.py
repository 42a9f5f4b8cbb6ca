"""The trials of a search so far. Optuna's TPE sampler suggests the next, and its percentile pruner stops bad ones.

Optuna's own study is rebuilt for each call, so that the state is one file, which a bucket can hold and a worker in
another process can be given.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tfmill.config.search_space import Range, Scalar, Space, contains, encode
from tfmill.store.results import Trained, Trial
from tfmill.store.stored import Stored

_RUNGS = (0.25, 0.5, 0.75)  # fractions of a trial's epochs, after which it is compared with the finished trials
_KEPT_PERCENTILE = 75  # a high learning rate lags until it decays, so the median would stop good trials
_RANDOM_TRIALS = 4  # before the earlier trials guide the sampler
_SAMPLER_ATTEMPTS = 20  # to find values that have not been tried
History = Sequence[Mapping[str, float]]  # the metrics of each epoch


class Study(Stored):
    """A search's objective and its completed trials."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = f"{Trained.CHECKPOINTS}/trials.json"

    aims: dict[str, bool]  # whether higher is better, by metric; the first that validation reports is the objective
    metric: str = "loss"  # the objective
    examples: int = 0  # in the validation set
    trials: Sequence[Trial] = ()

    def suggest(self, search_space: Space, seed: int) -> dict[str, Scalar] | None:
        """Returns values that have not been tried, or None. The same trials always lead to the same next one."""
        tried = [trial.values for trial in self.trials]
        return next((values for values in self._candidates(search_space, seed) if values not in tried), None)

    def should_prune(self, history: History, epochs: int) -> bool:
        """Returns whether a trial is to be stopped early.

        Args:
            history: The metrics of each epoch that it has trained so far.
            epochs: How many it would train in all.
        """
        metric = self._objective_among({name.removeprefix("val_") for name in history[-1]})
        pruner = optuna.pruners.PercentilePruner(_KEPT_PERCENTILE, n_startup_trials=2)
        trial = self._optuna_study(metric, {}, pruner=pruner).ask()
        for rung, score in enumerate(_scores_at_rungs(history, epochs, metric)):
            trial.report(score, rung)
        return history[-1]["epoch"] < epochs and trial.should_prune()

    def with_trial(self, values: dict[str, Scalar], trained: Trained, seconds: float) -> "Study":
        """Returns the study with one more trial, which tried these values and took so long."""
        scores = trained.validated  # empty if it diverged
        metric = self._objective_among(scores) if scores else self.metric
        trial = Trial(
            values=values,
            outcome=self._outcome(trained),
            score=scores.get(metric),
            loss=scores.get("loss"),
            rungs=_scores_at_rungs(trained.history, trained.epochs, metric) if scores else [],
            epochs=len(trained.history),
            seconds=round(seconds, 1),
        )
        return self.replace(metric=metric, examples=trained.examples["validation"], trials=[*self.trials, trial])

    def best_index(self) -> int | None:
        """Returns which finished trial has the best score, if any finished. The lower loss breaks a tie."""
        sign = -1 if self.aims[self.metric] else 1

        def rank(index: int) -> tuple[float, float]:
            trial = self.trials[index]
            return sign * (trial.score or 0), trial.loss or 0

        finished = [index for index, trial in enumerate(self.trials) if trial.outcome == "finished"]
        return min(finished, key=rank, default=None)

    def _candidates(self, search_space: Space, seed: int) -> Iterator[dict[str, Scalar]]:
        """The sampler's suggestions, and then the whole grid if every dimension is a list."""
        distributions = {key: _distribution(dimension) for key, dimension in search_space.items()}
        sampler = optuna.samplers.TPESampler(seed=seed + len(self.trials), n_startup_trials=_RANDOM_TRIALS)
        study = self._optuna_study(self.metric, distributions, sampler=sampler)
        for _ in range(_SAMPLER_ATTEMPTS):
            yield _rounded(study.ask(distributions).params, search_space)
        choices = [getattr(distribution, "choices", ()) for distribution in distributions.values()]
        for values in itertools.product(*choices):
            yield dict(zip(distributions, values, strict=True))

    def _outcome(self, trained: Trained) -> Literal["diverged", "stopped early", "finished"]:
        if not trained.validated:
            return "diverged"
        if trained.history and self.should_prune(trained.history, trained.epochs):
            return "stopped early"
        return "finished"

    def _objective_among(self, reported: Collection[str]) -> str:
        return next(name for name in self.aims if name in reported)

    def _optuna_study(self, metric: str, distributions: dict[str, BaseDistribution], **options: Any) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        higher_is_better = self.aims[metric]
        study = optuna.create_study(direction="maximize" if higher_is_better else "minimize", **options)
        worst_score = -math.inf if higher_is_better else math.inf
        states = optuna.trial.TrialState
        for trial in self.trials:
            varied = [key for key in distributions if key in trial.values]
            frozen = optuna.trial.create_trial(
                state=states.PRUNED if trial.outcome == "stopped early" else states.COMPLETE,
                value=worst_score if trial.score is None else trial.score,
                params={key: trial.values[key] for key in varied},
                distributions={key: distributions[key] for key in varied},
                intermediate_values=dict(enumerate(trial.rungs)),
            )
            study.add_trial(frozen)
        return study


def _scores_at_rungs(history: History, epochs: int, metric: str) -> list[float]:
    scores = []
    for fraction in _RUNGS:
        reached = [row for row in history if row["epoch"] >= fraction * epochs]
        if reached:
            scores.append(reached[0][f"val_{metric}"])
    return scores


def _distribution(dimension: Range | list[Any]) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution([encode(choice) for choice in dimension])
    if dimension.is_integer:
        return IntDistribution(int(dimension.min), int(dimension.max), dimension.log)
    return FloatDistribution(dimension.min, dimension.max, dimension.log)


def _rounded(values: dict[str, Any], search_space: Space) -> dict[str, Scalar]:
    """To three significant digits, so that a person can copy them into a recipe."""
    rounded = {key: float(f"{value:.3g}") for key, value in values.items() if isinstance(value, float)}
    return values | {key: value for key, value in rounded.items() if contains(search_space[key], value)}
