"""The export seam: write a format, and run it in its real runtime."""

from typing import TYPE_CHECKING

from tfmill.core.base.plugins import Seam

if TYPE_CHECKING:
    from tfmill.core.exports.base import Format

_BUILT_IN = {
    "tflite": f"{__name__}.tflite:FLOAT",
    "tflite-int8": f"{__name__}.tflite:INT8",
    "tfjs": f"{__name__}.tfjs:Tfjs",
}
FORMATS: "Seam[Format]" = Seam("tfmill.exports", "Each of export.formats", _BUILT_IN)
