"""A converted data set: TFRecord shards, dataset.json, and an index of the light features of every record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfmill.base import InputError, TfmillError, counted
from tfmill.io import files, tfrecord
from tfmill.store.description import Description

# Every task's index has split, shard, offset, length, source and group, and adds its own. `digest` is a hash of the
# item's content, `fold` a number in 0..1 that a family shares (copies, a group, and near-duplicates where tfmill
# makes the split), and `check` a hash of the record without its name and its extra columns.
COLUMN = "column:"  # in the index, it comes before the title of each of a label table's extra columns
_PLACE = ["shard", "offset", "length"]
_PARTNER = "partner:"


def write_table(file: Path, table: pa.Table, compression: str | None = None) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with file.open("wb") as stream, pa.ipc.new_stream(stream, table.schema, options=options) as writer:
        writer.write_table(table)


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """Parts of an index, which may differ in their extra columns. A missing value becomes empty text."""
    table = pa.concat_tables(tables, promote_options="default")
    for at, name in enumerate(table.column_names):
        if name.startswith(COLUMN):
            table = table.set_column(at, name, table[name].fill_null(""))
    return table


def read_table(file: Path) -> pa.Table:
    return pa.ipc.open_stream(file.read_bytes()).read_all()


def payloads(shard: str) -> Iterator[bytes]:
    """All of a shard's records, each held against its checksum."""
    try:
        with files.reading(shard) as stream:
            yield from (payload for _, payload in tfrecord.records(stream))
    except tfrecord.Damaged as error:
        advice = "Remove steps/ExampleGen and spans from the work folder, and the next run converts the data again."
        raise TfmillError(f"{shard} is damaged: {error}.", advice) from error


@dataclass(frozen=True)
class Examples:
    """Some of the records, to be read in any order without holding them in memory."""

    shards: Sequence[str]
    table: pa.Table

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def column(self, name: str) -> np.ndarray:
        return np.asarray(self.table[name].to_numpy())

    def titles(self) -> list[str]:
        """Of the extra columns."""
        return sorted(name.removeprefix(COLUMN) for name in self.table.column_names if name.startswith(COLUMN))

    def take(self, rows: np.ndarray | Sequence[int]) -> "Examples":
        return Examples(self.shards, self.table.take(np.asarray(rows, np.int64)))

    def where(self, mask: NDArray[np.bool_]) -> "Examples":
        return self.take(np.flatnonzero(mask))

    def local(self) -> "Examples":
        """With shards in a bucket copied here first: reading them record by record would take a request each."""
        used = set(np.unique(self.column("shard")).tolist())
        shards = [str(files.local(files.path(shard))) if at in used else shard for at, shard in enumerate(self.shards)]
        return Examples(shards, self.table)

    def sample(self, most: int, most_bytes: int = 2**28) -> "Examples":
        """Evenly spaced examples. The order is by content hash, so they are as good as random."""
        count = min(len(self), most, max(1, most_bytes // int(self.column("length").mean()))) if len(self) else 0
        return self.take(np.arange(count) * len(self) // max(count, 1))

    def read(self, rows: np.ndarray | Sequence[int] | None = None) -> list[bytes]:
        places = self.table.select(_PLACE)
        wanted = places if rows is None else places.take(np.asarray(rows, np.int64))
        with files.Slices() as slices:
            each = zip(*wanted.to_pydict().values(), strict=True)
            return [slices.read(self.shards[shard], offset, length) for shard, offset, length in each]

    def with_partners(self) -> "Examples":
        """Deals each example a partner, which it keeps in any batch. Copies are neighbours, so it is a distant one."""
        if _PARTNER + "shard" in self.table.column_names:
            return self
        table, others = self.table, np.roll(np.arange(len(self)), len(self) // 2)
        for name in _PLACE:
            table = table.append_column(_PARTNER + name, self.table[name].take(others))
        return Examples(self.shards, table)

    def read_partners(self) -> list[bytes]:
        """For scoring an answer against the wrong example's target, as shuffled predictions would be."""
        places = self.with_partners().table.select([_PARTNER + name for name in _PLACE])
        return Examples(self.shards, places.rename_columns(_PLACE)).read()

    def batches(self, most: int = 256, most_bytes: int = 2**21) -> Iterator["Examples"]:
        start = size = 0
        for row, length in enumerate(self.column("length").tolist()):
            if row > start and (row - start == most or size + length > most_bytes):
                yield Examples(self.shards, self.table.slice(start, row - start))
                start, size = row, 0
            size += length
        if start < len(self):
            yield Examples(self.shards, self.table.slice(start))


@dataclass(frozen=True)
class Records:
    description: Description
    everything: Examples

    @classmethod
    def open(cls, folder: Path) -> "Records":
        if not (folder / Description.FILE).exists():
            raise InputError(f"{folder} has no {Description.FILE}. Make records with: tfmill convert DATA --out DIR")
        description = Description.read(folder / Description.FILE)
        shards = [str(folder / name) for name in description.shards]
        return cls(description, Examples(shards, read_table(folder / Description.INDEX).combine_chunks()))

    @property
    def splits(self) -> list[str]:
        return list(self.description.examples)

    @property
    def gate_split(self) -> str:
        return "test" if "test" in self.splits else "eval"

    def in_trained_groups(self, examples: Examples, trained: Examples | None = None) -> NDArray[np.bool_]:
        """Which of the examples share a group with one that was `trained` on; by default, with the training split."""
        groups = (self.split("train") if trained is None else trained).table["group"].unique()
        return np.asarray(pc.is_in(examples.table["group"], groups.filter(pc.not_equal(groups, ""))))

    def about_groups(self) -> str:
        """For a message on splits that cannot be used, a sentence that follows it."""
        if not self.description.grouped_by:
            return ""
        groups = counted(len(set(self.everything.column("group")) - {""}), "groups")
        advice = "Add more, or if the model is meant only for these, set data.group_by=none."
        return f" The data is grouped by {self.description.grouped_by}, which makes {groups}. {advice}"

    def require_splits(self) -> None:
        for split in ("train", "eval"):
            if split not in self.splits:
                advice = " Add more examples or splits of your own, or change data.eval_share."
                if self.description.related and not self.description.own_splits:
                    groups = counted(len(self.everything.table["fold"].unique()), "groups")
                    advice = f" Keeping near-duplicates together makes only {groups}, and all fell on one side."
                problem = f"None of the {len(self.everything):,} examples is in the {split} split."
                raise InputError(problem + (self.about_groups() or advice))
        if self.in_trained_groups(self.split(self.gate_split)).all():
            problem = (
                f"Every group of the {self.gate_split} split is in training too, so no score would be true of new ones."
            )
            raise InputError(problem + self.about_groups())

    def split(self, name: str) -> Examples:
        table = self.everything.table
        return Examples(self.everything.shards, table.filter(pc.equal(table["split"], name)))

    def spans(self) -> dict[str, NDArray[np.bool_]]:
        """Which rows each span holds. Empty if the data is not in spans."""
        return spans_in(self.everything, [span.name for span in self.description.spans])

    def shards(self, split: str) -> list[str]:
        return [self.everything.shards[at] for at in np.unique(self.split(split).column("shard"))]


def spans_in(examples: Examples, names: list[str]) -> dict[str, NDArray[np.bool_]]:
    return {name: np.asarray(pc.starts_with(examples.table["source"], f"{name}/")) for name in names}
