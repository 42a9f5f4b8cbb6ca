"""Data drift: how each span differs from the one before it, in class balance, brightness and contrast."""

from collections import Counter
from typing import Any

from numpy.typing import NDArray

from tfmill.data.quality.findings import SpanFigures
from tfmill.store.records import Records

_MAX_FRACTION_CHANGE = 0.2  # of one class, without a warning
_MAX_LEVEL_CHANGE = 15  # of mean brightness or contrast, out of 255


def between_spans(records: Records, label: str | None, moments: NDArray[Any] | None) -> list[SpanFigures]:
    """Returns the statistics of each span, oldest first.

    Args:
        records: The data set.
        label: The column with each example's class, if the task has one.
        moments: Each example's brightness and contrast, examples x 2, if they are images.
    """
    spans: list[SpanFigures] = []
    for name, in_span in records.spans().items():
        span = SpanFigures(span=name, examples=int(in_span.sum()))
        if label:
            span = span.replace(shares=_class_fractions(records.everything.column(label)[in_span]))
        if moments is not None:
            brightness, contrast = (round(float(mean), 1) for mean in moments[in_span].mean(0))
            span = span.replace(brightness=brightness, contrast=contrast)
        if spans:
            span = span.replace(share_change=_largest_change(spans[-1].shares, span.shares))
        spans.append(span)
    return spans


def finding(spans: list[SpanFigures]) -> str:
    """Returns a warning if the newest span has drifted from the one before it, and otherwise an empty string."""
    if len(spans) < 2:
        return ""
    previous, newest = spans[-2:]
    changes = []
    if newest.share_change > _MAX_FRACTION_CHANGE:
        changes.append(f"a class's share moved by {newest.share_change:.0%}")
    if abs(previous.brightness - newest.brightness) > _MAX_LEVEL_CHANGE:
        changes.append(f"brightness went from {previous.brightness:g} to {newest.brightness:g}")
    if abs(previous.contrast - newest.contrast) > _MAX_LEVEL_CHANGE:
        changes.append(f"contrast went from {previous.contrast:g} to {newest.contrast:g}")
    if not changes:
        return ""
    advice = "If that is a fault, name the span in data.exclude."
    return f"Drift from {previous.span} to {newest.span}: {'; '.join(changes)}. {advice}"


def _class_fractions(labels: NDArray[Any]) -> dict[str, float]:
    counts = Counter(map(str, labels))
    return {name: round(count / len(labels), 4) for name, count in sorted(counts.items())}


def _largest_change(before: dict[str, float], after: dict[str, float]) -> float:
    """The L-infinity distance between two class distributions."""
    changes = [abs(after.get(name, 0) - before.get(name, 0)) for name in before.keys() | after.keys()]
    return round(max(changes, default=0), 4)
