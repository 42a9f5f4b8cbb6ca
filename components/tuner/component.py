"""Tuner: searches `train` settings on validation examples. Its state lies under its key, so a new attempt finds it."""

import dataclasses
import functools
from pathlib import Path

from tfmill.base import InputError, events
from tfmill.components import step
from tfmill.config import search_space
from tfmill.config.recipe import Recipe
from tfmill.config.settings import DEFAULT_TRIALS
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Converted, ResolvedModel, Searched, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.tasks import model as task_model
from tfmill.training.starting import Starter


class Executor(step.Executor[Searched]):
    def produce(self, examples: Output[Converted], transform_graph: Output[Transformed]) -> Output[Searched]:
        # These import Optuna, which a run without a search does not need.
        from tfmill.training.tuning import search, study

        tune = dataclasses.replace(self.recipe.tune, trials=self.recipe.tune.count or DEFAULT_TRIALS)
        recipe = dataclasses.replace(self.recipe, tune=tune)
        starter = Starter(self.run.workdir, examples, transform_graph, self.is_managed)
        if not starter.task.model.CAN_BE_SEARCHED:
            raise InputError(f"A model for {starter.task.spec.task} has nothing to search for. Take out the tune keys.")
        resolved = starter.resolve(recipe)
        objectives = _objectives(recipe, starter)

        def run_trial(trial_recipe: Recipe, study_so_far: study.Study, folder: Path) -> Trained:
            trial_model = starter.fetch(starter.resolve(trial_recipe))
            return starter.train(trial_recipe, trial_model, folder, study_so_far.to_dict())

        # Only a search that is yet to be made needs the weights, and so the hub.
        key = self._search_key(recipe, starter, resolved, objectives)
        if not reuse.find(self.run.workdir.steps / Searched.STEP / key, Searched):
            resolved = starter.fetch(resolved)
            key = self._search_key(recipe, starter, resolved, objectives)
        default_space = task_model.search_space(starter.task.model, _with_model(recipe, resolved).train)
        build = functools.partial(search.search, recipe, default_space, objectives, run_trial)
        output = self.obtain(key, build, resumable=True)
        best = output.result.trials[output.result.best]
        events.listener().say(f"Best      trial {output.result.best + 1}: {search_space.describe(best.values)}")
        return output

    def _search_key(
        self, recipe: Recipe, starter: Starter, resolved: ResolvedModel, objectives: dict[str, bool]
    ) -> str:
        content = starter.examples.result.content
        # Without a test split, the gate scores `eval`, and trials set their own examples aside.
        validation_content = "test" in content and content["eval"]
        data = (content["train"], validation_content, recipe.health.near_copies)
        settings = (_with_model(recipe, resolved).train.fingerprint(), recipe.fingerprint_sections("tune"), objectives)
        return self.key(data, starter.graph.key, settings, runs=starter.code())


def _objectives(recipe: Recipe, starter: Starter) -> dict[str, bool]:
    """The metrics that may rank the trials, the preferred one first, and for each whether higher is better."""
    metrics = starter.task.metrics
    default_metric = metrics.default_metric(Records.open(starter.examples.folder).split("train"))
    names = filter(None, [recipe.gate.metric, default_metric])
    return {name: metrics.definitions()[name].higher_is_better for name in names} | {"loss": False}


def _with_model(recipe: Recipe, resolved: ResolvedModel) -> Recipe:
    return recipe.with_train({"model": resolved.model or None})


class Tuner(step.Component):
    """Searches for the `train` settings that score best on validation examples. The gate's split is never used.

    The recipe's `tune` settings give the search space and the number of trials. An interrupted search is resumed.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        transform_graph: From Transform.

    Outputs:
        best_hyperparameters: The best trial's values in KerasTuner's format, for tfmill's Trainer or the stock one.

    Example:
        tuner = components.Tuner(recipe, examples=examples, **transform.outputs)
        best = tuner.outputs["best_hyperparameters"]
        trainer = components.Trainer(recipe, examples=examples, hyperparameters=best, **transform.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph")
