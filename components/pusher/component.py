"""Pusher: publishes a blessed model as the next version, unless that model is being served already."""

from pathlib import Path

from tfx import types

from tfmill.base import InputError, TfmillError, events
from tfmill.cloud import vertex_api
from tfmill.components import step
from tfmill.io import files
from tfmill.report import announcing
from tfmill.store import lock, pruning, publishing, reuse, sources, versions
from tfmill.store.provenance import Provenance
from tfmill.store.results import Converted, Evaluated, Exported, Pushed, Trained, Validated
from tfmill.store.reuse import Output
from tfmill.store.run import now
from tfmill.store.scores import EvaluationScores
from tfmill.store.versions import ModelCard


class Executor(step.Executor[Pushed]):
    def produce(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        blessing: Output[Evaluated],
        exports: Output[Exported],
    ) -> Output[Pushed]:
        with lock.holding(self.run.workdir.root):
            output = self._push(examples, model, blessing, exports)
            if output.result.model:
                self._keep_first_schema()
            pruning.prune(self.run.workdir, self.recipe.store.keep_versions)
        if output.result.model and self.recipe.cloud.model_registry:
            self._register(output.folder)
        return output

    def describe(self, result: Pushed, **artifacts: types.Artifact) -> None:
        artifact = artifacts["pushed_model"]
        artifact.set_int_custom_property("pushed", int(result.status == "pushed"))
        if result.model:
            artifact.set_string_custom_property("pushed_destination", result.model)
            artifact.set_string_custom_property("pushed_version", files.path(result.model).name)

    def _push(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        blessing: Output[Evaluated],
        exports: Output[Exported],
    ) -> Output[Pushed]:
        serving = versions.latest(self.run.workdir.serving)
        exports_passed = all(export.check.passed for export in exports.result.formats.values())
        if not (blessing.result.blessed and exports_passed):
            empty_folder = self.run.folder / "nothing-pushed"
            empty_folder.mkdir(parents=True, exist_ok=True)
            return Output(empty_folder, Pushed(status="refused", model=None), cached=False)
        if serving and serving.holds_or_abandoned(model.key):
            unchanged = _unchanged(serving, model.key, exports.result)
            if unchanged:
                return Output(serving.folder, unchanged)
        if serving and not serving.holds(model.key) and self.recipe.gate.baseline == "serving":
            _check_was_compared(blessing.result, serving)

        contents = files.list_files(model.folder / Trained.MODEL)
        for name, file in files.list_files(exports.folder / Exported.FOLDER).items():
            contents[f"{Exported.FOLDER}/{name}"] = file
        card = self._model_card(examples.result, model, blessing.result, exports.result)
        sources.keep(self.run.workdir, examples)
        announcing.record_push(self.run, serving)
        provenance = Provenance.of(card.locations(), model.folder, blessing.folder)
        version = publishing.publish(self.run.workdir, contents, card, provenance)
        return Output(version.folder, Pushed(status="pushed", model=str(version.folder)), cached=False)

    def _model_card(
        self, data: Converted, model: Output[Trained], evaluated: Evaluated, exported: Exported
    ) -> ModelCard:
        trained = model.result
        recorded = self.run.result(Trained)
        if recorded and self.run.folder_of(Trained) == model.folder:
            trained = recorded  # with the hyperparameters, which a model's own folder does not know
        return ModelCard.part_of(
            evaluated,
            data,
            trained,
            data=ModelCard.Data.part_of(data),
            key=model.key,
            pushed=now(),
            run=self.run.folder.name,
            recipe=self.recipe.shown_settings(),
            libraries=reuse.libraries(),
            exports=exported.formats,
        )

    def _keep_first_schema(self) -> None:
        """Later data is validated against the schema of the first model that was pushed."""
        schema = self.run.workdir.schema
        if not schema.exists() and self.run.result(Validated):
            with files.atomic_write(schema) as partial:
                files.copy_file(self.run.folder_of(Validated) / Validated.SCHEMA, partial)

    def _register(self, version_folder: Path) -> None:
        """Uploads the version to Vertex AI's Model Registry, once."""
        # Marked apart from the push, so that a later run makes up for an upload that failed.
        marker = self.run.workdir.root / vertex_api.REGISTERED / f"{version_folder.name}.json"
        if not marker.exists():
            registered_model = vertex_api.register(self.recipe.cloud, version_folder)
            files.write_json(marker, {"format": 1, "model": registered_model})


def _unchanged(serving: versions.Version, model_key: str, exported: Exported) -> Pushed | None:
    """The result for a model that is being served or was rolled back, or None if it must be pushed again."""
    result = Pushed(status="unchanged", model=str(serving.folder))
    damage = serving.damage()
    was_rolled_back = not serving.holds(model_key)
    if was_rolled_back:
        if damage:
            raise InputError(damage, f"Copy the file back, or run `tfmill rollback {serving.card.restores}`.")
        return result.replace(**dict(EvaluationScores.part_of(serving.card)), rolled_back=True)
    if damage:
        events.listener().say(f"Damaged   {damage} The model is pushed again.")
        return None
    has_same_formats = set(serving.card.exports) == set(exported.formats)
    return result if has_same_formats else None


def _check_was_compared(evaluated: Evaluated, serving: versions.Version) -> None:
    """On a cluster, another run or a rollback may come between this run's Evaluator and its Pusher."""
    if serving.number not in [comparison.version for comparison in evaluated.comparisons]:
        problem = f"Version {serving.number} was pushed after this run's model was evaluated, so nothing was pushed."
        raise TfmillError(problem, "Run again to compare the two.")


class Pusher(step.Component):
    """Publishes the model as the next version in the work folder's serving/, if it and its exports passed.

    A model that is being served already, or that was rolled back, is not pushed again. With `cloud.model_registry`,
    the version also goes to Vertex AI's Model Registry. With `store.keep_versions`, old versions are removed.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        model: From the Trainer.
        blessing: From the Evaluator.
        exports: From the Exporter.

    Outputs:
        pushed_model: The version's SavedModel. After a refusal, its folder is empty and the property `pushed` is 0.

    Example:
        pusher = components.Pusher(
            recipe, examples=examples, **trainer.outputs, **evaluator.outputs, **exporter.outputs
        )
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", "blessing", "exports")
