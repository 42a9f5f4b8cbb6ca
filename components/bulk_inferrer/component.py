"""BulkInferrer: scores unlabelled files or records on Beam, into PredictionLog shards and a table."""

import dataclasses
import functools
import itertools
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
        # A Pusher that pushed nothing leaves an empty folder, and then the serving model goes on answering.
        given = model or (pushed_model if pushed_model and (pushed_model / versions.GRAPH).exists() else None)
        if not (version := given_model.version_at(given) if given else versions.latest(self.run.workdir.serving)):
            nothing = Inferred(model=None, notes=["Nothing was scored, as no model has been pushed yet."])
            return self.obtain(self.key(), lambda folder: nothing)
        location, data, task = (
            str(examples or self.recipe.infer.path),
            self.recipe.data,
            tasks.restore(version.card),
        )
        fingerprint = fetch.fingerprint(Data(location, spans=False), [self.recipe.workdir])
        key = self.key(version.card.key, fingerprint, [data.input, data.shape, data.dtype], runs=task.code("model"))
        build = functools.partial(bulk.infer, version, location, self.recipe)
        with lock.holding(self.run.workdir.root):
            output = reuse.obtain(self._folder_for(key), Inferred, build, resumable=True)
        events.listener().say(f"Answers   {counted(output.result.scored, 'items')}, by {version.folder}")
        return dataclasses.replace(output, result=output.result.replace(model=str(version.folder)))

    def _folder_for(self, key: str) -> Path:
        """Predictions are the user's. A finished batch that has been edited stays, and the new one goes beside it."""
        home = files.path(self.recipe.infer.out) if self.recipe.infer.out else self.run.workdir.predictions
        folders = (home / (f"{key}-{count}" if count > 1 else key) for count in itertools.count(1))
        return next(one for one in folders if not reuse.was_finished(one) or reuse.find(one, Inferred))


class BulkInferrer(step.Component):
    """Inputs, all optional: `examples` for infer.path; `pushed_model` or `model`. Output: `inference_result`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, optional=["examples", "pushed_model", "model"])
