"""Moves records to another split, by writing the shards that hold them anew."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfmill.data.records.shards import name as name_of
from tfmill.io import tfrecord
from tfmill.store.records import Examples

_SHARD_BYTES, _SHARD_ITEMS = 2**25, 10_000


def to_splits(
    folder: Path, shards: list[str], index: pa.Table, splits: np.ndarray, prefix: str
) -> tuple[list[str], pa.Table]:
    """The shards' names and the index afterwards. A shard may be a link to a span's, so none is changed in place."""
    examples = Examples([str(folder / name) for name in shards], index)
    homes = examples.column("shard")
    if not len(touched := np.unique(homes[examples.column("split") != splits])):
        return shards, index
    stays, kept = ~np.isin(homes, touched), np.setdiff1d(np.arange(len(shards)), touched)
    names = [shards[at] for at in kept]
    tables = [replaced(examples.where(stays).table, shard=np.searchsorted(kept, homes[stays]))]
    number = max(int(re.findall(r"\d+", name)[-1]) for name in shards)
    moving, splits = examples.where(~stays).local(), splits[~stays]
    for split in np.unique(splits):
        for part in moving.where(splits == split).batches(_SHARD_ITEMS, _SHARD_BYTES):
            names.append(name_of(prefix, split, number := number + 1))
            tables.append(rewritten(part, folder / names[-1], len(names) - 1, split))
    for at in touched:
        (folder / shards[at]).unlink()
    return names, pa.concat_tables(tables)


def rewritten(examples: Examples, file: Path, shard: int, split: str) -> pa.Table:
    """Copies their records to a new shard, and returns their rows in the index."""
    sizes, count = examples.column("length") + tfrecord.HEADER + tfrecord.FOOTER, len(examples)
    framed = replaced(examples.table, offset=examples.column("offset") - tfrecord.HEADER, length=sizes)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        for part in Examples(examples.shards, framed).batches(_SHARD_ITEMS):
            stream.write(b"".join(part.read()))
    offsets = np.cumsum(sizes) - sizes + tfrecord.HEADER
    return replaced(examples.table, offset=offsets, shard=np.full(count, shard), split=np.full(count, split))


def replaced(table: pa.Table, **columns: np.ndarray) -> pa.Table:
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    return table
