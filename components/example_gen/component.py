"""ExampleGen: detects the layout of raw files, and converts them to sharded TFRecords on Beam."""

import json

from tfx import types

from tfmill.components import step
from tfmill.data.records import ingesting
from tfmill.store import lineage, publishing
from tfmill.store.results import Converted
from tfmill.store.reuse import Output


class Executor(step.Executor[Converted]):
    def produce(self) -> Output[Converted]:
        publishing.recover(self.run.workdir)  # before any step looks at what is being served
        return ingesting.ingest(self.run, self.recipe.data)

    def describe(self, result: Converted, **artifacts: types.Artifact) -> None:
        super().describe(result, **artifacts)
        artifacts["examples"].set_string_custom_property(lineage.SPANS, json.dumps([one.name for one in result.spans]))


class ExampleGen(step.Component):
    """Output: `examples`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor)
