"""Moves records to another split, by writing the shards that hold them anew."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfmill.core.formats import tfrecord
from tfmill.core.formats.records import Examples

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
    tables = [_with(examples.where(stays).table, shard=np.searchsorted(kept, homes[stays]))]
    number = max(int(re.findall(r"\d+", name)[-1]) for name in shards)
    moving, splits = examples.where(~stays).local(), splits[~stays]
    for split in np.unique(splits):
        for part in moving.where(splits == split).batches(_SHARD_ITEMS, _SHARD_BYTES):
            names.append(f"{prefix}{split}/part-{(number := number + 1):05d}.tfrecord")
            (folder / names[-1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / names[-1]).write_bytes(b"".join(map(tfrecord.frame, part.read())))
            sizes = part.column("length") + tfrecord.HEADER + tfrecord.FOOTER
            offsets = np.cumsum(sizes) - sizes + tfrecord.HEADER
            same = {"shard": np.full(len(part), len(names) - 1), "split": np.full(len(part), split)}
            tables.append(_with(part.table, offset=offsets, **same))
    for at in touched:
        (folder / shards[at]).unlink()
    return names, pa.concat_tables(tables)


def _with(table: pa.Table, **columns: np.ndarray) -> pa.Table:
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    return table
