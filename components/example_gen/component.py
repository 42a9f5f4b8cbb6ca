"""ExampleGen: detects the layout of raw files, and converts them to sharded TFRecords on Beam."""

import dataclasses
from pathlib import Path

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.conversion import convert, spanning
from tfmill.core.conversion.holding_out import Splitter
from tfmill.core.formats import plan
from tfmill.core.sources import fetch
from tfmill.core.store import reuse, versions
from tfmill.core.store.results import Converted
from tfmill.core.store.reuse import Output


class Executor(step.Executor[Converted]):
    def produce(self) -> Output[Converted]:
        data, workdir = self.recipe.data, self.run.workdir
        version, ignore = versions.latest(workdir.serving), [str(workdir.root)]
        serving = tasks.restore(version.card)[1] if version else None
        may_start_over = self.recipe.gate.baseline == "none"
        splitter = Splitter(self.recipe.health.near_copies, version)
        in_detail = self.recipe.train.may_be_pretrained
        conversion = convert.Conversion(
            data, ignore, "Split-", serving, may_start_over, self.recipe.beam, splitter=splitter, in_detail=in_detail
        )
        fingerprint = fetch.fingerprint(data, ignore)
        inputs = self.key(fingerprint, data.shaping(), splitter.near_copies, runs=convert.plugged_in())

        def build(folder: Path) -> Converted:
            description = spanning.convert_all(conversion, folder, fingerprint, workdir.spans)
            return Converted(**description.plain(), inputs=inputs, fingerprint=fingerprint)

        # Records made before the serving model existed are still right if it took its layout from them.
        remembered = conversion.remembered
        key = self.earlier(lambda result: result.inputs == inputs and tasks.restore(result)[1] == remembered)
        plan.show_beside_spans(beside := fetch.beside_spans(data))
        output = self.obtain(key or reuse.key(inputs, repr(serving)), build)
        if output.cached:
            output.result.show()
        convert.check_skipped(output.result, data.max_skipped)
        output.result.tell()
        return dataclasses.replace(output, result=output.result.beside(beside))


class ExampleGen(step.Component):
    """Output: `examples`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor)
