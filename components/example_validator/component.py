"""ExampleValidator: stops the run if nothing can be trained, and validates the data against the schema."""

from pathlib import Path

from tfmill import tasks
from tfmill.components import step
from tfmill.data.quality import health_checks
from tfmill.data.quality.schema import anomalies, schemas
from tfmill.data.quality.schema import statistics as data_statistics
from tfmill.evaluation import slicing
from tfmill.serving import exports
from tfmill.store.records import Records
from tfmill.store.results import Converted, Examined, Statistics, Validated
from tfmill.store.reuse import Output
from tfmill.tasks import metrics
from tfmill.tasks.task import BoundTask


class Executor(step.Executor[Validated]):
    def produce(
        self,
        examples: Output[Converted],
        statistics: Output[Statistics],
        health: Output[Examined],
        schema: Path | None = None,
    ) -> Output[Validated]:
        health_checks.enforce(health.result.findings, self.recipe.health)
        task = tasks.restore(examples.result)
        records = Records.open(examples.folder)
        split_statistics = data_statistics.read(statistics)
        self._check_recipe(task, records)
        schema_text = schemas.read(schema) if schema else schemas.current(self.run.workdir, split_statistics)

        def build(folder: Path) -> Validated:
            records.require_splits()
            target = task.spec.target
            notes = target.review(records)
            split_anomalies = anomalies.against_schema(split_statistics, schemas.parsed(schema_text))
            violations = anomalies.misfits(split_anomalies, self._schema_name(schema_text))
            notes += anomalies.between_splits(split_statistics, target.CLASS_COLUMN, split_anomalies)
            notes += anomalies.of_file_formats(records)
            anomalies.write(split_anomalies, folder)
            (folder / Validated.SCHEMA).write_text(schema_text, encoding="utf-8")
            return Validated(splits=records.splits, notes=notes + violations, misfits=violations)

        output = self.obtain(self.key(examples.key, statistics.key, schema_text, runs=task.code()), build)
        if output.result.misfits:
            health_checks.enforce({"schema": " ".join(output.result.misfits)}, self.recipe.health)
        return output

    def _check_recipe(self, task: BoundTask, records: Records) -> None:
        """Refuses now the settings that would otherwise fail only after training."""
        choices = task.definition.choices._replace(metrics=metrics.names(task.metrics))
        choices.check(self.recipe, f" for {task.spec.task}")
        for name in self.recipe.export.formats:
            exports.FORMATS.get(name).prepare()
        slicing.of(records, self.recipe.gate.slices)

    def _schema_name(self, schema_text: str) -> str:
        """What messages call the schema."""
        file = self.run.workdir.schema
        is_work_folders = file.exists() and schemas.read(file) == schema_text
        return f"the work folder's {file.name}" if is_work_folders else "the schema"


class ExampleValidator(step.Component):
    """Validates the data against the schema, and the recipe against the data, before anything is trained.

    It stops the run if a split is missing, if a setting does not fit the task, or for a finding that `health.stop_on`
    names. Other problems become warnings.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        statistics: From the StatisticsGen.
        health: From DataHealth.
        schema: Optional, such as from the stock ImportSchemaGen. It takes the place of the work folder's schema.

    Outputs:
        anomalies: TFDV's `Anomalies` for each split.

    Example:
        validator = components.ExampleValidator(recipe, examples=examples, **statistics_gen.outputs, **health.outputs)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "statistics", "health", optional=["schema"])
