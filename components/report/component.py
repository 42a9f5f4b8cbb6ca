"""Report: the last step. It writes the run's summary and report, and calls the webhook."""

from tfmill.base.errors import Refused
from tfmill.components import step
from tfmill.report import closing
from tfmill.store.results import Exported, Reported
from tfmill.store.reuse import Output


class Executor(step.Executor[Reported]):
    def produce(self, exports: Output[Exported]) -> Output[Reported]:
        summary = closing.close(self.run)
        if summary.status == "refused" and self.is_managed and self.recipe.cloud.fail_on_refusal:
            raise Refused("; ".join(summary.failed_checks))
        return Output(self.run.folder, Reported(report=summary.report), cached=False)


class Report(step.Component):
    """Ends the run: writes its summary and HTML report, calls the webhook, and clears old outputs.

    On Vertex AI or Kubeflow, it fails the run after a refusal if `cloud.fail_on_refusal` is set.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        exports: From the Exporter.

    Outputs:
        report: The run's folder, with summary.json and report.html.

    Example:
        report = components.Report(recipe, **exporter.outputs)
        report.add_upstream_node(pusher)  # so that it waits for the push
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "exports")
