"""Tuner: searches `train` settings on validation examples. Its state lies under its key, so a new attempt finds it."""

import dataclasses
import functools
from pathlib import Path

from tfmill.base import events
from tfmill.components import step
from tfmill.config import space
from tfmill.config.recipe import Recipe
from tfmill.config.settings import TRIALS
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Converted, Searched, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.tasks.model import search_space
from tfmill.training.starting import Starter


class Executor(step.Executor[Searched]):
    def produce(self, examples: Output[Converted], transform_graph: Output[Transformed]) -> Output[Searched]:
        from tfmill.training.tuning import (
            search,
            study,  # and Optuna, which a run without a search does without
        )

        tune = dataclasses.replace(self.recipe.tune, trials=self.recipe.tune.count or TRIALS)
        recipe = dataclasses.replace(self.recipe, tune=tune)
        starter = Starter(self.run.workdir, examples, transform_graph, self.is_managed)
        scorer, content, choice = starter.task.metrics, examples.result.content, starter.resolve(recipe)
        wanted = recipe.gate.metric, scorer.default_metric(Records.open(examples.folder).split("train"))
        aims = {name: scorer.definitions()[name].higher_is_better for name in wanted if name} | {"loss": False}

        def trial(tried: Recipe, so_far: study.Study, folder: Path) -> Trained:
            return starter.train(tried, starter.fetch(starter.resolve(tried)), folder, so_far.to_dict())

        def key(model: str) -> str:
            # Without a test split, the gate scores `eval`, and trials set their own examples aside.
            data = content["train"], "test" in content and content["eval"], recipe.health.near_copies
            settings = recipe.trying({"model": model or None}).train.fingerprint(), recipe.own_code("tune"), aims
            code = starter.code()
            return self.key(data, transform_graph.key, settings, runs=code)

        # Only a search that is yet to be made needs the weights, and so the hub.
        if not reuse.find(self.run.workdir.steps / Searched.STEP / key(choice.model), Searched):
            choice = starter.fetch(choice)
        usual = search_space(starter.task.model, recipe.trying({"model": choice.model or None}).train)
        build = functools.partial(search.search, recipe, usual, aims, trial)
        output = self.obtain(key(choice.model), build, resumable=True)
        best = output.result.trials[output.result.best]
        events.listener().say(f"Best      trial {output.result.best + 1}: {space.shown(best.values)}")
        return output


class Tuner(step.Component):
    """Inputs: `examples`, `transform_graph`. Output: `best_hyperparameters`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph")
