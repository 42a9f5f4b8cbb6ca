"""Incremental conversion: reuses an earlier conversion's records of unchanged files, and decodes only the others.

The result is the same, byte for byte, as that of decoding everything. Shards that stay as they were are shared.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tfmill.data.formats.base import SELF_CONTAINED, Item
from tfmill.data.quality.duplicates import grouping
from tfmill.data.records import moving
from tfmill.data.records.encoding import Encoder
from tfmill.store import records
from tfmill.store.records import Examples, Records

FILE = "made-from-1.arrow"  # the number is its format
_RESET_COLUMNS = ("split", "fold")  # which splitting changes later, so their first values are stored with the keys


class ItemKeys(NamedTuple):
    """For each item: its source, and a hash of all that its record depends on."""

    sources: pa.Array
    keys: pa.Array

    def item_positions(self, index: pa.Table) -> np.ndarray:
        """Returns for each row of an index the position of the item that it was made from."""
        return np.asarray(pc.index_in(index["source"], self.sources))

    def keep(self, index: pa.Table, folder: Path) -> None:
        """Stores each record's key in the conversion's folder, for a later conversion to find."""
        keys = self.keys.take(self.item_positions(index))
        table = index.select(["source", *_RESET_COLUMNS]).append_column("key", keys)
        records.write_table(folder / FILE, table, compression="zstd")


@dataclass(frozen=True)
class RecordCache:
    """The records of earlier conversions, looked up by the keys of items.

    Attributes:
        code: A hash of the code and the libraries that convert.
        of_files: The fingerprint of each of the data's files, by path.
        folders: Those of the finished conversions.
    """

    code: str
    of_files: Mapping[str, bytes]
    folders: Sequence[Path]

    def item_keys(self, items: Sequence[Item], encoder: Encoder) -> ItemKeys | None:
        """Returns the items' keys, or None if their files alone do not determine their records."""
        if encoder.reader not in SELF_CONTAINED:
            return None
        sources = pa.array([item.source for item in items])
        if len(sources.unique()) < len(items):
            return None
        fingerprints = {**self.of_files, "": b""}  # an item without a target names no file there
        if not all(item.file in fingerprints and item.target in fingerprints for item in items):
            return None  # such as copies that were unpacked from an archive
        reader_name = getattr(encoder.reader, "__name__", "")
        settings = (self.code, encoder.spec.task, encoder.spec.to_dict(), encoder.eval_share, reader_name)
        seed = xxhash.xxh3_64_intdigest(repr(settings).encode())

        def key(item: Item) -> int:
            source, split, label, file, offset, length, target, *rest = item
            inputs = (source, split, label, fingerprints[file], offset, length, fingerprints[target], rest)
            return xxhash.xxh3_64_intdigest(repr(inputs).encode(), seed)

        return ItemKeys(sources, pa.array(map(key, items), pa.uint64()))

    def find(self, keys: ItemKeys, items: Sequence[Item]) -> Examples | None:
        """Returns the records that can be reused, from the conversion that has the most, or None if none has any."""
        hits = {}
        for folder in self.folders:
            if (folder / FILE).exists():
                table = records.read_table(folder / FILE)
                hits[folder] = table.filter(pc.is_in(table["key"], keys.keys))
        if not any(map(len, hits.values())):
            return None
        best_folder = max(hits, key=lambda folder: len(hits[folder]))
        reusable = hits[best_folder]

        stored = Records.open(best_folder).everything
        index = stored.table.take(pc.index_in(reusable["source"], stored.table["source"].combine_chunks()))
        index = moving.with_columns(index, **{name: reusable[name].to_numpy() for name in _RESET_COLUMNS})
        reused_items = [items[position] for position in keys.item_positions(index).tolist()]
        return replace(stored, table=_without_unused_columns(index, reused_items))


def _without_unused_columns(index: pa.Table, items: Sequence[Item]) -> pa.Table:
    """Drops the label table's columns that none of these items has a value in, and the one that splitting adds."""
    used = {records.COLUMN + title for item in items for title, _ in item.columns}
    unused = [name for name in index.column_names if name.startswith(records.COLUMN) and name not in used]
    return index.drop_columns(unused + [name for name in index.column_names if name == grouping.SEARCHED])


def concatenate(parts: Sequence[Examples]) -> Examples:
    """Joins examples from different shards."""
    tables = []
    shards: list[str] = []
    for part in parts:
        tables.append(moving.with_columns(part.table, shard=part.column("shard") + len(shards)))
        shards += part.shards
    return Examples(shards, records.concatenate_indexes(tables))
