"""Pusher: publishes a blessed model as the next version, unless that model is being served already."""

from typing import Any

from tfx import types
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.components.evaluator.component import SCORED_ON
from tfmill.core.backends import vertex_api
from tfmill.core.base import files
from tfmill.core.store import reuse, summary, versions
from tfmill.core.training import saving, train


class Executor(step.Executor):
    STEP = "Pusher"

    def produce(self, **inputs: reuse.Output) -> reuse.Output:
        output = self._push(**inputs)
        # Marked apart from the push, so that a later run makes up for an upload that failed.
        mark = self.workdir.root / "registered" / f"{output.folder.name}.json"
        if self.recipe.cloud.model_registry and output.info["model"] and not mark.exists():
            files.write_json(mark, {"format": 1, "model": vertex_api.register(self.recipe.cloud, output.folder)})
        return output

    def _push(
        self, examples: reuse.Output, model: reuse.Output, blessing: reuse.Output, exports: reuse.Output
    ) -> reuse.Output:
        serving, formats = versions.latest(self.workdir.serving), exports.info["formats"]
        if not blessing.info["blessed"] or not all(one["check"]["passed"] for one in formats.values()):
            return reuse.Output(blessing.folder, {"status": "refused", "model": None}, cached=False)
        if serving and serving.settles(model.key):
            info = {"status": "unchanged", "model": str(serving.folder)}
            if not serving.holds(model.key):
                scores = {key: serving.card[key] for key in ("metric", "metrics", "details")}
                return reuse.Output(serving.folder, info | scores | {"rolled_back": True})
            if set(serving.card["exports"]) == set(formats):
                return reuse.Output(serving.folder, info)
        content = files.below(model.folder / saving.FOLDER) | {versions.TRAINED_ON: model.folder / train.TRAINED_ON}
        content |= {f"assets.extra/{name}": file for name, file in files.below(exports.folder / "assets.extra").items()}
        content[versions.SCORED_ON] = blessing.folder / SCORED_ON
        card = self._card(examples.info, model, blessing.info) | {"exports": formats}
        version = versions.publish(self.workdir, content, card)
        return reuse.Output(version.folder, {"status": "pushed", "model": str(version.folder)}, cached=False)

    def _card(self, data: dict[str, Any], model: reuse.Output, evaluation: dict[str, Any]) -> dict[str, Any]:
        return {
            "key": model.key,
            "pushed": summary.now(),
            **{key: data[key] for key in ("task", "classes", "layout")},
            "data": {key: data[key] for key in ("fingerprint", "examples")},
            "recipe": self.recipe.shown_settings(),
            **{key: model.info[key] for key in ("model", "parameters", "tuned")},
            **{key: evaluation[key] for key in ("metric", "metrics", "details", "learned", "signatures", "champion")},
            "libraries": reuse.libraries(),
        }

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        pushed = artifacts["pushed_model"]
        pushed.set_int_custom_property("pushed", int(output.info["status"] == "pushed"))
        if output.info["model"]:
            pushed.set_string_custom_property("pushed_destination", output.info["model"])
            pushed.set_string_custom_property("pushed_version", output.folder.name)


class Pusher(step.Component):
    """Inputs: `examples`, `model`, `blessing`, `exports`. Output: `pushed_model`."""

    SPEC_CLASS = step.spec(
        {
            "examples": standard_artifacts.Examples,
            "model": standard_artifacts.Model,
            "blessing": standard_artifacts.ModelBlessing,
            "exports": standard_artifacts.InfraBlessing,
        },
        {"pushed_model": standard_artifacts.PushedModel},
    )
    EXECUTOR_SPEC = step.runs(Executor)
