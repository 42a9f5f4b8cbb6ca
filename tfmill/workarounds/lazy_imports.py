"""Defers what TensorFlow 2.21, Keras 3, Beam 2.73 and TFX 1.21 import for features that tfmill never uses.

They import IPython, scikit-learn, pyplot, Google's cloud clients and all of TFX's stock components as they load, which
takes a third of their time. Each importer below gets a stand-in, which imports the real thing when it is first used.
No stand-in enters `sys.modules`, so any other import of the same module is an ordinary one.
"""

import builtins
import contextlib
import pkgutil
import sys
import types
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

# An importer must use each name only to call it or to look up its attributes, and bind a dotted `import a.b` with `as`.
DEFERRED = {
    "apache_beam.io.gcp.bigquery": {"google.cloud.bigquery_storage_v1"},
    "apache_beam.io.gcp.bigquery_tools": {"google.cloud.bigquery"},
    "apache_beam.io.gcp.pubsub": {"google.cloud.pubsub"},
    "keras": {"keras.wrappers"},
    "keras._tf_keras.keras": {"keras.wrappers"},
    "keras.src.saving.file_editor": {"IPython"},
    "keras.src.visualization.plot_bounding_box_gallery": {"matplotlib.patches"},
    "keras.src.visualization.plot_image_gallery": {"matplotlib.pyplot"},
    "tensorflow.python.distribute.cluster_resolver.gce_cluster_resolver": {
        "googleapiclient.discovery",
        "oauth2client.client.GoogleCredentials",
    },
    "tensorflow.python.tpu.client.client": {"googleapiclient.discovery", "oauth2client.client"},
    "tensorflow_data_validation.utils.display_util": {"IPython.display.display", "IPython.display.HTML"},
    "tf_keras.src.preprocessing.image": {"scipy.linalg", "scipy.ndimage"},
}
# These get an ImportError for a module that nobody has loaded, and then come to the same result without it.
WITHHELD = {
    "apache_beam.utils.interactive_utils": {"IPython.get_ipython"},  # to ask whether it runs in a notebook
    # For three constants, of which they have copies.
    "tfx.dsl.input_resolution.strategies.latest_blessed_model_strategy": {"tfx.components.evaluator.constants"},
    "tfx.dsl.input_resolution.strategies.span_range_strategy": {"tfx.components.example_gen.utils"},
}


@contextlib.contextmanager
def deferring() -> Iterator[None]:
    """Defers the imports in `DEFERRED` and `WITHHELD`, for each importer that is first loaded within the block."""
    finder = _Finder()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _StandIn:
    """Stands for the module, class or function of a dotted name."""

    def __init__(self, name: str) -> None:
        self._stands_for = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(pkgutil.resolve_name(self._stands_for), attribute)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self._stands_for)(*args, **kwargs)

    def __dir__(self) -> list[str]:
        return dir(pkgutil.resolve_name(self._stands_for))


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in DEFERRED or name in WITHHELD else None
        if not spec or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    """Runs a module with an `__import__` of its own."""

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        super().exec_module(module)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        full_names = {f"{name}.{member}" for member in fromlist} if fromlist else {name}
        if full_names <= WITHHELD.get(self.name, set()) and name not in sys.modules:
            raise ImportError(f"{self.name} does without {name}")
        if not full_names <= DEFERRED.get(self.name, set()):
            return builtins.__import__(name, globals, locals, fromlist, level)
        if fromlist:
            return types.SimpleNamespace(**{member: _StandIn(f"{name}.{member}") for member in fromlist})
        package: object = _StandIn(name)
        for part in reversed(name.split(".")[1:]):  # `import a.b as c` is given `a`, and takes `b` from it
            package = types.SimpleNamespace(**{part: package})
        return package
