"""The pipeline for TFX's own command line on Vertex AI. TFMILL_RECIPE names a recipe with cloud.image and
cloud.pipeline_root.

    tfx pipeline create --engine=vertex --pipeline_path="$PWD/pipelines/tfx_vertex.py"
"""

import os

from tfmill.base.errors import exit_on_error
from tfmill.pipelines import recipe_files
from tfmill.pipelines.runners import managed, vertex

if __name__ == "__main__":
    with exit_on_error():
        recipe = recipe_files.load(os.environ.get("TFMILL_RECIPE"), None, {"cloud.runner": "vertex"})
        recipe = managed.prepared(recipe)
    vertex.tfx_runner(recipe).run(vertex.tfx_pipeline(recipe))
