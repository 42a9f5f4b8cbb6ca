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
            data, features = Records.open(examples.folder), task.preprocessing.features()
            light = data.everything.table.column_names
            heavy = [name for name, dtype in features.items() if dtype.name == "string" and name not in light]
            for split in data.splits:
                (file := folder / Statistics.FILE.format(split)).parent.mkdir(exist_ok=True)
                file.write_bytes(statistics.of(data.shards(split), heavy).SerializeToString())
            return Statistics(splits=data.splits)

        return self.obtain(self.key(examples.key, runs=task.code("preprocessing")), build)


class StatisticsGen(step.Component):
    """Input: `examples`. Output: `statistics`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples")
