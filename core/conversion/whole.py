"""Converts data whether or not it comes in spans."""

from pathlib import Path
from typing import Any

from tfmill.core.base import files
from tfmill.core.conversion import convert, spanning
from tfmill.core.sources import fetch


def run(
    conversion: convert.Conversion, folder: Path, fingerprint: str, span_cache: Path | None = None
) -> dict[str, Any]:
    if not (found := fetch.spans_of(conversion.data)):
        return conversion.run(folder, fingerprint)
    try:
        description = spanning.run(conversion, found, span_cache or folder / ".spans", folder)
    finally:
        files.remove(folder / ".spans")
    conversion.check_unchanged(fingerprint)
    return description
