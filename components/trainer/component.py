"""Trainer: Keras under a distribution strategy. Checkpoints lie under its key, so a new attempt finds them."""

from pathlib import Path
from typing import Any

from tfx.types import standard_artifacts

from tfmill.components import records, reuse, step, tasks
from tfmill.components.trainer import job, train


class Executor(step.Executor):
    STEP = "Trainer"

    def produce(self, examples: reuse.Output, transform_graph: reuse.Output) -> reuse.Output:
        settings, content = self.recipe.train, examples.info["content"]
        task, layout = tasks.restore(examples.info)
        _, validation = job.divide(records.Records.open(examples.folder), task, layout, settings)
        selection = None if validation is None else {"eval": content["eval"] if "test" in content else None}
        if selection and validation and task.learner.tunes(layout, validation):
            selection["metric"] = self.recipe.gate.metric

        def build(folder: Path) -> dict[str, Any]:
            constants = transform_graph.info["constants"]
            return train.train(job.Job(self.recipe.to_json(), str(examples.folder), constants, str(folder)))

        folder = self.folder(content["train"], transform_graph.key, settings.fingerprint(), selection)
        return reuse.obtain(folder, build, resumable=True)


class Trainer(step.Component):
    """Inputs: `examples`, `transform_graph`. Outputs: `model`, `model_run`."""

    SPEC_CLASS = step.spec(
        {"examples": standard_artifacts.Examples, "transform_graph": standard_artifacts.TransformGraph},
        {"model": standard_artifacts.Model, "model_run": standard_artifacts.ModelRun},
    )
    EXECUTOR_SPEC = step.runs(Executor)
