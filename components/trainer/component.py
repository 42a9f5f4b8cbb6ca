"""Trainer: fits the task's model. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path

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

        resolved = starter.resolve(self.recipe, with_rivals=not hyperparameters)  # a search was for one model
        # Only a model that is yet to be trained needs its weights, and so the hub.
        key = self._output_key(starter, resolved)
        if not reuse.find(self.run.workdir.steps / Trained.STEP / key, Trained):
            resolved = starter.fetch(resolved)
            key = self._output_key(starter, resolved)
        if resolved.reason and not resolved.rivals:
            events.listener().say(f"Auto      {resolved.model}, as {resolved.reason}.")

        def build(folder: Path) -> Trained:
            learned = task.spec.classes_among(Records.open(examples.folder).split("train"))
            trained = starter.train(self.recipe, resolved, folder)
            winner = next(model for model in resolved.candidates() if model.weights == trained.backbone)
            return trained.replace(
                inputs=self._inputs(starter, winner.replace(rivals=())),
                made=self.run.id,
                learned=learned,
                task=data.task,
                classes=data.classes,
                layout=data.layout,
            )

        output = self.obtain(key, build, resumable=True)
        reason = output.result.reason if resolved.rivals else resolved.reason
        return dataclasses.replace(output, result=output.result.replace(reason=reason, hyperparameters=tuned_values))

    def _output_key(self, starter: Starter, resolved: ResolvedModel) -> str:
        if resolved.rivals:
            return reuse.key([self._inputs(starter, candidate) for candidate in resolved.candidates()])
        inputs = self._inputs(starter, resolved)
        parent = starter.parent(self.recipe)
        key = reuse.key(inputs, parent.card.key if parent else None)
        if not parent and self.recipe.train.model_choice:
            return key
        # While nothing changes, a model must not be started from itself again and again, and one that won against
        # rivals must be found again once it is served and has none.
        return self.earlier(lambda result: result.inputs == inputs) or key

    def _inputs(self, starter: Starter, resolved: ResolvedModel) -> str:
        """A hash of all that one model depends on, apart from a warm start."""
        settings = dataclasses.replace(self.recipe.train, model=resolved.model or None)
        selection = self._selection_inputs(starter, resolved, settings)
        workers = cluster.Cluster.from_environment()
        replicas = [cluster.choose_strategy(settings), workers.size if workers else 1]
        train_content = starter.examples.result.content["train"]
        return self.key(
            train_content, starter.graph.key, settings.fingerprint(), selection, replicas, runs=starter.code()
        )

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
