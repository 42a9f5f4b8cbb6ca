"""Imports OpenVINO without its model converter, which reports each import to Intel if its telemetry is installed."""

import importlib
import sys
from typing import Any

_CONVERTER = "openvino.tools.ovc"  # the only part that uses the telemetry; the package does without it


def _import() -> Any:
    sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]  # which makes importing it fail
    try:
        importlib.import_module("openvino.passes")
        return sys.modules["openvino"]
    finally:
        if sys.modules[_CONVERTER] is None:
            del sys.modules[_CONVERTER]


openvino = _import()
