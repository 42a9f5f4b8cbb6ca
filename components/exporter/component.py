"""Exporter: writes what goes into assets.extra/, and runs each format against the SavedModel."""

from pathlib import Path

from tfx import types

from tfmill import tasks
from tfmill.base import text
from tfmill.components import step
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.serving import exports, warm_up
from tfmill.serving.exports import base, from_model, parity
from tfmill.store.records import Records
from tfmill.store.results import Converted, Evaluated, Exported, Trained
from tfmill.store.reuse import Output
from tfmill.store.versions import About


class Executor(step.Executor[Exported]):
    def produce(
        self, examples: Output[Converted], model: Output[Trained], blessing: Output[Evaluated]
    ) -> Output[Exported]:
        formats = sorted(self.recipe.export.formats) if blessing.result.blessed else []
        checked_on = [examples.result.content, blessing.result.metric] if formats else None
        task = tasks.restore(examples.result)
        layout = task.spec

        def build(folder: Path) -> Exported:
            data, extra = Records.open(examples.folder), folder / Exported.FOLDER
            extra.mkdir(parents=True, exist_ok=True)
            warm_up.write(task.modality, data.split("train"), extra)
            if names := layout.class_names:
                lines = (f"{text.one_line(name)}\n" for name in names)
                (extra / "labels.txt").write_text("".join(lines), encoding="utf-8")
            about = About.part_of(data.description, tuned=model.result.tuned)
            if not formats or not (portable_spec := from_model.spec_of(task, about)):
                return _marked(Exported(formats={}, blessed=blessing.result.blessed), folder)
            portable = from_model.of_saved_model(model.folder / Trained.MODEL, task, about, data.split("train"))
            for name in formats:
                base.write(name, portable, extra)
            with SavedModelSession(model.folder / Trained.MODEL) as served:
                original = parity.Original(served, task, portable_spec, data.split(data.gate_split))
                checked = {name: original.compare(name, extra, blessing.result.metric) for name in formats}
            return _marked(Exported(formats=checked, blessed=all(one.check.passed for one in checked.values())), folder)

        code = [*task.code("metrics", "model"), *map(exports.FORMATS.reference, formats)]
        key = self.key(model.key, model.result.made, formats, checked_on, blessing.result.blessed, runs=code)
        return self.obtain(key, build)

    def describe(self, result: Exported, **artifacts: types.Artifact) -> None:
        artifacts["exports"].set_int_custom_property("blessed", int(result.blessed))


def _marked(result: Exported, folder: Path) -> Exported:
    (folder / ("INFRA_BLESSED" if result.blessed else "INFRA_NOT_BLESSED")).write_bytes(b"")  # as InfraValidator does
    return result


class Exporter(step.Component):
    """Inputs: `examples`, `model`, `blessing`. Output: `exports`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", "blessing")
