"""Trainer: Keras under a distribution strategy. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path

from tfmill import tasks
from tfmill.base import events
from tfmill.components import step
from tfmill.config import space
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Converted, ResolvedModel, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.training import cluster, validation_split
from tfmill.training.starting import Starter
from tfmill.training.tuning import hyperparameters as chosen


class Executor(step.Executor[Trained]):
    def produce(
        self, examples: Output[Converted], transform_graph: Output[Transformed], hyperparameters: Path | None = None
    ) -> Output[Trained]:
        task, values = tasks.restore(examples.result), chosen.read(hyperparameters) if hyperparameters else {}
        self.recipe = self.recipe.trying(space.read(values, self.recipe.tune))
        task.definition.choices.check_training(self.recipe, f" for {examples.result.task}")
        starter = Starter(self.run.workdir, examples, transform_graph, self.is_managed)
        if (choice := starter.resolve(self.recipe)).reason:
            events.listener().say(f"Auto      {choice.model}, as {choice.reason}.")
        # Only a model that is yet to be trained needs its weights, and so the hub.
        if not reuse.find(self.run.workdir.steps / Trained.STEP / self._keys(starter, choice)[1], Trained):
            choice = starter.fetch(choice)
        inputs, key = self._keys(starter, choice)

        def build(folder: Path) -> Trained:
            about = {name: getattr(examples.result, name) for name in ("task", "classes", "layout")}
            learned = task.spec.classes_among(Records.open(examples.folder).split("train"))
            trained = starter.train(self.recipe, choice, folder)
            return trained.replace(inputs=inputs, made=self.run.id, learned=learned, **about)

        output = self.obtain(key, build, resumable=True)
        told = output.result.replace(reason=choice.reason, hyperparameters=values)
        return dataclasses.replace(output, result=told)

    def _keys(self, starter: Starter, choice: ResolvedModel) -> tuple[str, str]:
        """A hash of all that the model depends on apart from a warm start, and the key of its output."""
        examples, graph = starter.examples, starter.graph
        settings = dataclasses.replace(self.recipe.train, model=choice.model or None)
        task, content = starter.task, examples.result.content
        _, validation = validation_split.split(Records.open(examples.folder), task, settings, choice)
        selection: dict[str, object] = {} if validation is None else {"eval": "test" in content and content["eval"]}
        if choice.weights or (validation and task.model.validation_request(validation, choice).tunes_for_metric):
            selection["metric"] = self.recipe.gate.metric
        if choice.weights:
            selection["near_copies"] = self.recipe.health.near_copies

        replicas = [cluster.choose(settings), getattr(cluster.Cluster.from_environment(), "size", 1)]
        code = starter.code()
        inputs = self.key(content["train"], graph.key, settings.fingerprint(), selection, replicas, runs=code)
        parent = starter.parent(self.recipe)
        # A model must not be started from itself again and again while nothing changes.
        key = self.earlier(lambda result: result.inputs == inputs) if parent else None
        return inputs, key or reuse.key(inputs, parent and parent.card.key)


class Trainer(step.Component):
    """Inputs: `examples`, `transform_graph`, and if you like `hyperparameters`. Outputs: `model`, `model_run`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph", optional=["hyperparameters"])
