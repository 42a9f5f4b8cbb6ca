"""tfmill's TFX components. The names in `__all__` are public; the modules below this one are not.

Each component takes a recipe and its input channels by name, and keeps its output in the recipe's work folder.
They mix with TFX's stock components; docs/tfx.md shows what connects to what.

Example:
    recipe = tfmill.load_recipe("photos", workdir="work")
    example_gen = components.ExampleGen(recipe)
    statistics_gen = components.StatisticsGen(recipe, examples=example_gen.outputs["examples"])
"""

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
    # Loaded on first use: importing TFX takes seconds, and much of this package needs none of it.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_MODULES[name]}.component")
    return getattr(module, name)
