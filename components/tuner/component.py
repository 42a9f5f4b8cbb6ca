"""Tuner: searches `train` settings on validation examples. Its state lies under its key, so a new attempt finds it."""

import dataclasses
from pathlib import Path

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.base import events
from tfmill.core.formats.records import Records
from tfmill.core.recipe import space
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.recipe.settings import TRIALS
from tfmill.core.store.results import Converted, Searched, Trained, Transformed
from tfmill.core.store.reuse import Output
from tfmill.core.training import launch
from tfmill.core.training.starting import Starter


class Executor(step.Executor[Searched]):
    def produce(self, examples: Output[Converted], transform_graph: Output[Transformed]) -> Output[Searched]:
        from tfmill.core.tuning import search, study  # and Optuna, which a run without a search does without

        tune = dataclasses.replace(self.recipe.tune, trials=self.recipe.tune.count or TRIALS)
        recipe, (task, layout) = dataclasses.replace(self.recipe, tune=tune), tasks.restore(examples.result)
        starter, learner = Starter(self.run.workdir, examples, transform_graph, self.is_managed), task.learner.load()
        scorer, content, model = task.scorer(layout), examples.result.content, starter.pick(recipe).model
        wanted = recipe.gate.metric, scorer.default_metric(Records.open(examples.folder).split("train"))
        aims = {name: scorer.metrics()[name].higher_is_better for name in wanted if name} | {"loss": False}

        def trial(tried: Recipe, so_far: study.Study, folder: Path) -> Trained:
            return starter.train(tried, learner.fetch(starter.pick(tried)), folder, so_far.plain())

        def build(folder: Path) -> Searched:
            fetched = learner.fetch(starter.pick(recipe)).model or recipe.train.model
            usual = learner.space(dataclasses.replace(recipe.train, model=fetched))
            return search.search(recipe, usual, aims, trial, folder)

        # Without a test split, the gate scores `eval`, and trials set their own examples aside.
        data = content["train"], "test" in content and content["eval"], recipe.health.near_copies
        settings = [dataclasses.replace(recipe.train, model=model or None).fingerprint(), recipe.own_code("tune"), aims]
        code = [*task.code(task.learner, task.serving), launch.WORKER]
        output = self.obtain(self.key(data, transform_graph.key, settings, runs=code), build, resumable=True)
        best = output.result.trials[output.result.best]
        events.listener().say(f"Best      trial {output.result.best + 1}: {space.shown(best.values)}")
        return output


class Tuner(step.Component):
    """Inputs: `examples`, `transform_graph`. Output: `best_hyperparameters`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph")
