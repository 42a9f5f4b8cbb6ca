"""How each span differs from the one before it, in class balance and pixel statistics."""

import itertools
from collections import Counter
from typing import Any

from numpy.typing import NDArray

from tfmill.core.formats.records import Records

_SHARE = 0.2  # a change in one class's share that is worth a warning
_LEVELS = 15  # and in mean brightness or contrast, out of 255


def between_spans(records: Records, label: str | None, moments: NDArray[Any] | None) -> list[dict[str, Any]]:
    spans = []
    for name, mask in records.spans().items():
        span: dict[str, Any] = {"span": name, "examples": int(mask.sum())}
        if label:
            counts = Counter(records.everything.column(label)[mask])
            span["shares"] = {value: round(count / span["examples"], 4) for value, count in sorted(counts.items())}
        if moments is not None:
            span["brightness"], span["contrast"] = (round(float(value), 1) for value in moments[mask].mean(0))
        spans.append(span)
    for before, span in itertools.pairwise(spans):
        ours, theirs = span.get("shares", {}), before.get("shares", {})
        span["share_change"] = round(max((abs(ours.get(v, 0) - theirs.get(v, 0)) for v in ours | theirs), default=0), 4)
    return spans


def finding(spans: list[dict[str, Any]]) -> str:
    if len(spans) < 2:
        return ""
    before, newest = spans[-2:]
    changes = [f"a class's share moved by {newest['share_change']:.0%}"] * (newest["share_change"] > _SHARE)
    changes += [
        f"{name} went from {before[name]:g} to {newest[name]:g}"
        for name in ("brightness", "contrast")
        if name in newest and abs(newest[name] - before[name]) > _LEVELS
    ]
    return f"Drift from {before['span']} to {newest['span']}: {'; '.join(changes)}." if changes else ""
