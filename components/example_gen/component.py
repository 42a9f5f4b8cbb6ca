"""ExampleGen: detects the layout of raw files, and converts them to sharded TFRecords on Beam."""

import json
from pathlib import Path
from typing import Any

from tfx import types
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core.conversion import convert, whole
from tfmill.core.sources import fetch
from tfmill.core.store import reuse, versions


class Executor(step.Executor):
    STEP = "ExampleGen"

    def produce(self) -> reuse.Output:
        data, ignore = self.recipe.data, [str(self.workdir.root)]
        version = versions.latest(self.workdir.serving)
        serving = {key: version.card[key] for key in ("task", "layout")} if version else None
        conversion = convert.Conversion(
            data, ignore, "Split-", serving, self.recipe.gate.baseline == "none", self.recipe.beam
        )
        fingerprint = fetch.fingerprint(data, ignore)
        inputs = reuse.key(fingerprint, data.shaping())

        def build(folder: Path) -> dict[str, Any]:
            description = whole.run(conversion, folder, fingerprint, self.workdir.spans)
            return description | {"inputs": inputs, "fingerprint": fingerprint}

        # Records made before the serving model existed are still right if it took its layout from them.
        folder = self.earlier(
            lambda info: info["inputs"] == inputs and {key: info[key] for key in ("task", "layout")} == serving
        )
        output = reuse.obtain(folder or self.folder(inputs, serving), build)
        convert.check_skipped(output.info, data.max_skipped)
        return output

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        artifacts["examples"].split_names = json.dumps(list(output.info["examples"]))


class ExampleGen(step.Component):
    """Output: `examples`."""

    SPEC_CLASS = step.spec({}, {"examples": standard_artifacts.Examples})
    EXECUTOR_SPEC = step.runs(Executor)
