"""BulkInferrer: predicts for unlabelled files or records on Beam, into PredictionLog shards and a table."""

import dataclasses
import functools
from pathlib import Path

from tfmill import tasks
from tfmill.base import InputError, counted, events
from tfmill.components import step
from tfmill.config.settings import Data
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.serving.batch import bulk
from tfmill.store import given_model, lock, reuse, versions
from tfmill.store.results import Inferred
from tfmill.store.reuse import Output


class Executor(step.Executor[Inferred]):
    def open(self, channel: str, folder: Path) -> Path:
        return folder

    def produce(
        self, examples: Path | None = None, pushed_model: Path | None = None, model: Path | None = None
    ) -> Output[Inferred]:
        if bool(examples) == bool(self.recipe.infer.path):
            raise InputError("BulkInferrer takes either the recipe's infer.path or the channel examples.")
        if model and pushed_model:
            raise InputError("BulkInferrer takes either model or pushed_model.")
        version = self._version(model, pushed_model)
        if not version:
            empty = Inferred(model=None, notes=["Nothing was scored, as no model has been pushed yet."])
            return self.obtain(self.key(), lambda folder: empty)

        location = str(examples or self.recipe.infer.path)
        fingerprint = fetch.fingerprint(Data(location, spans=False), [self.recipe.workdir])
        data = self.recipe.data
        code = tasks.restore(version.card).code("model")
        key = self.key(version.card.key, fingerprint, [data.input, data.shape, data.dtype], runs=code)
        build = functools.partial(bulk.infer, version, location, self.recipe)
        with lock.holding(self.run.workdir.root):
            output = reuse.obtain(self._folder_for(key), Inferred, build, resumable=True)
        events.listener().say(f"Predicted {counted(output.result.scored, 'items')}, by {version.folder}")
        return dataclasses.replace(output, result=output.result.replace(model=str(version.folder)))

    def _version(self, model: Path | None, pushed_model: Path | None) -> versions.Version | None:
        if model:
            return given_model.version_at(model)
        # A Pusher that pushed nothing leaves an empty folder, and then the served version predicts.
        if pushed_model and (pushed_model / versions.GRAPH).exists():
            return given_model.version_at(pushed_model)
        return versions.latest(self.run.workdir.serving)

    def _folder_for(self, key: str) -> Path:
        """Predictions are the user's. A finished batch that has been edited stays, and the new one goes beside it."""
        parent = files.path(self.recipe.infer.out) if self.recipe.infer.out else self.run.workdir.predictions
        folder = parent / key
        number = 1
        while reuse.was_finished(folder) and not reuse.find(folder, Inferred):
            number += 1
            folder = parent / f"{key}-{number}"
        return folder


class BulkInferrer(step.Component):
    """Runs a model over unlabelled files or records. An interrupted batch is resumed.

    Args:
        recipe: All settings, from `tfmill.load_recipe`. `infer.path` names the inputs, and `infer.out` the folder for
            the predictions.
        examples: Optional, from an ExampleGen, in place of `infer.path`.
        pushed_model: Optional, from the Pusher. If that pushed nothing, the served version is used.
        model: Optional, from the Trainer, in place of `pushed_model`. With neither, the served version is used.

    Outputs:
        inference_result: Shards of TF Serving's `PredictionLog`, and the same predictions as a CSV table.

    Example:
        recipe = tfmill.load_recipe("photos", workdir="work", settings={"infer.path": "unlabelled"})
        inferrer = components.BulkInferrer(recipe, **pusher.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, optional=["examples", "pushed_model", "model"])
