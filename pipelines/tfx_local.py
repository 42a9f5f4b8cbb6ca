"""The pipeline for TFX's own command line. TFMILL_RECIPE names a recipe or data, and TFMILL_WORKDIR the work folder.

tfx pipeline create --engine=local --pipeline_path="$PWD/pipelines/tfx_local.py"
tfx run create --engine=local --pipeline_name=digits
"""

import os
import sys
from typing import Any

from tfx.orchestration.local import local_dag_runner

from tfmill.base.errors import Refused, exit_on_error
from tfmill.config.recipe import Recipe
from tfmill.pipelines import dag, failures, recipe_files
from tfmill.pipelines.runners import local, local_dag
from tfmill.store.summary import Summary


class Runner(local_dag_runner.LocalDagRunner):
    """`tfx pipeline create` replaces `run`, so the lock and the summary belong below it."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self._recipe = recipe

    def run_with_ir(self, pipeline: Any, run_options: Any = None) -> None:
        def launch(run_id: str) -> None:
            local_dag.RunnerWithId(run_id).run_with_ir(pipeline)

        result = local.run(self._recipe, launch=launch)
        if isinstance(result, Summary):
            print(result.status, result.model or "", *(check.text for check in result.checks), sep="\n")
        if result.status == "refused":
            sys.exit(Refused.exit_status)


def main() -> None:
    with exit_on_error():
        target = os.environ.get("TFMILL_RECIPE")
        workdir = os.environ.get("TFMILL_WORKDIR")
        with failures.loading(target, workdir, {}):
            recipe = recipe_files.load(target, workdir, {})
            pipeline = dag.local_pipeline(recipe)
        Runner(recipe).run(pipeline)


if __name__ == "__main__":
    main()
