"""Export formats: each converts a model, and runs the result in its real runtime. `base` has the contract."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from tfmill.base.registry import Lazy, Registry

if TYPE_CHECKING:
    from tfmill.serving.exports.base import Format, Runner

# Named by text, so that checking a format's name imports no runtime.
_BUILT_IN = {
    "tflite": f"{__name__}.tflite:FLOAT",
    "tflite-int8": f"{__name__}.tflite:INT8",
    "tfjs": f"{__name__}.tfjs:Tfjs",
    "onnx": f"{__name__}.onnx:Onnx",
    "keras": f"{__name__}.keras_file:KerasFile",
}
FORMATS: Registry[Format] = Registry("tfmill.exports", "Each of export.formats", _BUILT_IN)

_RUNNERS: dict[str, Lazy[Runner]] = {
    ".tflite": Lazy(f"{__name__}.tflite:Runner"),
    ".onnx": Lazy(f"{__name__}.onnx:Runner"),
    ".keras": Lazy(f"{__name__}.keras_file:Runner"),
}


def runner(file: Path) -> Runner:
    """Opens an exported file in its runtime, for `predict`. A file with an unknown suffix is tried as TFLite."""
    open_file = _RUNNERS.get(file.suffix.lower(), _RUNNERS[".tflite"])
    return open_file(file)
