"""A converted data set: TFRecord shards, dataset.json, and an index with a row for each record.

Every task's index has the columns below, and adds light features of its own, such as the label.

- `split`, and `shard`, `offset` and `length`, which say where the record is
- `source`: the example's name in the data
- `group`: its value of `data.group_by`, or empty
- `digest`: a hash of its content
- `check`: a hash of the record without its name and its extra columns
- `fold`: a number in 0..1 that is shared by examples which must stay in one split: duplicates, a group, and
  near-duplicates where tfmill makes the split
- `summary:...`: what later steps would otherwise read the record for, as `data/quality/summaries.py` has it
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfmill.base import InputError, TfmillError, counted
from tfmill.io import files, tfrecord
from tfmill.store.description import Description

COLUMN = "column:"  # in the index, it comes before the title of each of a label table's extra columns
_LOCATION = ["shard", "offset", "length"]
_PARTNER_LOCATION = [f"partner:{name}" for name in _LOCATION]


def write_table(file: Path, table: pa.Table, compression: str | None = None) -> None:
    """Writes a table as an Arrow stream."""
    file.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with file.open("wb") as stream, pa.ipc.new_stream(stream, table.schema, options=options) as writer:
        writer.write_table(table)


def read_table(file: Path) -> pa.Table:
    """Reads what `write_table` wrote."""
    return pa.ipc.open_stream(file.read_bytes()).read_all()


def concatenate_indexes(tables: Sequence[pa.Table]) -> pa.Table:
    """Joins parts of an index, which may differ in their extra columns. A missing value becomes empty text."""
    table = pa.concat_tables(tables, promote_options="default")
    for position, name in enumerate(table.column_names):
        if name.startswith(COLUMN):
            table = table.set_column(position, name, table[name].fill_null(""))
    return table


def read_shard(shard: str) -> Iterator[bytes]:
    """Yields all of a shard's records.

    Raises:
        TfmillError: If a record does not match its checksum.
    """
    try:
        with files.open_binary(shard) as stream:
            yield from (payload for _, payload in tfrecord.records(stream))
    except tfrecord.Damaged as error:
        advice = "Remove steps/ExampleGen and spans from the work folder, and the next run converts the data again."
        raise TfmillError(f"{shard} is damaged: {error}.", advice) from error


@dataclass(frozen=True)
class Examples:
    """Some of the records, to be read in any order without holding them in memory.

    Attributes:
        shards: The files that the table's `shard` column counts.
        table: These examples' rows of the index.
        thumbnail_file: Holds thumbnails of the images as they were decoded, if the records came with one.

    Example:
        >>> train = Records.open(folder).split("train")
        >>> for batch in train.where(train.column("label") == 0).batches():
        ...     serialized = batch.read()
    """

    shards: Sequence[str]
    table: pa.Table
    thumbnail_file: str = ""

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def column(self, name: str) -> np.ndarray:
        """Returns a column of the index."""
        return np.asarray(self.table[name].to_numpy())

    def with_column(self, name: str, values: np.ndarray | Sequence[object]) -> "Examples":
        """Returns the examples with other values in a column of the index. Their records stay as they are."""
        field = self.table.field(name)
        column = pa.array(values).cast(field.type)
        return replace(self, table=self.table.set_column(self.table.column_names.index(name), field, column))

    def titles(self) -> list[str]:
        """Returns the titles of the label table's extra columns."""
        return sorted(name.removeprefix(COLUMN) for name in self.table.column_names if name.startswith(COLUMN))

    def take(self, rows: np.ndarray | Sequence[int]) -> "Examples":
        """Returns the examples in these rows, in that order."""
        return replace(self, table=self.table.take(np.asarray(rows, np.int64)))

    def where(self, mask: NDArray[np.bool_]) -> "Examples":
        """Returns the examples for which the mask is true."""
        return self.take(np.flatnonzero(mask))

    def local(self) -> "Examples":
        """Copies their shards from a bucket to this machine, as reading them there takes a request for each record."""
        shards = list(self.shards)
        for number in np.unique(self.column("shard")).tolist():
            if files.is_remote(shards[number]):
                shards[number] = str(files.local_path(files.path(shards[number])))
        return replace(self, shards=shards)

    def sample(self, most: int, most_bytes: int = 2**28) -> "Examples":
        """Returns evenly spaced examples. The order is by content hash, so they are as good as random.

        Args:
            most: The largest number of examples.
            most_bytes: About the largest size of their records in all. At least one example is returned, if any exist.
        """
        if not len(self):
            return self.take([])
        mean_bytes = int(self.column("length").mean())
        count = min(len(self), most, max(1, most_bytes // mean_bytes))
        return self.take(np.arange(count) * len(self) // max(count, 1))

    def read(self, rows: np.ndarray | Sequence[int] | None = None) -> list[bytes]:
        """Returns the serialized records in these rows, or in all."""
        locations = self.table.select(_LOCATION)
        if rows is not None:
            locations = locations.take(np.asarray(rows, np.int64))
        triples = zip(*locations.to_pydict().values(), strict=True)
        with files.Slices() as slices:
            return [slices.read(self.shards[shard], offset, length) for shard, offset, length in triples]

    def with_partners(self) -> "Examples":
        """Pairs each example with another, which it keeps in any batch. Duplicates are adjacent, so it is far away."""
        if _PARTNER_LOCATION[0] in self.table.column_names:
            return self
        partner_rows = np.roll(np.arange(len(self)), len(self) // 2)
        table = self.table
        for name, partner_name in zip(_LOCATION, _PARTNER_LOCATION, strict=True):
            table = table.append_column(partner_name, self.table[name].take(partner_rows))
        return replace(self, table=table)

    def read_partners(self) -> list[bytes]:
        """Returns the partners' records, to score predictions against the wrong targets, as if they were shuffled."""
        locations = self.with_partners().table.select(_PARTNER_LOCATION)
        return Examples(self.shards, locations.rename_columns(_LOCATION)).read()

    def batches(self, most: int = 256, most_bytes: int = 2**21) -> Iterator["Examples"]:
        """Yields the examples in order, in batches within both limits. A larger record is a batch by itself."""
        start = 0
        batch_bytes = 0
        for row, length in enumerate(self.column("length").tolist()):
            is_full = row - start == most or batch_bytes + length > most_bytes
            if is_full and row > start:
                yield replace(self, table=self.table.slice(start, row - start))
                start = row
                batch_bytes = 0
            batch_bytes += length
        if start < len(self):
            yield replace(self, table=self.table.slice(start))


@dataclass(frozen=True)
class Records:
    """A converted data set.

    Attributes:
        description: Its dataset.json.
        everything: The examples of all splits.
    """

    description: Description
    everything: Examples

    @classmethod
    def open(cls, folder: Path) -> "Records":
        """Opens the output of `tfmill convert` or of ExampleGen.

        Raises:
            InputError: If the folder holds no records, or their description is damaged or of a newer format.
        """
        if not (folder / Description.FILE).exists():
            raise InputError(f"{folder} has no {Description.FILE}. Make records with: tfmill convert DATA --out DIR")
        description = Description.read(folder / Description.FILE)
        shards = [str(folder / name) for name in description.shards]
        index = read_table(folder / Description.INDEX).combine_chunks()
        return cls(description, Examples(shards, index, str(folder / Description.THUMBNAILS)))

    @property
    def splits(self) -> list[str]:
        """The names of the splits that have examples."""
        return list(self.description.examples)

    @property
    def gate_split(self) -> str:
        """The split that the gate scores on."""
        return "test" if "test" in self.splits else "eval"

    def split(self, name: str) -> Examples:
        """Returns the examples of a split."""
        table = self.everything.table
        return replace(self.everything, table=table.filter(pc.equal(table["split"], name)))

    def shards(self, split: str) -> list[str]:
        """Returns the files that hold a split."""
        return [self.everything.shards[number] for number in np.unique(self.split(split).column("shard"))]

    def spans(self) -> dict[str, NDArray[np.bool_]]:
        """Returns which rows each span holds. It is empty if the data is not in spans."""
        return span_masks(self.everything, [span.name for span in self.description.spans])

    def in_trained_groups(self, examples: Examples, trained: Examples | None = None) -> NDArray[np.bool_]:
        """Returns which examples share a group with one that was `trained` on; by default, with the training split."""
        if trained is None:
            trained = self.split("train")
        groups = trained.table["group"].unique()
        named_groups = groups.filter(pc.not_equal(groups, ""))
        return np.asarray(pc.is_in(examples.table["group"], named_groups))

    def about_groups(self) -> str:
        """Returns advice on the grouping, if there is any, to follow a message on splits that cannot be used."""
        if not self.description.grouped_by:
            return ""
        groups = counted(len(set(self.everything.column("group")) - {""}), "groups")
        advice = "Add more, or if the model is meant only for these, set data.group_by=none."
        return f" The data is grouped by {self.description.grouped_by}, which makes {groups}. {advice}"

    def require_splits(self) -> None:
        """Checks that a model can be trained and fairly scored on these splits.

        Raises:
            InputError: If the train or eval split is empty, or the gate's split has no group of its own.
        """
        for split in ("train", "eval"):
            if split not in self.splits:
                problem = f"None of the {len(self.everything):,} examples is in the {split} split."
                raise InputError(problem + self._advice_on_empty_split())
        if self.in_trained_groups(self.split(self.gate_split)).all():
            problem = (
                f"Every group of the {self.gate_split} split is in training too, so no score would be true of new ones."
            )
            raise InputError(problem + self.about_groups())

    def _advice_on_empty_split(self) -> str:
        if self.description.grouped_by:
            return self.about_groups()
        if self.description.related and not self.description.own_splits:
            groups = counted(len(self.everything.table["fold"].unique()), "groups")
            advice = "Add more examples, or if they only look alike, set health.near_copies=false."
            return f" Keeping near-duplicates together makes only {groups}, and all fell on one side. {advice}"
        return " Add more examples or splits of your own, or change data.eval_share."


def span_masks(examples: Examples, names: list[str]) -> dict[str, NDArray[np.bool_]]:
    """Returns, for each span's name, which of the examples come from it."""
    return {name: np.asarray(pc.starts_with(examples.table["source"], f"{name}/")) for name in names}
