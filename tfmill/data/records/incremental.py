"""Takes the records of unchanged files over from an earlier conversion, so that only the others are decoded.

The result is the same, byte for byte, as that of decoding everything.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from tfmill.data.formats.base import SELF_CONTAINED, Item
from tfmill.data.records import moving
from tfmill.data.records.encoding import Encoder
from tfmill.store import records
from tfmill.store.records import Examples, Records

FILE = "made-from-1.arrow"  # the number is its format
_BEFORE_SETTLING = ("split", "fold")


class Keyed(NamedTuple):
    """For each item: its source, and a hash of all that its record depends on."""

    sources: pa.Array
    keys: pa.Array

    def places(self, index: pa.Table) -> np.ndarray:
        """Which item each row was made from."""
        return np.asarray(pc.index_in(index["source"], self.sources))

    def keep(self, index: pa.Table, folder: Path) -> None:
        made = index.select(["source", *_BEFORE_SETTLING]).append_column("key", self.keys.take(self.places(index)))
        records.write_table(folder / FILE, made, compression="zstd")


@dataclass(frozen=True)
class Carrier:
    code: str  # a hash of the code and the libraries that convert
    of_files: Mapping[str, bytes]
    folders: Sequence[Path]  # of finished conversions

    def keyed(self, items: Sequence[Item], encoder: Encoder) -> Keyed | None:
        """None where a record cannot be known by its files."""
        if encoder.reader not in SELF_CONTAINED:
            return None
        sources, known = pa.array([item.source for item in items]), {**self.of_files, "": b""}
        if len(sources.unique()) < len(items):
            return None
        if not all(item.file in known and item.target in known for item in items):  # such as unpacked copies
            return None
        how = self.code, type(encoder.layout), encoder.layout.stored(), encoder.eval_share
        seed = xxhash.xxh3_64_intdigest(repr((*how, getattr(encoder.reader, "__name__", ""))).encode())

        def key(item: Item) -> int:
            source, split, label, file, offset, length, target, *rest = item
            about = source, split, label, known[file], offset, length, known[target], rest
            return xxhash.xxh3_64_intdigest(repr(about).encode(), seed)

        return Keyed(sources, pa.array(map(key, items), pa.uint64()))

    def find(self, keyed: Keyed, items: Sequence[Item]) -> Examples | None:
        """The records that can be taken over, from the conversion that has the most."""
        made = {folder: records.read_table(folder / FILE) for folder in self.folders if (folder / FILE).exists()}
        usable = {folder: table.filter(pc.is_in(table["key"], keyed.keys)) for folder, table in made.items()}
        if not (best := max(usable, key=lambda folder: len(usable[folder]), default=None)) or not len(usable[best]):
            return None
        stored = Records.open(best).everything
        index = stored.table.take(pc.index_in(usable[best]["source"], stored.table["source"].combine_chunks()))
        index = moving.replaced(index, **{name: usable[best][name].to_numpy() for name in _BEFORE_SETTLING})
        titles = {records.COLUMN + title for at in keyed.places(index).tolist() for title, _ in items[at].columns}
        gone = [name for name in index.column_names if name.startswith(records.COLUMN) and name not in titles]
        return Examples(stored.shards, index.drop_columns(gone))


def joined(parts: Sequence[Examples]) -> Examples:
    tables, shards = [], list[str]()
    for part in parts:
        tables.append(moving.replaced(part.table, shard=part.column("shard") + len(shards)))
        shards += part.shards
    index = records.joined(tables)
    return Examples(shards, index.select([*sorted(set(index.column_names) - {"shard"}), "shard"]))
