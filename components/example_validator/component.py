"""ExampleValidator: stops the run if nothing can be trained. The stock component only logs what it finds."""

import json
from pathlib import Path
from typing import Any

import tfx  # noqa: F401  # TFDV 1.16 imports a module that only `import tfx` provides
from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import statistics_pb2
from tfx import types
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.components.statistics_gen.component import FILE
from tfmill.core import exports, tasks
from tfmill.core.base.errors import InputError
from tfmill.core.formats import records
from tfmill.core.health import examine
from tfmill.core.store import reuse
from tfmill.core.tasks.serving import Convertible

_SKEW = 0.2  # how far a value's share may differ between splits without a warning


class Executor(step.Executor):
    STEP = "ExampleValidator"

    def produce(self, examples: reuse.Output, statistics: reuse.Output, health: reuse.Output) -> reuse.Output:
        examine.enforce(health.info["findings"], self.recipe.health)
        task, layout = tasks.restore(examples.info)
        scorer = task.scorer(layout)
        self.recipe.gate.check_names([*scorer.metrics(), *scorer.detail_names()])

        for name in self.recipe.export.formats:
            if not issubclass(task.serving, Convertible) or self.recipe.train.model == "forest":
                what = "A forest" if issubclass(task.serving, Convertible) else f"A model for {examples.info['task']}"
                raise InputError(f"{what} cannot be converted to {name}. Take it out of export.formats.")
            exports.get(name).prepare()

        def build(folder: Path) -> dict[str, Any]:
            data = records.Records.open(examples.folder)
            data.require_splits(self.recipe.data.group_by)
            notes = layout.review(data) + _anomalies(statistics, layout.SKEW_FEATURE, folder)
            return {"splits": data.splits[1:], "notes": notes}

        return reuse.obtain(self.folder(examples.key, statistics.key), build)

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        artifacts["anomalies"].split_names = json.dumps(output.info["splits"])


def _anomalies(statistics: reuse.Output, skew_feature: str | None, folder: Path) -> list[str]:
    """Holds the other splits against a schema of the training split."""
    train, *others = (
        statistics_pb2.DatasetFeatureStatisticsList.FromString((statistics.folder / FILE.format(s)).read_bytes())
        for s in statistics.info["splits"]
    )
    schema = validation_api.infer_schema(train, max_string_domain_size=0)
    for feature in schema.feature:
        feature.ClearField("bool_domain")  # inferred from the values 0 and 1, though a third class may follow
        if feature.name == skew_feature:
            feature.skew_comparator.infinity_norm.threshold = _SKEW
    (folder / "schema.pbtxt").write_text(str(schema), encoding="utf-8")
    notes = []
    for split, found in zip(statistics.info["splits"][1:], others, strict=True):
        anomalies = validation_api.validate_statistics(train, schema, serving_statistics=found)
        (folder / f"Split-{split}").mkdir(exist_ok=True)
        (folder / f"Split-{split}" / "SchemaDiff.pb").write_bytes(anomalies.SerializeToString())
        notes += [
            f"The shares of {'.'.join(skew.path.step)} differ between train and {split}, by up to {measured.value:.0%}."
            for skew in anomalies.drift_skew_info
            for measured in skew.skew_measurements
            if measured.value > _SKEW and found.datasets[0].num_examples >= 100
        ]
    return notes


class ExampleValidator(step.Component):
    """Inputs: `examples`, `statistics`, `health`. Output: `anomalies`."""

    SPEC_CLASS = step.spec(
        {
            "examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
            "health": standard_artifacts.ExampleAnomalies,
        },
        {"anomalies": standard_artifacts.ExampleAnomalies},
    )
    EXECUTOR_SPEC = step.runs(Executor)
