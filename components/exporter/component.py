"""Exporter: writes what goes into assets.extra/, and checks each format against the SavedModel."""

from pathlib import Path

import numpy as np
from tfx import types

from tfmill import tasks
from tfmill.base import text
from tfmill.components import step
from tfmill.evaluation.stored_scores import StoredScores
from tfmill.io.savedmodel import handing_on
from tfmill.serving import exports, warm_up
from tfmill.serving.exports import base, from_model, parity
from tfmill.store.records import Records
from tfmill.store.results import CheckedExport, Converted, Evaluated, Exported, Trained
from tfmill.store.reuse import Output
from tfmill.store.versions import ModelInfo
from tfmill.tasks.task import BoundTask


class Executor(step.Executor[Exported]):
    def produce(
        self, examples: Output[Converted], model: Output[Trained], blessing: Output[Evaluated]
    ) -> Output[Exported]:
        task = tasks.restore(examples.result)
        is_blessed = blessing.result.blessed
        formats = sorted(self.recipe.export.formats) if is_blessed else []

        def build(folder: Path) -> Exported:
            records = Records.open(examples.folder)
            assets = folder / Exported.FOLDER
            assets.mkdir(parents=True, exist_ok=True)
            warm_up.write(task.modality, records.split("train"), assets)
            _write_labels(task.spec.class_names, assets)
            checked = _export_and_check(formats, task, model, records, blessing, assets)
            passed = is_blessed and all(export.check.passed for export in checked.values())
            (folder / ("INFRA_BLESSED" if passed else "INFRA_NOT_BLESSED")).write_bytes(b"")  # as InfraValidator does
            return Exported(formats=checked, blessed=passed)

        checked_on = None
        if formats:
            leaked_rows = np.flatnonzero(StoredScores.read(blessing.folder).is_leak).tolist()
            checked_on = [examples.result.content, blessing.result.metric, leaked_rows]
        code = [*task.code("metrics", "model"), *map(exports.FORMATS.reference, formats)]
        key = self.key(model.key, model.result.made, formats, checked_on, is_blessed, runs=code)
        return self.obtain(key, build)

    def describe(self, result: Exported, **artifacts: types.Artifact) -> None:
        artifacts["exports"].set_int_custom_property("blessed", int(result.blessed))


def _write_labels(class_names: list[str] | None, assets: Path) -> None:
    if class_names:
        lines = [f"{text.one_line(name)}\n" for name in class_names]
        (assets / "labels.txt").write_text("".join(lines), encoding="utf-8")


def _export_and_check(
    formats: list[str],
    task: BoundTask,
    model: Output[Trained],
    records: Records,
    blessing: Output[Evaluated],
    assets: Path,
) -> dict[str, CheckedExport]:
    """Writes each format to `assets`, and compares it with the SavedModel on the examples that the gate counted."""
    about = ModelInfo.part_of(records.description, tuned=model.result.tuned)
    portable_spec = from_model.spec_of(task, about) if formats else None
    if not portable_spec:
        return {}
    saved_model = model.folder / Trained.MODEL
    portable = from_model.of_saved_model(saved_model, task, about, records.split("train"))
    for name in formats:
        base.write(name, portable, assets)
    held_out = records.split(records.gate_split).where(~StoredScores.read(blessing.folder).is_leak)
    with handing_on.opened(saved_model) as session:
        original = parity.ParityChecker(session, task, portable_spec, held_out)
        return {name: original.compare(name, assets, blessing.result.metric) for name in formats}


class Exporter(step.Component):
    """Converts a blessed model to the recipe's `export.formats`, and checks that each predicts as the SavedModel does.

    It also writes TF Serving's warm-up requests and the class names. A model that the gate refused is not converted.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        model: From the Trainer.
        blessing: From the Evaluator.

    Outputs:
        exports: The files for the model's assets.extra/. It is an `InfraBlessing`, blessed if the model and all its
            formats passed, so the stock Pusher takes it as `infra_blessing`.

    Example:
        exporter = components.Exporter(recipe, examples=examples, **trainer.outputs, **evaluator.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", "blessing")
