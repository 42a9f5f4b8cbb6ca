"""StatisticsGen: TFDV statistics of the light features. The stock component would read every pixel for nothing."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tfx  # noqa: F401  # TFDV 1.16 imports a module that only `import tfx` provides
from tensorflow_data_validation.statistics import stats_impl, stats_options
from tfx import types
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core.formats import records
from tfmill.core.store import reuse

FILE = "Split-{}/FeatureStats.pb"


class Executor(step.Executor):
    STEP = "StatisticsGen"

    def produce(self, examples: reuse.Output) -> reuse.Output:
        def build(folder: Path) -> dict[str, Any]:
            data = records.Records.open(examples.folder)
            for split in data.splits:
                light = data.split(split).table.drop_columns(list(records.PLUMBING))
                offsets = np.arange(light.num_rows + 1)
                lists = [pa.ListArray.from_arrays(offsets, column.combine_chunks()) for column in light.columns]
                statistics = stats_impl.generate_statistics_in_memory(
                    pa.RecordBatch.from_arrays(lists, light.column_names), stats_options.StatsOptions()
                )
                (folder / FILE.format(split)).parent.mkdir(exist_ok=True)
                (folder / FILE.format(split)).write_bytes(statistics.SerializeToString())
            return {"splits": data.splits}

        return reuse.obtain(self.folder(examples.key), build)

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        artifacts["statistics"].split_names = json.dumps(output.info["splits"])


class StatisticsGen(step.Component):
    """Input: `examples`. Output: `statistics`."""

    SPEC_CLASS = step.spec(
        {"examples": standard_artifacts.Examples}, {"statistics": standard_artifacts.ExampleStatistics}
    )
    EXECUTOR_SPEC = step.runs(Executor)
