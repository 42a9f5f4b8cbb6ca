"""Writes a data set's index and its dataset.json."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tfmill.data.formats import splits
from tfmill.data.record_spec import AnySpec
from tfmill.store import plan, records, reuse
from tfmill.store.description import Description, Origin, Span


def order(index: pa.Table) -> pa.Array:
    """By content, so that neither the split nor training depends on what the files are called."""
    return pc.sort_indices(index, [(name, "ascending") for name in ("digest", "check", "split", "source")])


def write(folder: Path, index: pa.Table, layout: AnySpec, origin: Origin, spans: Sequence[Span] = ()) -> Description:
    index = index.take(order(index))
    records.write_table(folder / Description.INDEX, index)
    seen, present = index.select(["split", "digest", "check", "fold"]), index["split"].unique().to_pylist()
    parts = {split: seen.filter(pc.equal(seen["split"], split)) for split in splits.ORDER if split in present}
    description = Description(
        **dict(origin),
        format=Description.FORMAT,
        classes=layout.class_names,
        layout=layout.to_dict(),
        description=layout.describe(),
        examples={split: len(part) for split, part in parts.items()},
        notes=[],
        content={split: reuse.digest(layout.to_dict(), _hash_of(part.columns[1:])) for split, part in parts.items()},
    )
    converted = records.Records(description, records.Examples([], index))
    notes = [*origin.source_notes, *plan.warnings(origin.left_out), *layout.loss_warnings(converted)]
    caveats = list(origin.caveats)
    description = description.replace(notes=notes + caveats, caveats=caveats)
    key = reuse.digest(description.to_dict() | {"spans": None}, _hash_of(index.columns))
    description = description.replace(key=key, spans=spans) if spans else description.replace(key=key)
    description.write(folder / Description.FILE)
    return description


def _hash_of(columns: list[pa.ChunkedArray]) -> str:
    total = xxhash.xxh3_128()
    for column in columns:
        if pa.types.is_string(column.type):
            texts = column.cast(pa.large_string()).combine_chunks()
            as_one = pa.LargeListArray.from_arrays([0, len(texts)], texts)
            total.update(pc.binary_join(as_one, pa.scalar("\0", pa.large_string()))[0].as_buffer())
        else:
            total.update(column.to_numpy().tobytes())
    return total.hexdigest()
