"""Imports OpenVINO without its model converter, which reports each import to Intel if its telemetry is installed."""

import importlib
import sys
from typing import Any

_CONVERTER = "openvino.tools.ovc"  # the only part that uses the telemetry; the package does without it


def _import() -> Any:
    sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]  # which makes importing it fail
    try:
        importlib.import_module("openvino.passes")
    finally:
        if sys.modules[_CONVERTER] is None:
            del sys.modules[_CONVERTER]
    package = sys.modules["openvino"]
    vars(package).setdefault("__getattr__", _converter_on_demand)
    return package


def _converter_on_demand(name: str) -> Any:
    """A user's own program still finds `openvino.convert_model`."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return importlib.import_module(_CONVERTER).convert_model


openvino = _import()
