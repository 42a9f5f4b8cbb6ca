"""TFX's LocalDagRunner, under a run id of ours, and with its steps sharing the models that they load."""

from typing import Any

from tfx.dsl.compiler import constants
from tfx.orchestration.local import local_dag_runner
from tfx.orchestration.portable import runtime_parameter_utils

from tfmill.io.savedmodel import handing_on


class RunnerWithId(local_dag_runner.LocalDagRunner):
    """Fills in the run's id before TFX does, which would take the time of day."""

    def __init__(self, run_id: str) -> None:
        super().__init__()
        self._run_id = run_id

    def run_with_ir(self, pipeline: Any, run_options: Any = None) -> None:
        parameters = {constants.PIPELINE_RUN_ID_PARAMETER_NAME: self._run_id}
        runtime_parameter_utils.substitute_runtime_parameter(pipeline, parameters)
        with handing_on.within_run():
            super().run_with_ir(pipeline, run_options)
