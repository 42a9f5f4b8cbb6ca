"""The libraries that `processes.fork` has loaded already. It leaves tfmill out, as a test may run another copy."""

import gc
import importlib
import sys

_LIBRARIES = (
    "keras",
    "tfx.v1",
    "tfx.orchestration.kubeflow.v2.container.kubeflow_v2_entrypoint_utils",
    "tensorflow_transform.beam",
    "scipy.optimize",
    "scipy.stats",
    "sklearn.metrics",
)

gc.disable()
for _name in _LIBRARIES:
    importlib.import_module(_name)
gc.freeze()  # or each child's collector would go through these objects, and copy their pages
gc.enable()

# The last two read their settings from the environment as they are imported, and each child has its own.
assert not {"tfmill", "fsspec", "huggingface_hub.constants"} & sys.modules.keys()
