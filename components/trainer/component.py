"""Trainer: Keras under a distribution strategy. Checkpoints lie under its key, so a new attempt finds them."""

import dataclasses
from pathlib import Path
from typing import Any

from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.formats import records
from tfmill.core.recipe import shipping
from tfmill.core.store import reuse, versions
from tfmill.core.training import cluster, job, launch, train


class Executor(step.Executor):
    STEP = "Trainer"

    def produce(self, examples: reuse.Output, transform_graph: reuse.Output) -> reuse.Output:
        settings, content = self.recipe.train, examples.info["content"]
        task, layout = tasks.restore(examples.info)
        _, validation = job.divide(records.Records.open(examples.folder), task, layout, settings)
        selection = None if validation is None else {"eval": content["eval"] if "test" in content else None}
        if selection and validation and task.learner.tunes(layout, validation):
            selection["metric"] = self.recipe.gate.metric

        strategy = cluster.choose(settings)
        replicas = [strategy, getattr(cluster.Cluster.from_environment(), "size", 1)]
        inputs = reuse.key(content["train"], transform_graph.key, settings.fingerprint(), selection, replicas)
        parent = versions.latest(self.workdir.serving) if settings.warm_start else None

        def build(folder: Path) -> dict[str, Any]:
            constants, start = transform_graph.info["constants"], str(parent.folder) if parent else None
            work = job.Job(self.recipe.to_json(), str(examples.folder), constants, str(folder), start)
            if self.is_managed and self.recipe.cloud.runner == "vertex" and settings.workers > 1:
                info = launch.lead_on_vertex(
                    dataclasses.replace(work, packed_recipe=shipping.pack(self.recipe)), self.workdir.meeting
                )
            elif strategy in ("multi_worker", "tpu") or settings.devices:
                info = launch.lead(work, self.workdir.meeting)
            else:
                info = train.train(work)
            return info | {"inputs": inputs}

        # A model must not be started from itself again and again while nothing changes.
        folder = self.earlier(lambda info: info["inputs"] == inputs) if parent else None
        return reuse.obtain(folder or self.folder(inputs, parent and parent.card["key"]), build, resumable=True)


class Trainer(step.Component):
    """Inputs: `examples`, `transform_graph`. Outputs: `model`, `model_run`."""

    SPEC_CLASS = step.spec(
        {"examples": standard_artifacts.Examples, "transform_graph": standard_artifacts.TransformGraph},
        {"model": standard_artifacts.Model, "model_run": standard_artifacts.ModelRun},
    )
    EXECUTOR_SPEC = step.runs(Executor)
