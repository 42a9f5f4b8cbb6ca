"""From raw files to records. Only lists of names pass through Beam; each worker streams its shard to disk."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Collection
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa

from tfmill.core import sources, tasks
from tfmill.core.backends import beam_runner, parts
from tfmill.core.base import InputError, TfmillError, bucket_copies, buckets, files
from tfmill.core.conversion import describing, moving, processes, relabelling, shards
from tfmill.core.conversion.encoding import Encoder
from tfmill.core.conversion.holding_out import Splitter
from tfmill.core.conversion.survey import Survey, Surveyor
from tfmill.core.formats import records
from tfmill.core.formats.description import Description, Origin, Skipped
from tfmill.core.recipe.settings import Beam, Data
from tfmill.core.sources import fetch
from tfmill.core.sources.base import Item, Sample, Scan
from tfmill.core.tasks.layout import Layout

_SHARD_BYTES, _SHARD_ITEMS, _MOST_SHARDS = 2**25, 10_000, 128
_HEAVY = 2**15  # values per item from which decoding, which frees the GIL, outweighs Python's share
_MANY = 10_000  # lighter items from which processes repay their start
_CHUNK_BYTES, _CHUNK_ITEMS, _FETCHED_ITEMS = 2**20, 500, 8


@dataclasses.dataclass(frozen=True)
class Conversion:
    data: Data
    ignore: Collection[str] = ()  # our own folders, should they lie inside the data
    split_prefix: str = ""
    serving: Layout | None = None  # the serving model's
    may_start_over: bool = False
    beam: Beam = dataclasses.field(default_factory=Beam)
    classes: Collection[str] = ()  # a folder of such a name may be given alone
    span: str = ""  # its name, if the data is one span of several
    splitter: Splitter = dataclasses.field(default_factory=Splitter)
    in_detail: bool = False  # whether the model may be one that uses large pictures

    @property
    def remembered(self) -> Layout | None:
        return self.serving and self.serving.carried_over(self.data)

    def run(self, folder: Path, fingerprint: str) -> Description:
        """Fills `folder` from data that had this fingerprint, and describes it."""
        with contextlib.ExitStack() as stack:
            is_unshared = files.is_remote(folder) and self.beam.runner == "local"
            scratch = stack.enter_context(files.temporary()) if is_unshared else folder / ".scratch"
            stack.callback(files.remove, scratch)
            description = self._convert(folder, scratch)
        self.check_unchanged(fingerprint)
        return description

    def check_unchanged(self, fingerprint: str) -> None:
        if fetch.fingerprint(self.data, self.ignore) != fingerprint:
            raise TfmillError(f"{self.data.path} changed while it was being read. Run again once it is at rest.")

    def survey(self, scratch: Path) -> Survey:
        """Makes the plan and shows it."""
        tree = fetch.tree(self.data, scratch, self.ignore, self.span)
        if tree.root.rpartition("/")[2] in self.classes and not tree.focus:
            tree = tree.wrapped()
        return Surveyor(self.data, self.remembered, self.may_start_over, self.span, self.in_detail).survey(
            tree, scratch
        )

    def _convert(self, folder: Path, scratch: Path) -> Description:
        plan, scan, samples, layout = self.survey(scratch)
        found, own_splits = len(scan.items) + len(scan.skipped), bool(scan.items[0].split)
        record_bytes = [layout.record_bytes(sample) for sample in samples]
        runner = self.beam
        if scan.items[0].file.startswith(f"{files.cache_folder()}/"):
            runner = beam_runner.here(runner, "ExampleGen", "the data was downloaded here")
        is_fetched = _takes_a_request_each(scan.items)
        writer = shards.ShardWriter(
            *(str(folder), str(scratch), self.split_prefix, Encoder(scan.reader, layout, self.data.eval_share)),
            min(_FETCHED_ITEMS if is_fetched else _CHUNK_ITEMS, math.ceil(_CHUNK_BYTES / max(record_bytes))),
            *((buckets.REQUESTS, False) if is_fetched else _cores(scan, samples, layout, runner)),
        )
        samples.clear()
        count = _write_shards(writer, scan.items, float(np.mean(record_bytes)), runner)
        index, names = _merged_index(writer, count)
        unread = (files.read_json(writer.part(shard, "skipped")) for shard in range(count))
        skipped = scan.skipped + [tuple(entry) for entries in unread for entry in entries]
        if index.num_rows + len(skipped) != found:
            counts = f"{found:,} items were found, {index.num_rows:,} written and {len(skipped):,} skipped"
            raise TfmillError(f"Beam lost records: {counts}.")
        listed = [Skipped(path=path, reason=reason) for path, reason in sorted(skipped)]
        origin = Origin(**dict(plan), own_splits=own_splits, skipped=listed, shards=names, source_notes=scan.notes)
        origin = origin.but(relabelled=scan.relabelled)
        if not self.span:
            index, origin = self.settle(folder, index, layout, origin, np.full(index.num_rows, not own_splits))
        return describing.write(folder, index, layout, origin)

    def settle(
        self,
        folder: Path,
        index: pa.Table,
        layout: Layout,
        origin: Origin,
        free: np.ndarray,
        gated: np.ndarray | None = None,
    ) -> tuple[pa.Table, Origin]:
        """Once all the data is there: gives the `free` rows their sides, and moves records to match.

        `gated` rows are scored by the gate if they are held out, whatever their split was called.
        """
        idle = relabelling.idle(self.data, list(origin.relabelled), layout, self.serving)
        origin, order = origin.but(source_notes=origin.source_notes + idle), describing.order(index).to_numpy()
        examples, free = (
            records.Examples([str(folder / name) for name in origin.shards], index).take(order),
            free[order],
        )
        index, splits = examples.table, examples.column("split")
        if free.any():
            sides = self.splitter.sides(examples.local(), free, layout, self.data)
            index, splits = sides.index, np.where(free, np.where(sides.held_out, "eval", "train"), splits)
            origin = origin.but(related=sides.related, caveats=sides.caveats)
        if gated is not None and (splits == "test").any():
            splits = np.where(gated[order] & (splits == "eval"), "test", splits)
        shards, index = moving.to_splits(folder, origin.shards, index, splits, self.split_prefix)
        return index, origin.but(shards=shards)


def plugged_in() -> list[str]:
    """The code that a conversion reaches through the seams."""
    return [*sources.SOURCES.references().values(), *(task.layout.reference for task in tasks.every())]


def _takes_a_request_each(items: list[Item]) -> bool:
    """Unless they are parts of a few objects that are small enough to be copied here."""
    if not files.is_remote(items[0].file):
        return False
    named = {item.file for item in items[:100]}  # they are in no order
    return len(named) > 50 or files.path(items[0].file).stat().st_size > bucket_copies.LARGEST


def _cores(scan: Scan, samples: list[Sample], layout: Layout, settings: Beam) -> tuple[int, bool]:
    """How many encode a shard, and whether as processes rather than threads."""
    cores = min(len(os.sched_getaffinity(0)), 8)
    if np.median([sample.values.size for sample in samples]) >= _HEAVY:
        return cores, False
    is_here = settings.runner == "local" and not files.is_remote(scan.items[0].file)
    pays = cores > 1 and is_here and len(scan.items) >= _MANY and layout.encodes_lightly(samples)
    return (cores, True) if pays else (1, False)


def _write_shards(writer: shards.ShardWriter, items: list[Item], record_bytes: float, settings: Beam) -> int:
    """Empties `items`, and returns the number of shards."""
    total = len(items)
    wanted = max(total * record_bytes / _SHARD_BYTES, total / _SHARD_ITEMS, 2)
    count = min(math.ceil(wanted), _MOST_SHARDS, math.ceil(total / 200))
    with contextlib.ExitStack() as stack:
        if writer.in_processes:  # they load their modules while Beam starts
            (pool := processes.pool(writer.cores)).map(writer.encoder, [[]] * writer.cores)
            stack.callback(pool.shutdown, kill_workers=True)  # letting them end by themselves takes half a second
        writer.part(0, "items").parent.mkdir(parents=True, exist_ok=True)
        for shard in range(count):
            start, end = shard * total // count, (shard + 1) * total // count
            writer.part(shard, "items").write_text(json.dumps(items[start:end]))
        items.clear()
        stack.enter_context(parts.watching("Converting", total, writer.items_done, files.path(writer.scratch)))
        with beam_runner.running(settings) as pipeline:
            _ = pipeline | beam_runner.spread(range(count)) | "WriteShard" >> beam.Map(writer.write)
    return count


def _merged_index(writer: shards.ShardWriter, count: int) -> tuple[pa.Table, list[str]]:
    tables = []
    names: list[str] = []
    for shard in range(count):
        if not writer.part(shard, "skipped").exists():
            raise TfmillError(f"Beam lost records: it reported success, and shard {shard} was never written.")
        if (table := records.read_table(writer.part(shard, "index"))).num_rows:
            present, which = np.unique(table["split"].to_numpy(), return_inverse=True)
            tables.append(table.append_column("shard", pa.array(which + len(names))))
            names += [writer.name(split, shard) for split in present]
    if not tables:
        problems = "; ".join(": ".join(entry) for entry in files.read_json(writer.part(0, "skipped"))[:5])
        raise InputError(f"None of the examples can be used. {problems}")
    return records.joined(tables), names


def check_skipped(description: Description, allowed: float) -> None:
    skipped = description.skipped
    found = len(skipped) + sum(description.examples.values())
    if len(skipped) > allowed * found + 1e-9:
        raise InputError(
            f"{len(skipped):,} of {found:,} items cannot be read, more than data.max_skipped ({allowed:g}) allows. "
            f"Mend or remove them, or --set data.max_skipped={math.ceil(len(skipped) / found * 100) / 100:g}",
            *(f"  {entry['path']}: {entry['reason']}" for entry in skipped[:100]),
            *[f"  and {len(skipped) - 100:,} more"] * (len(skipped) > 100),
        )
