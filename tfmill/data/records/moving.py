"""Moves records to another split, by rewriting the shards that hold them."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfmill.data.records.shards import name as shard_name
from tfmill.data.records.shards import payload_offsets
from tfmill.io import tfrecord
from tfmill.store.records import Examples

SHARD_BYTES = 2**25  # what a shard is meant to hold at most
SHARD_ITEMS = 10_000


def to_splits(
    folder: Path, shards: list[str], index: pa.Table, splits: np.ndarray, prefix: str
) -> tuple[list[str], pa.Table]:
    """Puts each record in a shard of its new split.

    A shard may be a link to a span's, so none is changed in place: it is replaced by new ones.

    Args:
        folder: Where the records lie.
        shards: The shards' names within it.
        index: A row for each record.
        splits: The split that each record is to be in.
        prefix: What the name of a split's folder starts with.

    Returns:
        The shards' names and the index afterwards.
    """
    examples = Examples([str(folder / name) for name in shards], index)
    shard_of = examples.column("shard")
    changed_shards = np.unique(shard_of[examples.column("split") != splits])
    if not len(changed_shards):
        return shards, index

    kept_shards = np.setdiff1d(np.arange(len(shards)), changed_shards)
    stays = ~np.isin(shard_of, changed_shards)
    names = [shards[shard] for shard in kept_shards]
    tables = [with_columns(examples.where(stays).table, shard=np.searchsorted(kept_shards, shard_of[stays]))]

    file_number = max(int(re.findall(r"\d+", name)[-1]) for name in shards)
    moved = examples.where(~stays).local()
    moved_splits = splits[~stays]
    for split in np.unique(moved_splits):
        for part in moved.where(moved_splits == split).batches(SHARD_ITEMS, SHARD_BYTES):
            file_number += 1
            name = shard_name(prefix, split, file_number)
            tables.append(copy_to_shard(part, folder / name, len(names), split))
            names.append(name)
    for shard in changed_shards:
        (folder / shards[shard]).unlink()
    return names, pa.concat_tables(tables)


def copy_to_shard(examples: Examples, file: Path, shard: int, split: str) -> pa.Table:
    """Copies records to a new shard without parsing them, and returns their new rows in the index.

    Args:
        examples: The records, in the order to write them.
        file: The new shard.
        shard: Its position in the list of shards.
        split: The split that it belongs to.
    """
    frame_lengths = examples.column("length") + tfrecord.HEADER + tfrecord.FOOTER
    frames = with_columns(examples.table, offset=examples.column("offset") - tfrecord.HEADER, length=frame_lengths)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        for part in Examples(examples.shards, frames).batches(SHARD_ITEMS):
            stream.write(b"".join(part.read()))
    return with_columns(
        examples.table,
        offset=payload_offsets(examples.column("length")),
        shard=np.full(len(examples), shard),
        split=np.full(len(examples), split),
    )


def with_columns(table: pa.Table, **columns: np.ndarray) -> pa.Table:
    """Returns the table with new values in these columns, which keep their types and positions."""
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    return table
