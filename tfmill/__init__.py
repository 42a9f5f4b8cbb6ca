"""From raw files to a checked, pushed SavedModel. The names in `__all__` are public; see docs/python.md."""

from tfmill.api import *  # noqa: F403
from tfmill.api import __all__ as __all__
from tfmill.core.base.release import VERSION

__version__ = VERSION
