"""Converts raw files to records: plans the spec, writes the shards, splits them, and describes the result."""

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
from tfmill.data.formats import fetch, holdout
from tfmill.data.formats.base import Scan
from tfmill.data.quality.duplicates.source_thumbnails import SourceThumbnails
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import description_writer, moving, partition, relabelling
from tfmill.data.records.encoding import Encoder
from tfmill.data.records.incremental import RecordCache
from tfmill.data.records.planning import ConversionPlan, Planner
from tfmill.data.records.sharding import Sharder, Written
from tfmill.data.records.splitting import Splitter
from tfmill.io import files, temp_folders
from tfmill.io.beam import beam_runner
from tfmill.modalities.sample import Sample
from tfmill.store import records, versions
from tfmill.store.description import Description, Origin, Skipped

_SKIPPED_SHOWN = 100


@dataclasses.dataclass(frozen=True)
class Conversion:
    """The conversion of one data set, or of one span of it.

    Attributes:
        data: The recipe's `data` settings.
        ignore: tfmill's own folders, should they lie inside the data.
        split_prefix: What the name of a split's folder starts with.
        serving: The served model's spec, whose choices are kept.
        may_start_over: Whether data that is unrelated to that model gets a new spec. If not, it is refused.
        beam: The recipe's `beam` settings.
        classes: Class names. A folder of such a name may be given alone, as the examples of that class.
        span: The span's name, if the data is one span of several.
        splitter: Chooses what is held out, where the data does not say.
        in_detail: Whether the model may be one that can use all the detail of large inputs.
        record_cache: The records of earlier conversions, which spare decoding the files that have not changed.

    Example:
        data = tfmill.load_recipe("photos").data
        description = Conversion(data).run(Path("records"), fetch.fingerprint(data))
    """

    data: Data
    ignore: Collection[str] = ()
    split_prefix: str = ""
    serving: AnySpec | None = None
    may_start_over: bool = False
    beam: Beam = dataclasses.field(default_factory=Beam)
    classes: Collection[str] = ()
    span: str = ""
    splitter: Splitter = dataclasses.field(default_factory=Splitter)
    in_detail: bool = False
    record_cache: RecordCache | None = None

    @property
    def remembered(self) -> AnySpec | None:
        """The served model's spec after `data.drop` and `data.rename`."""
        return self.serving.relabelled(self.data) if self.serving else None

    def run(self, folder: Path, fingerprint: str) -> Description:
        """Fills `folder` with the records of data that has this fingerprint, and returns their description."""
        with contextlib.ExitStack() as stack:
            if files.is_remote(folder) and self.beam.runner == "local":  # no other machine needs the scratch files
                scratch = stack.enter_context(temp_folders.for_block())
            else:
                scratch = folder / ".scratch"
            stack.callback(files.remove, scratch)
            description = self._convert(folder, scratch)
        self.check_unchanged(fingerprint)
        return description

    def check_unchanged(self, fingerprint: str) -> None:
        """Raises `TfmillError` if the data no longer has this fingerprint."""
        if fetch.fingerprint(self.data, self.ignore) != fingerprint:
            raise TfmillError(f"{self.data.path} changed while it was being read. Run again once it is at rest.")

    def make_plan(self, scratch: Path) -> ConversionPlan:
        """Shows the user how the data is read, and chooses the spec. It writes no record."""
        tree = fetch.tree(self.data, scratch, self.ignore, self.span)
        folder_name = tree.root.rpartition("/")[2]
        if folder_name in self.classes and not tree.focus:
            tree = tree.wrapped()
        planner = Planner(
            self.data, self.remembered, self.may_start_over, self.span, self.in_detail, self._earlier_settings
        )
        return planner.plan(tree, scratch)

    def assign_splits(
        self,
        folder: Path,
        examples: records.Examples,
        parts: np.ndarray,
        spec: AnySpec,
        origin: Origin,
        free: np.ndarray,
        gated: np.ndarray | None = None,
    ) -> tuple[pa.Table, Origin]:
        """Chooses the final splits once all the data is there, and puts the records into their shards.

        Args:
            folder: Where the shards go, and where the thumbnails lie.
            examples: The records, wherever they lie.
            parts: The part of each.
            spec: What the records hold.
            origin: How the data was read.
            free: The rows to which the data gives no split.
            gated: The rows that the gate scores if they are held out, whatever their split was called.

        Returns:
            The index afterwards, and the origin with the shards' names.
        """
        index = examples.table
        warnings = relabelling.unused_name_warnings(
            self.data, origin.relabelled, spec, self.serving, self._relabelled_before()
        )
        if holdout.split_by(self.data):
            warnings += holdout.divided_group_warnings(index["group"].to_pylist(), index["split"].to_pylist())
        origin = origin.replace(source_notes=origin.source_notes + warnings)

        order = description_writer.content_order(index).to_numpy()
        examples = records.Examples(examples.shards, index, str(folder / Description.THUMBNAILS)).take(order)
        free = free[order]
        splits = examples.column("split")
        if free.any():
            assignment = self.splitter.assign(examples, free, spec, self.data)
            examples = dataclasses.replace(examples, table=assignment.index)
            splits = np.where(free, np.where(assignment.held_out, "eval", "train"), splits)
            origin = origin.replace(related=assignment.related, caveats=assignment.caveats)
        is_misplaced = (splits == "train") & spec.target.is_never_trained_on(examples)
        splits = np.where(is_misplaced, "test" if (splits == "test").any() else "eval", splits)
        if gated is not None and (splits == "test").any():
            splits = np.where(gated[order] & (splits == "eval"), "test", splits)
        shards, index = moving.to_shards(examples, parts[order], splits, folder, self.split_prefix)
        return index, origin.replace(shards=shards)

    def _convert(self, folder: Path, scratch: Path) -> Description:
        plan, scan, samples, spec = self.make_plan(scratch)
        item_count = len(scan.items) + len(scan.skipped)
        has_own_splits = bool(scan.items[0].split)
        written = self._write_shards(scan, samples, spec, folder, scratch)
        examples = written.examples
        skipped = scan.skipped + written.skipped
        if len(examples) + len(skipped) != item_count:
            counts = f"{item_count:,} items were found, {len(examples):,} written and {len(skipped):,} skipped"
            raise TfmillError(f"Beam lost records: {counts}.")

        origin = Origin(
            **dict(plan),
            own_splits=has_own_splits,
            skipped=[Skipped(path=path, reason=reason) for path, reason in sorted(skipped)],
            shards=[],
            source_notes=scan.notes,
            relabelled=scan.relabelled,
        )
        parts = written.parts.parts_of(partition.hashes_of(examples.column("source")))
        if self.span:  # spans are split together, once they are joined
            shards, index = moving.to_shards(examples, parts, examples.column("split"), folder, self.split_prefix)
            origin = origin.replace(shards=shards)
        else:
            free = np.full(len(examples), not has_own_splits)
            index, origin = self.assign_splits(folder, examples, parts, spec, origin, free)
        return description_writer.write(folder, index, spec, origin)

    def _write_shards(self, scan: Scan, samples: list[Sample], spec: AnySpec, folder: Path, scratch: Path) -> Written:
        """It empties `samples` and the scan's items, to free their memory."""
        runner = self.beam
        if scan.items[0].file.startswith(f"{files.cache_folder()}/"):
            runner = beam_runner.fall_back_to_local(runner, "ExampleGen", "the data was downloaded here")
        encoder = Encoder.fastest(scan.reader, spec, self.data.eval_share, samples[0])
        sharder = Sharder(encoder, samples, scratch, self.split_prefix, runner)
        samples.clear()

        cache = self.record_cache
        keys = cache.item_keys(scan.items, encoder) if cache else None
        reused = cache.find(keys, scan.items) if cache and keys else None
        is_shared = bool(keys or self.span) and not files.is_remote(folder)
        parts = sharder.divide(scan.items, is_shared)
        if keys and reused:
            written = sharder.complete(scan.items, parts, reused, keys)
        else:
            written = sharder.write(scan.items, parts, folder)
        if not len(written.examples):
            reasons = "; ".join(f"{source}: {reason}" for source, reason in written.skipped[:5])
            raise InputError(f"None of the examples can be used. {reasons}")
        index = written.examples.table
        SourceThumbnails(written.thumbnail_files).write(index["digest"].to_numpy(), folder / Description.THUMBNAILS)
        if keys:
            keys.keep(index, folder)
        return written

    def _earlier_settings(self) -> dict[str, object]:
        """Each key's latest value in the pushed models' recipes. One that took over an answer does not repeat it."""
        serving = self.splitter.serving
        pushed = versions.all_versions(serving.folder.parent) if serving else []
        return {key: value for version in pushed for key, value in version.card.recipe.items()}

    def _relabelled_before(self) -> list[str]:
        """The classes that the served model's recipe dropped or renamed."""
        recipe: dict[str, Any] = self.splitter.serving.card.recipe if self.splitter.serving else {}
        renamed = [key.removeprefix("data.rename.") for key in recipe if key.startswith("data.rename.")]
        return [*recipe.get("data.drop", ()), *renamed]


def registered_code() -> list[str]:
    """Returns the readers and record specs that a conversion reaches through registries, for its cache key."""
    return [*formats.SOURCES.references().values(), *task_registry.spec_code()]


def check_skipped(description: Description, allowed: float) -> None:
    """Raises `InputError` if more than the `allowed` fraction of the items could not be read."""
    skipped = description.skipped
    item_count = len(skipped) + sum(description.examples.values())
    if len(skipped) <= allowed * item_count + 1e-9:
        return
    sufficient = math.ceil(len(skipped) / item_count * 100) / 100
    lines = [f"  {entry['path']}: {entry['reason']}" for entry in skipped[:_SKIPPED_SHOWN]]
    if len(skipped) > _SKIPPED_SHOWN:
        lines.append(f"  and {len(skipped) - _SKIPPED_SHOWN:,} more")
    raise InputError(
        f"{len(skipped):,} of {item_count:,} items cannot be read, more than data.max_skipped ({allowed:g}) allows. "
        f"Fix or remove them, or --set data.max_skipped={sufficient:g}",
        *lines,
    )
