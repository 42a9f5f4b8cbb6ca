"""Exporter: writes what goes into assets.extra/, and runs each format against the SavedModel."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core import exports, tasks
from tfmill.core.base import files, text
from tfmill.core.evaluation import comparing, warm_up
from tfmill.core.exports import base
from tfmill.core.formats import records
from tfmill.core.formats.served import Served
from tfmill.core.store import reuse
from tfmill.core.tasks.serving import Convertible
from tfmill.core.training import saving

FOLDER = "assets.extra"


class Executor(step.Executor):
    STEP = "Exporter"

    def produce(self, examples: reuse.Output, model: reuse.Output, blessing: reuse.Output) -> reuse.Output:
        formats = sorted(self.recipe.export.formats) if blessing.info["blessed"] else []
        checked_on = [examples.info["content"], blessing.info["metric"]] if formats else None

        def build(folder: Path) -> dict[str, Any]:
            data, (task, layout) = records.Records.open(examples.folder), tasks.restore(examples.info)
            serving, extra = task.serving(layout), folder / FOLDER
            extra.mkdir(parents=True, exist_ok=True)
            warm_up.write(serving, data.split("train"), extra)
            if names := layout.names():
                lines = (text.printable(name).replace("\n", "\\n") + "\n" for name in names)
                (extra / "labels.txt").write_text("".join(lines), encoding="utf-8")
            if not formats or not isinstance(serving, Convertible):
                return {"formats": {}}
            loaded = tf.saved_model.load(str(files.local(model.folder / saving.FOLDER)))
            portable = saving.portable(getattr(loaded, saving.PORTABLE), serving, data, model.info["tuned"])
            held_out, results = data.split(data.gate_split), {}
            with Served(model.folder / saving.FOLDER) as served:
                for name in formats:
                    base.write(name, format := exports.get(name), portable, extra)
                    results[name] = comparing.compare(
                        name, format, extra, served, serving, task.scorer(layout), held_out, blessing.info["metric"]
                    )
            return {"formats": results}

        return reuse.obtain(self.folder(model.key, formats, checked_on), build)


class Exporter(step.Component):
    """Inputs: `examples`, `model`, `blessing`. Output: `exports`."""

    SPEC_CLASS = step.spec(
        {
            "examples": standard_artifacts.Examples,
            "model": standard_artifacts.Model,
            "blessing": standard_artifacts.ModelBlessing,
        },
        {"exports": standard_artifacts.InfraBlessing},
    )
    EXECUTOR_SPEC = step.runs(Executor)
