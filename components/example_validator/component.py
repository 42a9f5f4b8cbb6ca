"""ExampleValidator: stops the run if nothing can be trained. The stock component only logs what it finds."""

from pathlib import Path

import tfx  # noqa: F401  # TFDV 1.16 imports a module that only `import tfx` provides
from tensorflow_data_validation.api import validation_api
from tensorflow_metadata.proto.v0 import statistics_pb2

from tfmill.components import step
from tfmill.core import exports, tasks
from tfmill.core.formats.records import Records
from tfmill.core.health import examine
from tfmill.core.store.results import Converted, Examined, Statistics, Validated
from tfmill.core.store.reuse import Output

_SKEW = 0.2  # how far a value's share may differ between splits without a warning
_MOST_VALUES = 1000  # that TFDV's statistics list


class Executor(step.Executor[Validated]):
    def produce(
        self, examples: Output[Converted], statistics: Output[Statistics], health: Output[Examined]
    ) -> Output[Validated]:
        examine.enforce(health.result.findings, self.recipe.health)
        task, layout = tasks.restore(examples.result)
        scorer = task.scorer(layout)
        choices = task.choices._replace(metrics=[*scorer.metrics(), *scorer.detail_names()])
        choices.check(self.recipe, f" for {examples.result.task}")
        for name in self.recipe.export.formats:
            exports.FORMATS.get(name).prepare()

        def build(folder: Path) -> Validated:
            data = Records.open(examples.folder)
            data.require_splits(self.recipe.data.group_by)
            notes = layout.review(data) + _anomalies(statistics, layout.SKEW_FEATURE, folder)
            return Validated(splits=data.splits[1:], notes=notes)

        return self.obtain(self.key(examples.key, statistics.key, runs=task.code()), build)


def _anomalies(statistics: Output[Statistics], skew_feature: str | None, folder: Path) -> list[str]:
    """Holds the other splits against a schema of the training split."""
    stored = (statistics.folder / Statistics.FILE.format(split) for split in statistics.result.splits)
    train, *others = (statistics_pb2.DatasetFeatureStatisticsList.FromString(file.read_bytes()) for file in stored)
    schema = validation_api.infer_schema(train, max_string_domain_size=0)
    seen = {one.path.step[0]: one.string_stats for one in train.datasets[0].features}
    for feature in schema.feature:
        feature.ClearField("bool_domain")  # inferred from the values 0 and 1, though a third class may follow
        if feature.name == skew_feature:
            feature.skew_comparator.infinity_norm.threshold = _SKEW
        if feature.name in (skew_feature, "format") and seen[feature.name].unique <= _MOST_VALUES:
            feature.string_domain.value.extend(bucket.label for bucket in seen[feature.name].rank_histogram.buckets)
            feature.distribution_constraints.min_domain_mass = 1 if feature.name == skew_feature else 1 - _SKEW
    (folder / Validated.SCHEMA).write_text(str(schema), encoding="utf-8")
    notes = []
    for split, found in zip(statistics.result.splits[1:], others, strict=True):
        anomalies = validation_api.validate_statistics(found, schema, serving_statistics=train)
        (file := folder / Validated.ANOMALIES.format(split)).parent.mkdir(exist_ok=True)
        file.write_bytes(anomalies.SerializeToString())
        notes += [
            f"The {split} split does not fit the training split's schema in {name}: {reason.description.strip()} "
            "Give the splits the same kinds of example."
            for name, anomaly in sorted(anomalies.anomaly_info.items())
            for reason in anomaly.reason
            if reason.type != anomaly.COMPARATOR_L_INFTY_HIGH
        ]
        notes += [
            f"The shares of {'.'.join(skew.path.step)} differ between train and {split}, by up to "
            f"{measured.value:.0%}. Go by a score that weighs them equally, such as gate.metric=balanced_accuracy."
            for skew in anomalies.drift_skew_info
            for measured in skew.skew_measurements
            if measured.value > _SKEW and found.datasets[0].num_examples >= 100
        ]
    return notes


class ExampleValidator(step.Component):
    """Inputs: `examples`, `statistics`, `health`. Output: `anomalies`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "statistics", "health")
