"""From raw files to a checked, pushed SavedModel. The names in `__all__` are public; see docs/python.md."""

from tfmill.api import *  # noqa: F403
from tfmill.api import __all__ as __all__
from tfmill.base.release import VERSION
from tfmill.workarounds import environment

__version__ = VERSION

environment.prepare()
