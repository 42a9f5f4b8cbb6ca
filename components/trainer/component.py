"""Trainer: Keras under a distribution strategy. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.formats.records import Records
from tfmill.core.recipe import shipping
from tfmill.core.store import reuse, versions
from tfmill.core.store.results import Converted, Trained, Transformed
from tfmill.core.store.reuse import Output
from tfmill.core.training import cluster, job, launch, train


class Executor(step.Executor[Trained]):
    def produce(self, examples: Output[Converted], transform_graph: Output[Transformed]) -> Output[Trained]:
        settings, content, jobs = self.recipe.train, examples.result.content, self.run.workdir.jobs
        task, layout = tasks.restore(examples.result)
        _, validation = job.divide(Records.open(examples.folder), task, layout, settings)
        selection = None if validation is None else {"eval": content["eval"] if "test" in content else None}
        if selection and validation and task.learner.load().tunes(layout, validation):
            selection["metric"] = self.recipe.gate.metric

        strategy = cluster.choose(settings)
        replicas = [strategy, getattr(cluster.Cluster.from_environment(), "size", 1)]
        code = [*task.code(task.learner, task.serving), launch.WORKER]
        inputs = self.key(content["train"], transform_graph.key, settings.fingerprint(), selection, replicas, runs=code)
        parent = versions.latest(self.run.workdir.serving) if settings.warm_start else None

        def build(folder: Path) -> Trained:
            constants, start = transform_graph.result.constants, str(parent.folder) if parent else None
            work = job.Job(self.recipe.to_json(), str(examples.folder), constants, str(folder), start)
            if self.is_managed and self.recipe.cloud.runner == "vertex" and settings.workers > 1:
                return launch.lead_on_vertex(dataclasses.replace(work, packed_recipe=shipping.pack(self.recipe)), jobs)
            needs_fresh_process = strategy in ("multi_worker", "tpu") or settings.devices
            return launch.lead(work, jobs) if needs_fresh_process else train.train(work)

        # A model must not be started from itself again and again while nothing changes.
        key = self.earlier(lambda result: result.inputs == inputs) if parent else None
        key = key or reuse.key(inputs, parent and parent.card.key)
        return self.obtain(key, lambda folder: build(folder).but(inputs=inputs), resumable=True)


class Trainer(step.Component):
    """Inputs: `examples`, `transform_graph`. Outputs: `model`, `model_run`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "transform_graph")
