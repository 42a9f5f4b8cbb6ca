"""Writes a data set's index and its dataset.json, with the hashes by which later steps are cached."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tfmill.data.formats import splits
from tfmill.data.record_spec import AnySpec
from tfmill.store import plan, records, reuse
from tfmill.store.description import Description, Origin, Span

_CONTENT_COLUMNS = ["digest", "check", "fold"]  # of the index: all that training on a split depends on


def content_order(index: pa.Table) -> pa.Array:
    """Returns the rows sorted by content, so that neither the split nor training depends on the files' names."""
    columns = (
        "digest",
        "fold",
        "check",
        "split",
        "source",
    )  # `check` depends on the stored size, and the split must not
    return pc.sort_indices(index, [(name, "ascending") for name in columns])


def write(folder: Path, index: pa.Table, spec: AnySpec, origin: Origin, spans: Sequence[Span] = ()) -> Description:
    """Writes the index and the description beside the shards, and returns the description.

    Args:
        folder: Where the shards lie.
        index: A row for each record, in any order.
        spec: What the records hold.
        origin: How the data was read.
        spans: Those that were joined, if the data comes in spans. They are no part of the description's key.
    """
    index = index.take(content_order(index)).select(sorted(index.column_names))  # both orders are part of the key
    records.write_table(folder / Description.INDEX, index)
    content = _content_by_split(index)
    description = Description(
        **dict(origin),
        format=Description.FORMAT,
        classes=spec.class_names,
        layout=spec.to_dict(),
        description=spec.describe(),
        examples={split: len(table) for split, table in content.items()},
        notes=[],
        content={split: reuse.digest(spec.to_dict(), _hash_columns(table)) for split, table in content.items()},
    )
    loss_warnings = spec.loss_warnings(records.Records(description, records.Examples([], index)))
    notes = [*origin.source_notes, *plan.warnings(origin.left_out), *loss_warnings, *origin.caveats]
    description = description.replace(notes=notes, caveats=list(origin.caveats))

    key = reuse.digest(description.to_dict() | {"spans": None}, _hash_columns(index))
    description = description.replace(key=key)
    if spans:
        description = description.replace(spans=spans)
    description.write(folder / Description.FILE)
    return description


def _content_by_split(index: pa.Table) -> dict[str, pa.Table]:
    present = index["split"].unique().to_pylist()
    content = index.select(_CONTENT_COLUMNS)
    return {split: content.filter(pc.equal(index["split"], split)) for split in splits.ORDER if split in present}


def _hash_columns(table: pa.Table) -> str:
    hasher = xxhash.xxh3_128()
    for column in table.columns:
        if pa.types.is_string(column.type) or pa.types.is_large_binary(column.type):
            texts = column.cast(pa.large_binary()).combine_chunks()
            single_list = pa.LargeListArray.from_arrays([0, len(texts)], texts)
            joined = pc.binary_join(single_list, pa.scalar(b"\0", pa.large_binary()))[0]
            hasher.update(joined.as_buffer())
        else:
            hasher.update(column.to_numpy().tobytes())
    return hasher.hexdigest()
