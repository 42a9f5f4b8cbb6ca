"""ExampleGen: detects the format of raw files, and converts them to sharded TFRecords on Beam."""

import json
import time

from tfx import types

from tfmill.components import step
from tfmill.components.example_gen import head_start
from tfmill.data.records import ingestion
from tfmill.store import lineage, publishing
from tfmill.store.results import Converted
from tfmill.store.reuse import Output


class Executor(step.Executor[Converted]):
    def produce(self) -> Output[Converted]:
        ingested = head_start.collect()
        if ingested:
            self.started = time.monotonic() - ingested.seconds
            return ingested.output
        publishing.recover(self.run.workdir)  # before any step looks at what is being served
        return ingestion.ingest(self.run, self.recipe.data)

    def describe(self, result: Converted, **artifacts: types.Artifact) -> None:
        super().describe(result, **artifacts)
        span_names = [span.name for span in result.spans]
        artifacts["examples"].set_string_custom_property(lineage.SPANS, json.dumps(span_names))


class ExampleGen(step.Component):
    """Reads the recipe's `data.path`, splits it, and converts it to TFRecords. Unchanged data is not converted again.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.

    Outputs:
        examples: Shards of `tf.train.Example`, in a folder for each split.

    Example:
        example_gen = components.ExampleGen(tfmill.load_recipe("photos", workdir="work"))
        examples = example_gen.outputs["examples"]
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor)
