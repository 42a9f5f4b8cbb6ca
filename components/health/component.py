"""DataHealth: looks for blank examples, copies, conflicting labels, leaks and drift."""

from pathlib import Path
from typing import Any

from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core.base import files
from tfmill.core.formats import records
from tfmill.core.health import examine
from tfmill.core.store import reuse

FILE = "health.json"


class Executor(step.Executor):
    STEP = "DataHealth"

    def produce(self, examples: reuse.Output) -> reuse.Output:
        def build(folder: Path) -> dict[str, Any]:
            health = examine.examine(records.Records.open(examples.folder), self.recipe.health.near_copies)
            files.write_json(folder / FILE, health | {"format": 1})
            notes = [
                text for kind, text in health["findings"].items() if kind != "unreadable"
            ]  # ExampleGen lists those
            return {"findings": health["findings"], "notes": notes}

        return reuse.obtain(self.folder(examples.key, self.recipe.health.near_copies), build)


class DataHealth(step.Component):
    """Input: `examples`. Output: `health`."""

    SPEC_CLASS = step.spec({"examples": standard_artifacts.Examples}, {"health": standard_artifacts.ExampleAnomalies})
    EXECUTOR_SPEC = step.runs(Executor)
