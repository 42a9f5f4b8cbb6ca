"""tfmill's TFX components. The names in `__all__` are public; the modules below this one are not."""

import importlib
from typing import Any

_MODULES = {
    "ExampleGen": "example_gen",
    "StatisticsGen": "statistics_gen",
    "SchemaGen": "schema_gen",
    "DataHealth": "health",
    "ExampleValidator": "example_validator",
    "Transform": "transform",
    "Tuner": "tuner",
    "Trainer": "trainer",
    "Evaluator": "evaluator",
    "Exporter": "exporter",
    "Pusher": "pusher",
    "BulkInferrer": "bulk_inferrer",
    "Report": "report",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    # Loaded on first use: importing TFX takes ten seconds, and much of this package needs none of it.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}.component"), name)
