"""The parts of the held-out examples that are scored by themselves: by a label table's columns, and by span."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, limits, nearest, text
from tfmill.store.records import COLUMN, Records, spans_in

SPAN = "span"
Slices = dict[tuple[str, str], NDArray[np.bool_]]  # by column and value


def of(records: Records, names: Sequence[str]) -> Slices:
    """One that has examples only in training is there too, and empty."""
    held_out, spans = records.split(records.gate_split), [span.name for span in records.description.spans]
    titles, found = held_out.titles(), Slices()
    for name in (name for name in names if name != SPAN or not spans):
        title = name if name in titles else {one.casefold(): one for one in titles}.get(name.casefold())
        if not title:
            known = (
                f" It has: {', '.join(map(repr, titles))}."
                if titles
                else " They come from a label table's further columns."
            )
            lacking = "spans" if name == SPAN else f"column {name}"
            raise InputError(
                f"gate.slices names {name}, and the data has no {lacking}.{nearest(name, titles) or known}"
            )
        if len(values := records.everything.table[COLUMN + title].unique().to_pylist()) > limits.SLICES:
            problem = f"gate.slices names {title}, which has {len(values):,} values, and the limit is {limits.SLICES}."
            raise InputError(f"{problem} Add a column that puts them in a few groups.")
        own = held_out.column(COLUMN + title)
        if title == records.description.grouped_by:  # the others are kept for training on purpose
            values = list(set(own))
        found |= {(title, value): own == value for value in sorted(values, key=text.natural)}
    return found | {(SPAN, name): mask for name, mask in spans_in(held_out, spans).items()}
