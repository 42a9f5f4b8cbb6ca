"""The pipeline for TFX's own command line on Vertex AI. TFMILL_RECIPE names a recipe with cloud.image and
cloud.pipeline_root.

    tfx pipeline create --engine=vertex --pipeline_path="$PWD/pipelines/tfx_vertex.py"
"""

import os
import sys

from tfmill.core.base.errors import TfmillError
from tfmill.pipelines import recipe_files
from tfmill.pipelines.runners import managed, vertex

if __name__ == "__main__":
    try:
        recipe = managed.prepared(recipe_files.load(os.environ.get("TFMILL_RECIPE"), None, {"cloud.runner": "vertex"}))
    except TfmillError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    vertex.tfx_runner(recipe).run(vertex.tfx_pipeline(recipe))
