"""The export seam: write a format, and run it in its real runtime."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from tfmill.base.registry import Registry

if TYPE_CHECKING:
    from tfmill.serving.exports.base import Format, Runner

_BUILT_IN = {
    "tflite": f"{__name__}.tflite:FLOAT",
    "tflite-int8": f"{__name__}.tflite:INT8",
    "tfjs": f"{__name__}.tfjs:Tfjs",
    "onnx": f"{__name__}.onnx:Onnx",
    "keras": f"{__name__}.keras_file:KerasFile",
}
FORMATS: Registry[Format] = Registry("tfmill.exports", "Each of export.formats", _BUILT_IN)
_RUNNERS = {".onnx": "onnx", ".keras": "keras_file"}


def runner(file: Path) -> Runner:
    """For a file that `predict` is given as its model."""
    module = importlib.import_module(f"{__name__}.{_RUNNERS.get(file.suffix.lower(), 'tflite')}")
    return module.Runner(file)  # type: ignore[no-any-return]
