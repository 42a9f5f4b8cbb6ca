"""What the Trainer and the Tuner share: the model that a recipe comes to, and where its training runs."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from tfmill import tasks
from tfmill.base import InputError
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.store import versions
from tfmill.store.results import Converted, ResolvedModel, Trained, Transformed
from tfmill.store.reuse import Output
from tfmill.store.workdir import Workdir
from tfmill.training import cluster, gpus, job, launch, train


@dataclass(frozen=True)
class Starter:
    workdir: Workdir
    examples: Output[Converted]
    graph: Output[Transformed]
    is_managed: bool

    def pick(self, recipe: Recipe) -> ResolvedModel:
        (task, layout), serving = tasks.restore(data := self.examples.result), versions.latest(self.workdir.serving)
        own = serving if serving and serving.card.task == data.task else None
        return task.learner.load().pick(layout, data.examples["train"], recipe.train, own)

    def parent(self, recipe: Recipe) -> versions.Version | None:
        parent = versions.latest(self.workdir.serving) if recipe.train.warm_start else None
        if parent and not parent.provenance.is_known:
            problem = f"{self.workdir.provenance} does not say what {parent.title} trained on"
            advice = "Copy that folder from the work folder that pushed it, or set train.warm_start=false."
            raise InputError(f"{problem}, so a model that starts from it could not be scored fairly. {advice}")
        return parent

    def train(
        self, recipe: Recipe, choice: ResolvedModel, folder: Path, study: Mapping[str, JsonValue] | None = None
    ) -> Trained:
        settings, jobs, parent = recipe.train, self.workdir.jobs, self.parent(recipe)
        given = (
            str(self.examples.folder),
            self.graph.result.constants,
            str(folder),
            str(parent.folder) if parent else None,
        )
        work = job.Job(recipe.to_json(), *given, choice.to_dict(), str(self.workdir.features), study=study)
        if self.is_managed or cluster.IN_CRON_JOB.get():
            work = dataclasses.replace(work, accelerator=recipe.cloud.accelerator)
        if self.is_managed and recipe.cloud.runner == "vertex" and settings.workers > 1:
            return launch.lead_on_vertex(dataclasses.replace(work, packed_recipe=shipping.pack(recipe)), jobs)
        needs_fresh_process = cluster.needs_fresh_process(settings) or gpus.are_left_to_workers()
        return launch.lead(work, jobs) if needs_fresh_process else train.train(work)
