"""The first stage of a conversion: the plan, a few of the items, and the layout chosen from them."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from tfmill.base import InputError, Unreadable, limits
from tfmill.config.settings import Data
from tfmill.data import record_spec, task_registry
from tfmill.data.formats import detect
from tfmill.data.formats.base import Sample, Scan, Tree
from tfmill.data.formats.evidence import OtherTask
from tfmill.data.record_spec import AnySpec
from tfmill.data.records import groups, relabelling
from tfmill.io import files
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_spec import remembered_bits
from tfmill.store.plan import Plan

_SAMPLES, _SAMPLE_BYTES = 200, 2**27
_KEPT_BYTES = 2**28  # of samples, past which only outlines are kept


class OtherData(InputError):
    """The data has nothing in common with the serving model's."""


class Survey(NamedTuple):
    plan: Plan
    scan: Scan
    samples: list[Sample]
    layout: AnySpec


@dataclasses.dataclass(frozen=True)
class Surveyor:
    data: Data
    serving: AnySpec | None
    may_start_over: bool
    span: str
    in_detail: bool = False

    def survey(self, tree: Tree, scratch: Path) -> Survey:
        plan, scan = self._plan(tree, scratch)
        plan = plan.replace(left_out=plan.left_out + relabelling.apply(scan, self.data, tree.shown))
        if self.span:
            scan.items = [item._replace(source=f"{self.span}/{item.source}") for item in scan.items]
            scan.skipped = [(f"{self.span}/{source}", reason) for source, reason in scan.skipped]
            plan = plan.replace(left_out=[one | {"path": f"{self.span}/{one['path']}"} for one in plan.left_out])
        plan.show(self.span)
        if self.data.group_by and plan.grouped_by:
            groups.by_pattern(scan, self.data.group_by)
        relabelling.refuse_twins(scan, self.serving)
        _limit_columns(scan)
        scan.items.sort(key=lambda item: xxhash.xxh3_64_intdigest(item.source.encode()))  # mixes the classes
        self._keep_class_names(scan)
        samples = _samples(plan, scan, self.data)
        kind, remembered = task_registry.find(scan.task, scan.input), self._remembered(scan, samples)
        if (bits := self._bits(scan, samples, remembered)) != 16:
            scan.items = [item._replace(bits=bits) for item in scan.items]
            samples = _samples(plan, scan, self.data)
        data = dataclasses.replace(self.data, bits=bits)
        target = kind.target.load().plan(scan, data, remembered.target if remembered else None)
        input_spec = kind.input.load().plan(samples, data, remembered.input if remembered else None)
        if self.in_detail and not (remembered or self.data.image_size):
            input_spec = input_spec.in_detail(samples, len(scan.items))
        return Survey(plan, scan, samples, record_spec.RecordSpec(scan.task, input_spec, target))

    def _plan(self, tree: Tree, scratch: Path) -> tuple[Plan, Scan]:
        """A work folder that serves a model keeps its task, where the data can be read that way."""
        kept = None if self.data.task or not self.serving else self.serving.task
        is_span = bool(self.span)

        def as_kept() -> tuple[Plan, Scan] | None:
            try:
                return detect.plan(tree, dataclasses.replace(self.data, task=kept), scratch, is_span) if kept else None
            except InputError:
                return None

        try:
            plan, scan = detect.plan(tree, self.data, scratch, is_span)
        except OtherTask as doubt:
            if not (again := as_kept()):
                raise
            plan, scan = again
            if not self._continues(scan, _samples(plan, scan, self.data)):
                raise
            scan.notes.append(f"Read for {kept}, as the model or the spans before were. Otherwise: {doubt}")
            return plan, scan
        if scan.task == kept or not (again := as_kept()):
            return plan, scan
        if self.may_start_over and not self._continues(again[1], _samples(*again, self.data)):
            return plan, scan
        if scan.task != "classification":  # which a few examples of tags or numbers often look like
            again[1].notes.append(
                f"Read for {kept}, as the model or the spans before were. It looks like data for {scan.task}: "
                f"to change over, set data.task={scan.task} and gate.baseline=none."
            )
        return again

    def _continues(self, scan: Scan, samples: list[Sample]) -> bool:
        return self.serving is not None and _is_of_kind(self.serving, scan) and self.serving.continues(scan, samples)

    def _remembered(self, scan: Scan, samples: list[Sample]) -> AnySpec | None:
        is_same_task = self.serving and _is_of_kind(self.serving, scan)
        if not self.serving or (is_same_task and (self.span or self._continues(scan, samples))):
            return self.serving
        if not self.may_start_over:
            raise OtherData(
                f"This work folder serves a model of other data: {self.serving.describe()}. Choose another "
                "--workdir, or replace that model with --set gate.baseline=none."
            )
        return None

    def _keep_class_names(self, scan: Scan) -> None:
        """A model that knows the classes by their ids or their folders goes on calling them so."""
        known = set((self.serving and self.serving.class_names) or ())
        if len(known.intersection(scan.aliases.values())) > len(known.intersection(scan.aliases)):
            scan.items = [item._replace(label=scan.aliases.get(item.label, item.label)) for item in scan.items]
            scan.classes = [scan.aliases.get(name, name) for name in scan.classes]
            name, alias = next(iter(scan.aliases.items()))
            scan.notes.append(f"The classes keep the served model's names, such as {alias} for {name}.")

    def _bits(self, scan: Scan, samples: list[Sample], remembered: AnySpec | None) -> int:
        """How many bits the 16-bit images use. One rule holds for them all, so that dark ones stay dark."""
        peak = max(sample.lost.peak for sample in samples)
        found = image_codec.bits_for(peak) if peak else 16
        chosen = self.data.bits or (remembered and remembered_bits(remembered.input)) or found
        if chosen > found and not self.data.bits:
            scan.notes.append(
                f"The 16-bit images use only {found} bits, and the model or the spans before took {chosen}, so they "
                f"come out dark. To change that, set data.bits={found}."
            )
        elif peak and not self.data.bits:
            brightest = sorted(
                (int(sample.values.max()) + 1) << (16 - chosen) for sample in samples if sample.lost.peak
            )
            if brightest[len(brightest) // 2] <= 64:
                advice = "If the bright values are faults, set data.bits."
                scan.notes.append(f"Most 16-bit images come out dark, as the brightest value is {peak:,}. {advice}")
        if chosen < 16:
            scan.guessed["data.bits"] = chosen
            scan.notes += [f"16-bit images are taken to use {chosen} bits: {2**chosen - 1:,} is white."] * bool(peak)
        return chosen


def _is_of_kind(layout: AnySpec, scan: Scan) -> bool:
    """Whether it has the scan's task and kind of input."""
    return layout.task == scan.task and type(layout.input) is task_registry.find(scan.task, scan.input).input.load()


def _limit_columns(scan: Scan) -> None:
    titles = sorted({title for item in scan.items for title, _ in item.columns})
    if len(titles) > limits.COLUMNS:
        scan.items = [item._replace(columns=()) for item in scan.items]
        problem = f"The data has {len(titles):,} extra columns, and at most {limits.COLUMNS} go into the records"
        scan.notes.append(f"{problem}, so none does. To score by one, remove those that you do not need.")


def _samples(plan: Plan, scan: Scan, data: Data) -> list[Sample]:
    samples, failures, size, kept = [], list(scan.skipped), 0, 0
    with files.Slices() as slices:
        for item in scan.items:
            try:
                samples.append(scan.reader(item, slices)._replace(mask=None))
                size += samples[-1].values.nbytes
                kept += samples[-1].values.nbytes + getattr(samples[-1].target, "nbytes", 0)
                if kept > _KEPT_BYTES:
                    samples[-1] = _outlined(samples[-1])
            except Unreadable as reason:
                failures.append((item.source, str(reason)))
            if len(samples) == _SAMPLES or (size > _SAMPLE_BYTES and len(samples) >= 5):
                break
    if not samples:
        listed = (f"  {path}: {reason}" for path, reason in sorted(failures)[:20])
        raise InputError(f"{data.path}, read as {plan.source}, has no readable examples.", *listed)
    return samples


def _outlined(sample: Sample) -> Sample:
    """Takes no memory, and keeps what a layout is chosen by: the shape, the largest value, and whether it is grey."""

    def outline(values: np.ndarray) -> np.ndarray:
        if values.ndim != 3:
            return np.broadcast_to(values.max(initial=0), values.shape)
        pixel = np.full(values.shape[-1], values.max())
        pixel[1:] *= image_codec.is_grey(values)
        return np.broadcast_to(pixel, values.shape)

    target = None if sample.target is None else outline(sample.target)
    return sample._replace(values=outline(sample.values), target=target)
