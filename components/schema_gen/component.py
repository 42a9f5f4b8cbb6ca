"""SchemaGen: the schema that the work folder keeps, or until there is one, a schema inferred from the statistics."""

from pathlib import Path

from tfmill.components import step
from tfmill.data.quality.schema import schemas
from tfmill.data.quality.schema import statistics as figures
from tfmill.store.results import Schematized, Statistics
from tfmill.store.reuse import Output


class Executor(step.Executor[Schematized]):
    def produce(self, statistics: Output[Statistics]) -> Output[Schematized]:
        schema = schemas.current(self.run.workdir, figures.read(statistics))

        def build(folder: Path) -> Schematized:
            (file := folder / Schematized.FILE).parent.mkdir(exist_ok=True)
            file.write_text(schema, encoding="utf-8")
            return Schematized()

        return self.obtain(self.key(schema), build)


class SchemaGen(step.Component):
    """Input: `statistics`. Output: `schema`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "statistics")
