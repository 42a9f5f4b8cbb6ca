"""Writes a data set's index and its dataset.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tfmill.core.base import files
from tfmill.core.conversion import groups
from tfmill.core.formats import records
from tfmill.core.sources import splits
from tfmill.core.store import reuse
from tfmill.core.tasks.layout import Layout


def write(folder: Path, index: pa.Table, layout: Layout, about: Mapping[str, Any]) -> dict[str, Any]:
    # Sorted by content, so that training does not depend on what the files are called.
    index = index.sort_by([(name, "ascending") for name in ("digest", "check", "split", "source")])
    records.write_table(folder / records.INDEX, index)
    sizes = {entry["values"]: entry["counts"] for entry in index["split"].value_counts().to_pylist()}
    description = {
        "format": records.FORMAT,
        "classes": layout.names(),
        "layout": layout.stored(),
        "description": layout.describe(),
        "examples": {split: sizes[split] for split in splits.ORDER if split in sizes},
        **about,
    }
    converted = records.Records(description, records.Examples([], index))
    description["source_notes"] = about["notes"]
    description["notes"] = about["notes"] + layout.losses(converted) + groups.straddling(converted)
    # All that training and scoring see: not the files' names or formats.
    description["content"] = {
        split: reuse.digest(layout.stored(), _hash_of(converted.split(split).table, ["digest", "check", "fold"]))
        for split in description["examples"]
    }
    description["key"] = reuse.digest(description | {"spans": None}, _hash_of(index, index.column_names))
    files.write_json(folder / records.DESCRIPTION, description)
    return description


def _hash_of(index: pa.Table, columns: list[str]) -> str:
    total = xxhash.xxh3_128()
    for column in index.select(columns).columns:
        if pa.types.is_string(column.type):
            texts = column.cast(pa.large_string()).combine_chunks()
            whole = pa.LargeListArray.from_arrays([0, len(texts)], texts)
            total.update(pc.binary_join(whole, pa.scalar("\0", pa.large_string()))[0].as_buffer())
        else:
            total.update(column.to_numpy().tobytes())
    return total.hexdigest()
