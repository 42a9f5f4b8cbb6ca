"""Pusher: publishes a blessed model as the next version, unless that model is being served already."""

from typing import Any

from tfx import types

from tfmill.base import InputError, TfmillError, events
from tfmill.cloud import vertex_api
from tfmill.components import step
from tfmill.io import files
from tfmill.report import announcing
from tfmill.store import lock, publishing, reuse, sources, versions
from tfmill.store.provenance import Provenance
from tfmill.store.results import Converted, Evaluated, EvaluationScores, Exported, Pushed, Trained, Validated
from tfmill.store.reuse import Output
from tfmill.store.run import now
from tfmill.store.versions import Card


class Executor(step.Executor[Pushed]):
    def produce(self, **inputs: Output[Any]) -> Output[Pushed]:
        with lock.holding(self.run.workdir.root):
            output = self._push(**inputs)
            if output.result.model and not self.run.workdir.schema.exists() and self.run.result(Validated):
                with files.replacing(self.run.workdir.schema) as partial:
                    files.copy_file(self.run.folder_of(Validated) / Validated.SCHEMA, partial)
        # Marked apart from the push, so that a later run makes up for an upload that failed.
        mark = self.run.workdir.root / vertex_api.REGISTERED / f"{output.folder.name}.json"
        if self.recipe.cloud.model_registry and output.result.model and not mark.exists():
            files.write_json(mark, {"format": 1, "model": vertex_api.register(self.recipe.cloud, output.folder)})
        return output

    def _push(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        blessing: Output[Evaluated],
        exports: Output[Exported],
    ) -> Output[Pushed]:
        serving, formats = versions.latest(self.run.workdir.serving), exports.result.formats
        data, trained, scored = examples.result, model.result, blessing.result
        if not scored.blessed or not all(one.check.passed for one in formats.values()):
            (empty := self.run.folder / "nothing-pushed").mkdir(parents=True, exist_ok=True)
            return Output(empty, Pushed(status="refused", model=None), cached=False)
        if serving and serving.settles(model.key):
            result = Pushed(status="unchanged", model=str(serving.folder))
            damage = serving.damage()
            if not serving.holds(model.key):
                if damage:
                    raise InputError(damage, f"Copy the file back, or run `tfmill rollback {serving.card.restores}`.")
                result = result.replace(**dict(EvaluationScores.part_of(serving.card)), rolled_back=True)
                return Output(serving.folder, result)
            if damage:
                events.listener().say(f"Damaged   {damage} The model is pushed again.")
            elif set(serving.card.exports) == set(formats):
                return Output(serving.folder, result)
        if serving and not serving.holds(model.key) and self.recipe.gate.baseline == "serving":
            _check_compared(scored, serving)
        content = files.below(model.folder / Trained.MODEL)
        extra = files.below(exports.folder / Exported.FOLDER)
        content |= {f"{Exported.FOLDER}/{name}": file for name, file in extra.items()}
        own = {"recipe": self.recipe.shown_settings(), "libraries": reuse.libraries(), "exports": formats}
        origin = {"key": model.key, "pushed": now(), "run": self.run.folder.name}
        if (told := self.run.result(Trained)) and self.run.folder_of(Trained) == model.folder:
            trained = told  # with the hyperparameters, which a model's own folder does not know
        card = Card.part_of(scored, data, trained, data=Card.Data.part_of(data), **origin, **own)
        sources.keep(self.run.workdir, examples)
        announcing.note(self.run, serving)
        provenance = Provenance.of(card.locations(), model.folder, blessing.folder)
        version = publishing.publish(self.run.workdir, content, card, provenance)
        return Output(version.folder, Pushed(status="pushed", model=str(version.folder)), cached=False)

    def describe(self, result: Pushed, **artifacts: types.Artifact) -> None:
        pushed = artifacts["pushed_model"]
        pushed.set_int_custom_property("pushed", int(result.status == "pushed"))
        if result.model:
            pushed.set_string_custom_property("pushed_destination", result.model)
            pushed.set_string_custom_property("pushed_version", files.path(result.model).name)


def _check_compared(scored: Evaluated, serving: versions.Version) -> None:
    """On a cluster, another run or a rollback may come between this run's Evaluator and its Pusher."""
    if serving.number not in [comparison.version for comparison in scored.comparisons]:
        problem = f"Version {serving.number} was pushed after this run's model was judged, so nothing was pushed."
        raise TfmillError(problem, "Run again to compare the two.")


class Pusher(step.Component):
    """Inputs: `examples`, `model`, `blessing`, `exports`. Output: `pushed_model`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", "blessing", "exports")
