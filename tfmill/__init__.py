"""From raw files to a checked, pushed SavedModel. The names in `__all__` are public; see docs/python.md."""

from tfmill.api import convert, dataset, load_recipe, predict, run
from tfmill.components.errors import InputError, TfmillError
from tfmill.components.version import VERSION

__version__ = VERSION
__all__ = ["InputError", "TfmillError", "convert", "dataset", "load_recipe", "predict", "run"]
