"""DataHealth: looks for blank examples, duplicates, conflicting labels, leakage and drift."""

from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.components import step
from tfmill.data.quality import health_checks
from tfmill.data.quality.schema import anomalies
from tfmill.store.records import Records
from tfmill.store.results import Converted, Examined
from tfmill.store.reuse import Output


class Executor(step.Executor[Examined]):
    def produce(self, examples: Output[Converted]) -> Output[Examined]:
        near_copies = self.recipe.health.near_copies

        def build(folder: Path) -> Examined:
            health, leaked_digests = health_checks.check(Records.open(examples.folder), near_copies)
            findings = health.findings
            splits = examples.result.splits
            health.write(folder / health.FILE)
            with (folder / Examined.LEAKED).open("wb") as stream:
                np.save(stream, leaked_digests)
            anomalies.write(dict.fromkeys(splits, anomalies.of_findings(findings)), folder)
            notes = [text for kind, text in findings.items() if kind != "unreadable"]  # ExampleGen lists those
            caveats = [text for kind, text in findings.items() if kind in health_checks.CAVEAT_KINDS]
            return Examined(splits=splits, findings=findings, notes=notes, caveats=caveats)

        task = tasks.restore(examples.result)
        return self.obtain(self.key(examples.key, near_copies, runs=task.code()), build)


class DataHealth(step.Component):
    """Checks the data for blank examples, duplicates, conflicting labels, leakage, class imbalance and drift.

    It only reports. The ExampleValidator stops the run for the findings that `health.stop_on` names, and the Evaluator
    leaves the leaked examples out of its scores.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.

    Outputs:
        health: The findings, in health.json and as TFDV's `Anomalies`.

    Example:
        health = components.DataHealth(recipe, examples=examples)
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples")
