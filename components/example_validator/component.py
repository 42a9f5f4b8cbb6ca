"""ExampleValidator: stops the run if nothing can be trained, and holds the data against the schema."""

from pathlib import Path

from tfmill import tasks
from tfmill.components import step
from tfmill.data.quality import examine
from tfmill.data.quality.schema import anomalies, schemas
from tfmill.data.quality.schema import statistics as figures
from tfmill.evaluation import slicing
from tfmill.serving import exports
from tfmill.store.records import Records
from tfmill.store.results import Converted, Examined, Statistics, Validated
from tfmill.store.reuse import Output
from tfmill.tasks import metrics


class Executor(step.Executor[Validated]):
    def produce(
        self,
        examples: Output[Converted],
        statistics: Output[Statistics],
        health: Output[Examined],
        schema: Path | None = None,
    ) -> Output[Validated]:
        examine.enforce(health.result.findings, self.recipe.health)
        task = tasks.restore(examples.result)
        layout = task.spec
        data, found = Records.open(examples.folder), figures.read(statistics)
        choices = task.definition.choices._replace(metrics=metrics.names(task.metrics))
        choices.check(self.recipe, f" for {examples.result.task}")
        for name in self.recipe.export.formats:
            exports.FORMATS.get(name).prepare()
        slicing.of(data, self.recipe.gate.slices)
        kept = self.run.workdir.schema
        text = schemas.read(schema) if schema else schemas.current(self.run.workdir, found)

        def build(folder: Path) -> Validated:
            data.require_splits()
            notes, by_split = layout.target.review(data), anomalies.against_schema(found, schemas.parsed(text))
            is_kept = kept.exists() and schemas.read(kept) == text
            misfits = anomalies.misfits(by_split, f"the work folder's {kept.name}" if is_kept else "the schema")
            notes += [
                *anomalies.between_splits(found, layout.target.CLASS_COLUMN, by_split),
                *anomalies.of_file_formats(data),
            ]
            anomalies.write(by_split, folder)
            (folder / Validated.SCHEMA).write_text(text, encoding="utf-8")
            return Validated(splits=data.splits, notes=notes + misfits, misfits=misfits)

        output = self.obtain(self.key(examples.key, statistics.key, text, runs=task.code()), build)
        if misfits := output.result.misfits:
            examine.enforce({"schema": " ".join(misfits)}, self.recipe.health)
        return output


class ExampleValidator(step.Component):
    """Inputs: `examples`, `statistics`, `health`, and in place of the work folder's, `schema`. Output: `anomalies`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "statistics", "health", optional=["schema"])
