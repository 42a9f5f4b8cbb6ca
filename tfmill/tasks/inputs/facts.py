"""Figures about the files that some examples came from."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tfmill.store.records import Examples

_SILENT = 0.001  # of full scale: -60 dB


def of_pictures(examples: Examples, prefix: str = "") -> dict[str, Mapping[str, float]]:
    sides = zip(examples.column(f"{prefix}width").tolist(), examples.column(f"{prefix}height").tolist(), strict=True)
    sizes = tally(f"{width}x{height}" for width, height in sides)
    return {"sizes": sizes, "formats": tally(examples.column("format"))}


def of_clips(clips: Examples) -> dict[str, Mapping[str, float]]:
    seconds = clips.column("seconds")
    low, high = seconds.min(), seconds.max()
    figures = {"shortest": low, "median": np.median(seconds), "longest": high, "total": seconds.sum()}
    return {
        "seconds": {name: round(float(value), 2) for name, value in figures.items()},
        "rates": tally(clips.column("source_rate")),
        "formats": tally(clips.column("format")),
    }


def silent(clips: Examples) -> list[str]:
    return list(clips.column("source")[clips.column("peak") < _SILENT])


def tally(values: Iterable[Any], most: int = 12) -> dict[str, int]:
    counts = Counter(map(str, values))
    top = dict(counts.most_common(most))
    return top | ({"other": counts.total() - sum(top.values())} if len(counts) > most else {})
