"""SchemaGen: the schema that the work folder keeps, or until there is one, a schema inferred from the statistics."""

from pathlib import Path

from tfmill.components import step
from tfmill.data.quality.schema import schemas
from tfmill.data.quality.schema import statistics as data_statistics
from tfmill.store.results import Schematized, Statistics
from tfmill.store.reuse import Output


class Executor(step.Executor[Schematized]):
    def produce(self, statistics: Output[Statistics]) -> Output[Schematized]:
        schema = schemas.current(self.run.workdir, data_statistics.read(statistics))

        def build(folder: Path) -> Schematized:
            file = folder / Schematized.FILE
            file.parent.mkdir(exist_ok=True)
            file.write_text(schema, encoding="utf-8")
            return Schematized()

        return self.obtain(self.key(schema), build)


class SchemaGen(step.Component):
    """Outputs the work folder's schema.pbtxt. Until the first push has written that, it infers a schema.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        statistics: From the StatisticsGen.

    Outputs:
        schema: The schema in TFDV's text format, which stock components read too.

    Example:
        schema_gen = components.SchemaGen(recipe, statistics=statistics_gen.outputs["statistics"])
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "statistics")
