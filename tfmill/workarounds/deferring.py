"""Puts off the imports that TFX's libraries make for features which a run seldom uses.

Such a module is in `sys.modules` as usual, and its code runs when one of its names is first asked for.
`importlib.util.LazyLoader` would run it at the next `import` statement that names it.
"""

import contextlib
import importlib.abc
import importlib.machinery
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from typing import Any

SELDOM_USED = frozenset(
    {
        "IPython",
        "google.cloud.pubsub",
        "googleapiclient.discovery",
        "keras.wrappers",  # and with it scikit-learn
        "matplotlib.pyplot",
        "oauth2client.client",
        "tfx.components",  # the stock ones, with TFMA and Kubernetes' client; TFX's launcher needs one constant
        "tqdm.notebook",
    }
)
# Beam asks this of every transform. While IPython is not loaded, none of its shells can be running.
_KNOWN: dict[str, dict[str, object]] = {"IPython": {"get_ipython": lambda: None}}


class _Deferring(importlib.abc.MetaPathFinder):
    def __init__(self, names: frozenset[str]) -> None:
        self._names = names

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in self._names else None
        if spec and spec.loader:
            spec.loader = _Later(spec.loader)
        return spec


class _Later(importlib.abc.Loader):
    def __init__(self, loader: importlib.abc.Loader) -> None:
        self._loader = loader

    def exec_module(self, module: types.ModuleType) -> None:
        lock, names = threading.RLock(), vars(module)
        has_begun = False

        def run() -> None:
            nonlocal has_begun
            with lock:  # other threads wait for the end, and the module's own imports find it half filled, as ever
                if not has_begun:
                    has_begun = True
                    self._loader.exec_module(module)

        def attribute(name: str) -> Any:
            if not has_begun and name in (known := _KNOWN.get(module.__name__, {})):
                return known[name]
            if name != "__path__":  # which the import system asks of every module
                run()
            if name in names:
                return names[name]
            if (its_own := names["__getattr__"]) is not attribute:
                return its_own(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        def listing() -> list[str]:
            run()
            return list(names)

        names["__spec__"].loader = self._loader
        names.update(__loader__=self._loader, __getattr__=attribute, __dir__=listing)


@contextlib.contextmanager
def deferring(names: frozenset[str] = SELDOM_USED) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Deferring(names))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
