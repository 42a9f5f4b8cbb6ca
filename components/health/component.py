"""DataHealth: looks for blank examples, copies, conflicting labels, leaks and drift."""

from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.components import step
from tfmill.data.quality import examine
from tfmill.data.quality.schema import anomalies
from tfmill.store.records import Records
from tfmill.store.results import Converted, Examined
from tfmill.store.reuse import Output


class Executor(step.Executor[Examined]):
    def produce(self, examples: Output[Converted]) -> Output[Examined]:
        def build(folder: Path) -> Examined:
            health, leaked = examine.examine(Records.open(examples.folder), self.recipe.health.near_copies)
            health.write(folder / health.FILE)
            notes = [text for kind, text in health.findings.items() if kind != "unreadable"]  # ExampleGen lists those
            caveats = [text for kind, text in health.findings.items() if kind in examine.BEAR_ON_THE_VERDICT]
            with (folder / Examined.LEAKED).open("wb") as stream:
                np.save(stream, leaked)
            anomalies.write(
                dict.fromkeys(splits := examples.result.splits, anomalies.of_findings(health.findings)), folder
            )
            return Examined(splits=splits, findings=health.findings, notes=notes, caveats=caveats)

        task = tasks.restore(examples.result)
        key = self.key(examples.key, self.recipe.health.near_copies, runs=task.code())
        return self.obtain(key, build)


class DataHealth(step.Component):
    """Input: `examples`. Output: `health`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples")
