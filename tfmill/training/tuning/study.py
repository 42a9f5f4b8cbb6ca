"""The trials so far, and what Optuna makes of them.

Optuna's own study is rebuilt for each question, so that the state is one file, which a bucket can hold and a worker
in another process can be given.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tfmill.config import space
from tfmill.config.space import Plain, Range, Space
from tfmill.store.results import Trained, Trial
from tfmill.store.stored import Stored

_RUNGS = (0.25, 0.5, 0.75)  # shares of a trial's epochs, after which it is held against the finished ones
_KEPT = 75  # percent. A high rate lags until it decays, so the median would stop good trials.
_AT_RANDOM = 4  # trials, before the earlier ones guide the choice
History = Sequence[Mapping[str, float]]


class Study(Stored):
    FORMAT: ClassVar = 1
    FILE: ClassVar = f"{Trained.CHECKPOINTS}/trials.json"

    aims: dict[str, bool]  # whether higher is better, by metric; the first that validation gives is the one to go by
    metric: str = "loss"
    examples: int = 0
    trials: Sequence[Trial] = ()

    def suggest(self, searched: Space, seed: int) -> dict[str, Plain] | None:
        """Values that have not been tried, unless all have. The same trials always lead to the same next one."""
        dimensions = {key: _distribution(one) for key, one in searched.items()}
        sampler = optuna.samplers.TPESampler(seed=seed + len(self.trials), n_startup_trials=_AT_RANDOM)
        study, tried = self._rebuilt(self.metric, dimensions, sampler=sampler), [one.values for one in self.trials]
        proposed = (_rounded(study.ask(dimensions).params, searched) for _ in range(20))
        listed = [getattr(one, "choices", ()) for one in dimensions.values()]
        grid = (dict(zip(dimensions, values, strict=True)) for values in itertools.product(*listed))
        return next((values for values in itertools.chain(proposed, grid) if values not in tried), None)

    def is_hopeless(self, history: History, epochs: int) -> bool:
        """Whether a trial with these epochs behind it is to be stopped."""
        metric = self._metric_in({name.removeprefix("val_") for name in history[-1]})
        trial = self._rebuilt(metric, {}, pruner=optuna.pruners.PercentilePruner(_KEPT, n_startup_trials=2)).ask()
        for step, score in enumerate(_rungs(history, epochs, metric)):
            trial.report(score, step)
        return history[-1]["epoch"] < epochs and trial.should_prune()

    def after(self, values: dict[str, Plain], trained: Trained, seconds: float) -> "Study":
        history, scores = trained.history, trained.validated
        metric = self._metric_in(scores) if scores else self.metric
        is_cut = bool(scores and history) and self.is_hopeless(history, trained.epochs)
        trial = Trial(
            values=values,
            outcome="stopped early" if is_cut else "finished" if scores else "diverged",
            score=scores.get(metric),
            loss=scores.get("loss"),
            rungs=_rungs(history, trained.epochs, metric) if scores else [],
            epochs=len(history),
            seconds=round(seconds, 1),
        )
        return self.replace(metric=metric, examples=trained.examples["validation"], trials=[*self.trials, trial])

    def best(self) -> int | None:
        """The finished trial with the best score, or of several the one with the lowest loss."""
        sign = -1 if self.aims[self.metric] else 1
        finished = [(at, one) for at, one in enumerate(self.trials) if one.outcome == "finished"]
        return min(((sign * (one.score or 0), one.loss or 0, at) for at, one in finished), default=[None])[-1]

    def _metric_in(self, given: Any) -> str:
        return next(name for name in self.aims if name in given)

    def _rebuilt(self, metric: str, dimensions: dict[str, BaseDistribution], **parts: Any) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(direction="maximize" if self.aims[metric] else "minimize", **parts)
        worst, states = -math.inf if self.aims[metric] else math.inf, optuna.trial.TrialState
        for trial in self.trials:
            own = {key: one for key, one in dimensions.items() if key in trial.values}
            frozen = optuna.trial.create_trial(
                state=states.PRUNED if trial.outcome == "stopped early" else states.COMPLETE,
                value=worst if trial.score is None else trial.score,
                params={key: trial.values[key] for key in own},
                distributions=own,
                intermediate_values=dict(enumerate(trial.rungs)),
            )
            study.add_trial(frozen)
        return study


def _rungs(history: History, epochs: int, metric: str) -> list[float]:
    reached = (next((row for row in history if row["epoch"] >= share * epochs), None) for share in _RUNGS)
    return [row[f"val_{metric}"] for row in reached if row]


def _distribution(dimension: Range | list[Any]) -> BaseDistribution:
    if isinstance(dimension, list):
        return CategoricalDistribution([space.written(one) for one in dimension])
    if dimension.whole:
        return IntDistribution(int(dimension.min), int(dimension.max), dimension.log)
    return FloatDistribution(dimension.min, dimension.max, dimension.log)


def _rounded(values: dict[str, Any], searched: Space) -> dict[str, Plain]:
    """To three digits, so that a person can copy them into a recipe."""
    short = {key: float(f"{value:.3g}") for key, value in values.items() if isinstance(value, float)}
    return values | {key: value for key, value in short.items() if space.holds(searched[key], value)}
