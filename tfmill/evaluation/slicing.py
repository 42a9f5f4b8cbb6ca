"""Slices: subsets of the held-out examples that are scored separately, by a label table's columns and by span."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfmill.base import InputError, did_you_mean, limits, text
from tfmill.store.records import COLUMN, Records, span_masks

SPAN = "span"
Slices = dict[tuple[str, str], NDArray[np.bool_]]  # by column and value


def of(records: Records, names: Sequence[str]) -> Slices:
    """Returns a mask over the gate's split for each slice. A slice with examples only in training is there, and empty.

    Args:
        records: The data set. If it has spans, each is a slice, whatever `names` says.
        names: The columns to slice by, as `gate.slices` gives them.

    Raises:
        InputError: The data lacks a column, or a column has too many values.
    """
    held_out = records.split(records.gate_split)
    spans = [span.name for span in records.description.spans]
    slices: Slices = {}
    for name in names:
        if name == SPAN and spans:
            continue
        title = _column_title(name, held_out.titles())
        values = _column_values(records, title)
        held_out_values = held_out.column(COLUMN + title)
        if title == records.description.grouped_by:  # the other groups are kept for training on purpose
            values = list(set(held_out_values))
        for value in sorted(values, key=text.natural_sort_key):
            slices[title, value] = held_out_values == value
    for name, mask in span_masks(held_out, spans).items():
        slices[SPAN, name] = mask
    return slices


def _column_title(name: str, titles: Sequence[str]) -> str:
    """The title that `name` means: itself, or failing that, one that differs only in case."""
    by_casefold = {title.casefold(): title for title in titles}
    title = name if name in titles else by_casefold.get(name.casefold())
    if title:
        return title
    if titles:
        hint = did_you_mean(name, titles) or f" It has: {', '.join(map(repr, titles))}."
    else:
        hint = " They come from a label table's further columns."
    missing = "spans" if name == SPAN else f"column {name}"
    raise InputError(f"gate.slices names {name}, and the data has no {missing}.{hint}")


def _column_values(records: Records, title: str) -> list[str]:
    values: list[str] = records.everything.table[COLUMN + title].unique().to_pylist()
    if len(values) > limits.SLICES:
        problem = f"gate.slices names {title}, which has {len(values):,} values, and the limit is {limits.SLICES}."
        raise InputError(f"{problem} Add a column that puts them in a few groups.")
    return values
