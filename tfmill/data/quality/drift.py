"""How each span differs from the one before it, in class balance and pixel statistics."""

from collections import Counter
from typing import Any

from numpy.typing import NDArray

from tfmill.data.quality.findings import SpanFigures
from tfmill.store.records import Records

_SHARE = 0.2  # a change in one class's share that is worth a warning
_LEVELS = 15  # and in mean brightness or contrast, out of 255


def between_spans(records: Records, label: str | None, moments: NDArray[Any] | None) -> list[SpanFigures]:
    spans: list[SpanFigures] = []
    for name, mask in records.spans().items():
        span = SpanFigures(span=name, examples=int(mask.sum()))
        if label:
            counts = Counter(map(str, records.everything.column(label)[mask]))
            span = span.replace(
                shares={value: round(count / span.examples, 4) for value, count in sorted(counts.items())}
            )
        if moments is not None:
            brightness, contrast = (round(float(value), 1) for value in moments[mask].mean(0))
            span = span.replace(brightness=brightness, contrast=contrast)
        if spans:
            moved = (abs(span.shares.get(v, 0) - spans[-1].shares.get(v, 0)) for v in span.shares | spans[-1].shares)
            span = span.replace(share_change=round(max(moved, default=0), 4))
        spans.append(span)
    return spans


def finding(spans: list[SpanFigures]) -> str:
    if len(spans) < 2:
        return ""
    before, newest = spans[-2:]
    levels = {"brightness": (before.brightness, newest.brightness), "contrast": (before.contrast, newest.contrast)}
    changes = [f"a class's share moved by {newest.share_change:.0%}"] * (newest.share_change > _SHARE)
    changes += [f"{name} went from {a:g} to {b:g}" for name, (a, b) in levels.items() if abs(a - b) > _LEVELS]
    advice = "If that is a fault, name the span in data.exclude."
    return f"Drift from {before.span} to {newest.span}: {'; '.join(changes)}. {advice}" if changes else ""
