"""StatisticsGen: TFDV's statistics of the records. The stock component would count each image as a word."""

from pathlib import Path

from tfmill import tasks
from tfmill.components import step
from tfmill.data.quality.schema import statistics
from tfmill.store.records import Records
from tfmill.store.results import Converted, Statistics
from tfmill.store.reuse import Output


class Executor(step.Executor[Statistics]):
    def produce(self, examples: Output[Converted]) -> Output[Statistics]:
        task = tasks.restore(examples.result)

        def build(folder: Path) -> Statistics:
            records = Records.open(examples.folder)
            # The index has a column for each short text, so the other strings hold pixels or samples.
            index_columns = records.everything.table.column_names
            binary_features = [
                name
                for name, dtype in task.preprocessing.features().items()
                if dtype.name == "string" and name not in index_columns
            ]
            for split in records.splits:
                file = folder / Statistics.FILE.format(split)
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(statistics.of_split(records, split, binary_features).SerializeToString())
            return Statistics(splits=records.splits)

        return self.obtain(self.key(examples.key, runs=task.code("preprocessing")), build)


class StatisticsGen(step.Component):
    """Computes the statistics of each split's features. Images and audio are counted as bytes, not as text.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.

    Outputs:
        statistics: TFDV's statistics of each split, which the stock SchemaGen and ExampleValidator can read.

    Example:
        statistics_gen = components.StatisticsGen(recipe, examples=examples)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples")
