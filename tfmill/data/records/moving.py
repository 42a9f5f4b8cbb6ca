"""Puts records into their final shards, from wherever they lie: new shards, a span's, or an earlier conversion's.

A shard that is right as it is becomes a hard link, and so may be shared. None is ever changed in place.
"""

import contextlib
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfmill.data.records import partition
from tfmill.data.records.shards import name as shard_name
from tfmill.data.records.shards import payload_offsets
from tfmill.io import files, tfrecord
from tfmill.store.records import Examples

_FRAME_BYTES = tfrecord.HEADER + tfrecord.FOOTER
_RECORDS_AT_ONCE = 10_000


def to_shards(
    examples: Examples, parts: np.ndarray, splits: np.ndarray, folder: Path, prefix: str
) -> tuple[list[str], pa.Table]:
    """Leaves in `folder` a shard for each part and split, with its records in the order of their names' hashes.

    Args:
        examples: The records. Those of their shards that lie in `folder` hold one part each, and may be replaced.
        parts: The part of each record.
        splits: The split that each record is to be in.
        folder: Where the shards go.
        prefix: What the name of a split's folder starts with.

    Returns:
        The shards' names within the folder, and the index afterwards, in the order of `examples`.
    """
    split_names, split_numbers = np.unique(splits.astype(str), return_inverse=True)
    hashes = partition.hashes_of(examples.column("source"))
    order = np.lexsort((examples.column("offset"), examples.column("shard"), hashes, split_numbers, parts))
    locations = Examples(examples.shards, examples.table.select(["shard", "offset", "length"]))
    lengths = examples.column("length")

    names: list[str] = []
    shard_numbers = np.zeros(len(examples), np.int64)
    offsets = np.zeros(len(examples), np.int64)
    for part_rows in _runs(order, parts):
        contents = {}
        for rows in _runs(part_rows, split_numbers):
            shard_numbers[rows] = len(names)
            offsets[rows] = payload_offsets(lengths[rows])
            names.append(shard_name(prefix, split_names[split_numbers[rows[0]]], parts[rows[0]]))
            contents[folder / names[-1]] = locations.take(rows)
        _write_part(contents, folder)

    for shard in set(examples.shards) - {str(folder / name) for name in names}:
        if _lies_in(files.path(shard), folder):
            files.path(shard).unlink()
    return names, with_columns(examples.table, shard=shard_numbers, offset=offsets, split=splits)


def with_columns(table: pa.Table, **columns: np.ndarray) -> pa.Table:
    """Returns the table with new values in these columns, which keep their types and positions."""
    for name, values in columns.items():
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    return table


def _runs(rows: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Cuts a list of rows wherever their value changes."""
    return np.split(rows, np.flatnonzero(np.diff(values[rows])) + 1)


def _write_part(contents: dict[Path, Examples], folder: Path) -> None:
    """Keeps, links or rewrites each shard of one part."""
    to_copy = {}
    to_link = {}
    for file, examples in contents.items():
        source = _whole_shard(examples)
        if source and not _lies_in(source, folder):
            to_link[file] = source
        elif str(source) != str(file):
            to_copy[file] = examples
    if to_copy:
        _rewrite(to_copy)
    for file, source in to_link.items():
        files.link(source, file)


def _rewrite(contents: dict[Path, Examples]) -> None:
    """A part's shards may trade records, so none is replaced before all have been read."""
    shards = next(iter(contents.values())).shards
    local_shards = Examples(shards, pa.concat_tables(examples.table for examples in contents.values())).local().shards
    with contextlib.ExitStack() as stack:
        for file, examples in contents.items():
            _copy(Examples(local_shards, examples.table), stack.enter_context(files.atomic_write(file)))


def _whole_shard(examples: Examples) -> Path | None:
    """The shard that holds these records in this order and no others, if there is one."""
    shards = examples.column("shard")
    lengths = examples.column("length")
    if (shards != shards[0]).any() or (examples.column("offset") != payload_offsets(lengths)).any():
        return None
    shard = files.path(examples.shards[shards[0]])
    return shard if shard.stat().st_size == (lengths + _FRAME_BYTES).sum() else None


def _lies_in(shard: Path, folder: Path) -> bool:
    return str(shard.parent.parent) == str(files.path(folder))


def _copy(examples: Examples, file: Path) -> None:
    """Writes the records to a new shard with their frames as they are, without parsing them."""
    offsets = examples.column("offset") - tfrecord.HEADER
    frames = with_columns(examples.table, offset=offsets, length=examples.column("length") + _FRAME_BYTES)
    with file.open("wb") as stream:
        for batch in Examples(examples.shards, frames).batches(_RECORDS_AT_ONCE):
            stream.write(b"".join(batch.read()))
