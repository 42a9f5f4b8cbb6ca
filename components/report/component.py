"""Report: the last step. It writes the run's summary and report, and calls the webhook."""

from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core.base.errors import Refused
from tfmill.core.report import closing
from tfmill.core.store import reuse


class Executor(step.Executor):
    STEP = "Report"

    def produce(self, exports: reuse.Output) -> reuse.Output:
        result = closing.close(self.recipe, self.run_id)
        if result["status"] == "refused" and self.is_managed and self.recipe.cloud.fail_on_refusal:
            raise Refused("; ".join(check["text"] for check in result["checks"] if not check["passed"]))
        return reuse.Output(self.workdir.run(self.run_id), {"report": result["report"]}, cached=False)


class Report(step.Component):
    """Input: `exports`. Output: `report`. Make it wait for a Pusher with `add_upstream_node`."""

    SPEC_CLASS = step.spec({"exports": standard_artifacts.InfraBlessing}, {"report": standard_artifacts.ModelRun})
    EXECUTOR_SPEC = step.runs(Executor)
