"""Trainer: fits the task's model. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from tfmill.base import events
from tfmill.components import step
from tfmill.config import search_space
from tfmill.config.settings import Train
from tfmill.store import reuse
from tfmill.store.records import Records
from tfmill.store.results import Converted, ResolvedModel, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.training import cluster, validation_split
from tfmill.training.starting import Starter
from tfmill.training.tuning import hyperparameters as hyperparameter_file


class _Keys(NamedTuple):
    inputs: str  # a hash of all that the model depends on, apart from a warm start
    output: str  # under which it is cached


class Executor(step.Executor[Trained]):
    def produce(
        self, examples: Output[Converted], transform_graph: Output[Transformed], hyperparameters: Path | None = None
    ) -> Output[Trained]:
        starter = Starter(self.run.workdir, examples, transform_graph, self.is_managed)
        task = starter.task
        data = examples.result
        tuned_values = hyperparameter_file.read(hyperparameters) if hyperparameters else {}
        self.recipe = self.recipe.with_train(search_space.decode(tuned_values, self.recipe.tune))
        task.definition.choices.check_training(self.recipe, f" for {data.task}")

        resolved = starter.resolve(self.recipe)
        if resolved.reason:
            events.listener().say(f"Auto      {resolved.model}, as {resolved.reason}.")
        # Only a model that is yet to be trained needs its weights, and so the hub.
        keys = self._keys(starter, resolved)
        if not reuse.find(self.run.workdir.steps / Trained.STEP / keys.output, Trained):
            resolved = starter.fetch(resolved)
            keys = self._keys(starter, resolved)

        def build(folder: Path) -> Trained:
            learned = task.spec.classes_among(Records.open(examples.folder).split("train"))
            trained = starter.train(self.recipe, resolved, folder)
            return trained.replace(
                inputs=keys.inputs,
                made=self.run.id,
                learned=learned,
                task=data.task,
                classes=data.classes,
                layout=data.layout,
            )

        output = self.obtain(keys.output, build, resumable=True)
        result = output.result.replace(reason=resolved.reason, hyperparameters=tuned_values)
        return dataclasses.replace(output, result=result)

    def _keys(self, starter: Starter, resolved: ResolvedModel) -> _Keys:
        settings = dataclasses.replace(self.recipe.train, model=resolved.model or None)
        selection = self._selection_inputs(starter, resolved, settings)
        workers = cluster.Cluster.from_environment()
        replicas = [cluster.choose_strategy(settings), workers.size if workers else 1]
        train_content = starter.examples.result.content["train"]
        inputs = self.key(
            train_content, starter.graph.key, settings.fingerprint(), selection, replicas, runs=starter.code()
        )
        parent = starter.parent(self.recipe)
        if not parent:
            return _Keys(inputs, reuse.key(inputs, None))
        # A model must not be started from itself again and again while nothing changes.
        earlier_key = self.earlier(lambda result: result.inputs == inputs)
        return _Keys(inputs, earlier_key or reuse.key(inputs, parent.card.key))

    def _selection_inputs(self, starter: Starter, resolved: ResolvedModel, settings: Train) -> dict[str, object]:
        """What model selection and threshold tuning depend on, besides the training split."""
        task = starter.task
        content = starter.examples.result.content
        _, validation = validation_split.split(Records.open(starter.examples.folder), task, settings, resolved)
        inputs: dict[str, object] = {}
        if validation is not None:
            inputs["eval"] = "test" in content and content["eval"]  # without a test split, it is a part of `train`
        if resolved.weights or (validation and task.model.validation_request(validation, resolved).tunes_for_metric):
            inputs["metric"] = self.recipe.gate.metric
        if resolved.weights:
            inputs["near_copies"] = self.recipe.health.near_copies
        return inputs


class Trainer(step.Component):
    """Trains the model that the recipe's `train` settings describe, and saves it with its preprocessing.

    An interrupted training is resumed from its last checkpoint.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        transform_graph: From Transform.
        hyperparameters: Optional, from tfmill's Tuner or the stock one. They take the place of the recipe's values.

    Outputs:
        model: The SavedModel, in Format-Serving/, where stock components look for it.
        model_run: The same folder, with TensorBoard's logs.

    Example:
        trainer = components.Trainer(recipe, examples=examples, **transform.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph", optional=["hyperparameters"])
