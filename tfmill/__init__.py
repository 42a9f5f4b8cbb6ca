"""From raw files to a checked, pushed SavedModel. The names in `__all__` are public; see docs/python.md."""

from tfmill.api import (
    check,
    convert,
    dataset,
    dense_to_sparse,
    diff,
    evaluate,
    inspect,
    load_recipe,
    padded_batches,
    predict,
    read_tensor,
    rollback,
    run,
    runs,
)
from tfmill.core.base import InputError, TfmillError
from tfmill.core.base.release import VERSION

__version__ = VERSION
__all__ = [
    "InputError",
    "TfmillError",
    "check",
    "convert",
    "dataset",
    "dense_to_sparse",
    "diff",
    "evaluate",
    "inspect",
    "load_recipe",
    "padded_batches",
    "predict",
    "read_tensor",
    "rollback",
    "run",
    "runs",
]
