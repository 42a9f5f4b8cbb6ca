"""StatisticsGen: TFDV statistics of the light features. The stock component would read every pixel for nothing."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import tfx  # noqa: F401  # TFDV 1.16 imports a module that only `import tfx` provides
from tensorflow_data_validation.statistics import stats_impl, stats_options

from tfmill.components import step
from tfmill.core.formats.records import PLUMBING, Records
from tfmill.core.store.results import Converted, Statistics
from tfmill.core.store.reuse import Output


class Executor(step.Executor[Statistics]):
    def produce(self, examples: Output[Converted]) -> Output[Statistics]:
        def build(folder: Path) -> Statistics:
            data = Records.open(examples.folder)
            for split in data.splits:
                light = data.split(split).table.drop_columns(list(PLUMBING))
                offsets = np.arange(light.num_rows + 1)
                lists = [pa.ListArray.from_arrays(offsets, column.combine_chunks()) for column in light.columns]
                batch = pa.RecordBatch.from_arrays(lists, light.column_names)
                statistics = stats_impl.generate_statistics_in_memory(batch, stats_options.StatsOptions())
                (file := folder / Statistics.FILE.format(split)).parent.mkdir(exist_ok=True)
                file.write_bytes(statistics.SerializeToString())
            return Statistics(splits=data.splits)

        return self.obtain(self.key(examples.key), build)


class StatisticsGen(step.Component):
    """Input: `examples`. Output: `statistics`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples")
