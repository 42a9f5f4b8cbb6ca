"""What the Trainer and the Tuner share: the model that a recipe comes to, and where its training runs."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path

from pydantic import JsonValue

from tfmill import tasks
from tfmill.base import InputError, events
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.models.backbones import loading, optional
from tfmill.store import versions
from tfmill.store.results import Converted, ResolvedModel, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.store.workdir import Workdir
from tfmill.tasks.task import BoundTask
from tfmill.training import cluster, gpus, launch, train
from tfmill.training.job import Job

# By name, since exports lie above training and a job must be plain values.
_EXPORT_CHECK = "tfmill.serving.exports.from_model:try_formats"


@dataclasses.dataclass(frozen=True)
class Starter:
    """Starts trainings on one set of records.

    Attributes:
        examples: ExampleGen's output.
        graph: Transform's output.
        is_managed: Whether the step runs on Kubeflow or Vertex AI.
    """

    workdir: Workdir
    examples: Output[Converted]
    graph: Output[Transformed]
    is_managed: bool

    @functools.cached_property
    def task(self) -> BoundTask:
        return tasks.restore(self.examples.result)

    def code(self) -> list[str]:
        """What training reaches only by name, for a step's key."""
        return [*self.task.code("model"), launch.WORKER]

    def resolve(self, recipe: Recipe, with_rivals: bool = False) -> ResolvedModel:
        """What the recipe's `train.model` comes to. It needs no network.

        Args:
            recipe: The run's, or a trial's.
            with_rivals: Whether `auto` may leave the last word to measurement. Several workers get no rivals, since
                each reaches the hub and scores by itself, and all must take the same steps.
        """
        served = versions.latest(self.workdir.serving)
        if served and served.card.task != self.examples.result.task:
            served = None
        resolved = self.task.model.resolve(self.examples.result.examples["train"], recipe.train, served)
        if with_rivals and cluster.choose_strategy(recipe.train) not in ("multi_worker", "tpu"):
            return resolved
        return resolved.replace(rivals=())

    def fetch(self, resolved: ResolvedModel) -> ResolvedModel:
        """Downloads the pretrained weights, if the model has any that are not at hand. It drops a rival without."""
        resolved = loading.fetch(resolved, self.task.model.FROM_SCRATCH)
        rivals = []
        for rival in resolved.rivals:
            weights = optional.fetch(rival.weights) if rival.weights else None
            if weights or not rival.weights:
                rivals.append(rival.replace(weights=weights))
            else:
                events.listener().warn(f"{rival.model} might score higher, but is not tried: it cannot be downloaded.")
        return resolved.replace(rivals=rivals)

    def parent(self, recipe: Recipe) -> versions.Version | None:
        """The version that a warm start begins from."""
        parent = versions.latest(self.workdir.serving) if recipe.train.warm_start else None
        if parent and not parent.provenance.is_known:
            problem = f"{self.workdir.provenance} does not say what {parent.title} trained on"
            advice = "Copy that folder from the work folder that pushed it, or set train.warm_start=false."
            raise InputError(f"{problem}, so a model that starts from it could not be scored fairly. {advice}")
        return parent

    def train(
        self, recipe: Recipe, resolved: ResolvedModel, folder: Path, study: Mapping[str, JsonValue] | None = None
    ) -> Trained:
        """Trains in this process, in fresh ones, or on Vertex AI's machines, as the strategy needs."""
        parent = self.parent(recipe)
        is_in_cluster = self.is_managed or cluster.IN_CRON_JOB.get()
        job = Job(
            packed_recipe=recipe.to_json(),
            examples=str(self.examples.folder),
            constants=self.graph.result.constants,
            folder=str(folder),
            warm_start=str(parent.folder) if parent else None,
            chosen=resolved.to_dict(),
            cache=str(self.workdir.features),
            accelerator=recipe.cloud.accelerator if is_in_cluster else None,
            study=study,
            export_check=_EXPORT_CHECK,
        )
        if self.is_managed and recipe.cloud.runner == "vertex" and recipe.train.workers > 1:
            return launch.run_on_vertex(
                dataclasses.replace(job, packed_recipe=shipping.pack(recipe)), self.workdir.jobs
            )
        if cluster.needs_fresh_process(recipe.train) or gpus.are_left_to_workers():
            return launch.run_as_chief(job, self.workdir.jobs)
        return train.train(job)
