"""Trainer: Keras under a distribution strategy. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.base import events
from tfmill.core.formats.records import Records
from tfmill.core.recipe import shipping
from tfmill.core.store import reuse, versions
from tfmill.core.store.results import Choice, Converted, Trained, Transformed
from tfmill.core.store.reuse import Output
from tfmill.core.training import cluster, gpus, job, launch, train


class Executor(step.Executor[Trained]):
    def produce(self, examples: Output[Converted], transform_graph: Output[Transformed]) -> Output[Trained]:
        task, layout = tasks.restore(examples.result)
        learner, serving = task.learner.load(), versions.latest(self.run.workdir.serving)
        own = serving if serving and serving.card.task == examples.result.task else None
        choice = learner.pick(layout, examples.result.examples["train"], self.recipe.train, own)
        if choice.reason:
            events.listener().say(f"Auto      {choice.model}, as {choice.reason}.")
        # Only a model that is yet to be trained needs its weights, and so the hub.
        if not reuse.find(
            self.run.workdir.steps / Trained.STEP / self._keys(examples, transform_graph, choice)[1], Trained
        ):
            choice = learner.fetch(choice)
        if choice.caveat:
            events.listener().add(choice.caveat)
        inputs, key = self._keys(examples, transform_graph, choice)

        def build(folder: Path) -> Trained:
            settings, jobs = self.recipe.train, self.run.workdir.jobs
            start = str(serving.folder) if serving and settings.warm_start else None
            given = str(examples.folder), transform_graph.result.constants, str(folder), start
            work = job.Job(self.recipe.to_json(), *given, choice.plain(), str(self.run.workdir.features))
            if self.is_managed or cluster.IN_CRON_JOB.get():
                work = dataclasses.replace(work, accelerator=self.recipe.cloud.accelerator)
            if self.is_managed and self.recipe.cloud.runner == "vertex" and settings.workers > 1:
                return launch.lead_on_vertex(dataclasses.replace(work, packed_recipe=shipping.pack(self.recipe)), jobs)
            needs_fresh_process = cluster.needs_fresh_process(settings) or gpus.are_left_to_workers()
            return launch.lead(work, jobs) if needs_fresh_process else train.train(work)

        output = self.obtain(key, lambda folder: build(folder).but(inputs=inputs), resumable=True)
        told = output.result.but(reason=choice.reason, caveats=[choice.caveat] * bool(choice.caveat))
        return dataclasses.replace(output, result=told)

    def _keys(self, examples: Output[Converted], graph: Output[Transformed], choice: Choice) -> tuple[str, str]:
        """A hash of all that the model depends on apart from a warm start, and the key of its output."""
        settings = dataclasses.replace(self.recipe.train, model=choice.model or None)
        (task, layout), content = tasks.restore(examples.result), examples.result.content
        _, validation = job.divide(Records.open(examples.folder), task, layout, settings, choice)
        selection: dict[str, object] = {} if validation is None else {"eval": "test" in content and content["eval"]}
        if choice.weights or (validation and task.learner.load().tunes(layout, validation)):
            selection["metric"] = self.recipe.gate.metric
        if choice.weights:
            selection["near_copies"] = self.recipe.health.near_copies

        replicas = [cluster.choose(settings), getattr(cluster.Cluster.from_environment(), "size", 1)]
        code = [*task.code(task.learner, task.serving), launch.WORKER]
        inputs = self.key(content["train"], graph.key, settings.fingerprint(), selection, replicas, runs=code)
        parent = versions.latest(self.run.workdir.serving) if settings.warm_start else None
        # A model must not be started from itself again and again while nothing changes.
        key = self.earlier(lambda result: result.inputs == inputs) if parent else None
        return inputs, key or reuse.key(inputs, parent and parent.card.key)


class Trainer(step.Component):
    """Inputs: `examples`, `transform_graph`. Outputs: `model`, `model_run`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph")
