"""From raw files to records."""

import contextlib
import dataclasses
import math
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tfmill.base import InputError, TfmillError
from tfmill.config.settings import Beam, Data
from tfmill.data import formats, task_registry
from tfmill.data.formats import fetch
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import describing, moving, relabelling
from tfmill.data.records.encoding import Encoder
from tfmill.data.records.incremental import Carrier
from tfmill.data.records.sharding import Sharder
from tfmill.data.records.splitting import Splitter
from tfmill.data.records.survey import Survey, Surveyor
from tfmill.io import files
from tfmill.io.beam import beam_runner
from tfmill.store import records
from tfmill.store.description import Description, Origin, Skipped


@dataclasses.dataclass(frozen=True)
class Conversion:
    data: Data
    ignore: Collection[str] = ()  # our own folders, should they lie inside the data
    split_prefix: str = ""
    serving: AnySpec | None = None  # the serving model's
    may_start_over: bool = False
    beam: Beam = dataclasses.field(default_factory=Beam)
    classes: Collection[str] = ()  # a folder of such a name may be given alone
    span: str = ""  # its name, if the data is one span of several
    splitter: Splitter = dataclasses.field(default_factory=Splitter)
    in_detail: bool = False  # whether the model may be one that uses large images
    carrier: Carrier | None = None

    @property
    def remembered(self) -> AnySpec | None:
        return self.serving and self.serving.relabelled(self.data)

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
        runner = self.beam
        if scan.items[0].file.startswith(f"{files.cache_folder()}/"):
            runner = beam_runner.here(runner, "ExampleGen", "the data was downloaded here")
        encoder = Encoder.of(scan.reader, layout, self.data.eval_share, samples[0])
        sharder = Sharder(encoder, samples, scratch, self.split_prefix, runner)
        samples.clear()
        keyed = self.carrier and self.carrier.keyed(scan.items, encoder)
        if self.carrier and keyed and (carried := self.carrier.find(keyed, scan.items)):
            index, names, unread = sharder.complete(scan.items, carried, keyed, folder)
        else:
            index, names, unread = sharder.write(scan.items, folder)
        if not names:
            raise InputError(f"None of the examples can be used. {'; '.join(map(': '.join, unread[:5]))}")
        if keyed:
            keyed.keep(index, folder)
        skipped = scan.skipped + unread
        if index.num_rows + len(skipped) != found:
            counts = f"{found:,} items were found, {index.num_rows:,} written and {len(skipped):,} skipped"
            raise TfmillError(f"Beam lost records: {counts}.")
        listed = [Skipped(path=path, reason=reason) for path, reason in sorted(skipped)]
        origin = Origin(**dict(plan), own_splits=own_splits, skipped=listed, shards=names, source_notes=scan.notes)
        origin = origin.replace(relabelled=scan.relabelled)
        if not self.span:
            index, origin = self.settle(folder, index, layout, origin, np.full(index.num_rows, not own_splits))
        return describing.write(folder, index, layout, origin)

    def _relabelled_before(self) -> list[str]:
        """The classes that the serving model's recipe dropped or renamed."""
        recipe: dict[str, Any] = self.splitter.serving.card.recipe if self.splitter.serving else {}
        renamed = (key.removeprefix("data.rename.") for key in recipe if key.startswith("data.rename."))
        return [*recipe.get("data.drop", ()), *renamed]

    def settle(
        self,
        folder: Path,
        index: pa.Table,
        layout: AnySpec,
        origin: Origin,
        free: np.ndarray,
        gated: np.ndarray | None = None,
    ) -> tuple[pa.Table, Origin]:
        """Once all the data is there: gives the `free` rows their sides, and moves records to match.

        `gated` rows are scored by the gate if they are held out, whatever their split was called.
        """
        idle = relabelling.idle(self.data, list(origin.relabelled), layout, self.serving, self._relabelled_before())
        origin, order = origin.replace(source_notes=origin.source_notes + idle), describing.order(index).to_numpy()
        examples, free = (
            records.Examples([str(folder / name) for name in origin.shards], index).take(order),
            free[order],
        )
        index, splits = examples.table, examples.column("split")
        if free.any():
            sides = self.splitter.sides(examples.local(), free, layout, self.data)
            index, splits = sides.index, np.where(free, np.where(sides.held_out, "eval", "train"), splits)
            origin = origin.replace(related=sides.related, caveats=sides.caveats)
        if gated is not None and (splits == "test").any():
            splits = np.where(gated[order] & (splits == "eval"), "test", splits)
        shards, index = moving.to_splits(folder, origin.shards, index, splits, self.split_prefix)
        return index, origin.replace(shards=shards)


def plugged_in() -> list[str]:
    """The code that a conversion reaches through the seams."""
    return [*formats.SOURCES.references().values(), *task_registry.spec_code()]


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
