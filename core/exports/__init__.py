"""The export seam: write a format, and run it in its real runtime. A format is a module and a line in this table."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfmill.core.exports.base import Format

FORMATS = {"tflite": ("tflite", "FLOAT"), "tflite-int8": ("tflite", "INT8"), "tfjs": ("tfjs", "TFJS")}


def get(name: str) -> "Format":
    module, attribute = FORMATS[name]
    found: Format = getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
    return found
