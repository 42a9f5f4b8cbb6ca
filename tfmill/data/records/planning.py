"""The first stage of a conversion: detects the data's format and task, and chooses the record spec."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tfmill.base import InputError, events, limits
from tfmill.base.questions import Ambiguous, Reading
from tfmill.config.settings import Data
from tfmill.data import task_registry
from tfmill.data.formats import detect
from tfmill.data.formats.base import Scan, Tree
from tfmill.data.formats.folders import NoLabels
from tfmill.data.record_spec import AnySpec, RecordSpec
from tfmill.data.records import groups, image_decoding, partition, relabelling
from tfmill.data.records.sampling import decode_samples
from tfmill.modalities.image import image_codec
from tfmill.modalities.sample import Sample
from tfmill.store.plan import Plan


class UnrelatedData(InputError):
    """The data has nothing in common with the served model's."""


class ConversionPlan(NamedTuple):
    """All that is known before the first record is written."""

    plan: Plan  # how the data is read, as the user is shown it
    scan: Scan
    samples: list[Sample]
    spec: AnySpec


@dataclasses.dataclass(frozen=True)
class Planner:
    """Plans the conversion of one data set or span.

    Attributes:
        data: The recipe's `data` settings.
        served: The spec of the served model or of the earlier spans, which the data is expected to continue.
        may_start_over: Whether data that does not continue it gets a new spec. If not, it is refused.
        span: The span's name, if the data is one span of several.
        in_detail: Whether the model may be one that can use all the detail of large inputs.
        earlier_settings: Returns what the pushed models were made with, by dotted key. It is called for a question.
    """

    data: Data
    served: AnySpec | None
    may_start_over: bool
    span: str
    in_detail: bool = False
    earlier_settings: Callable[[], Mapping[str, object]] = dict

    def plan(self, tree: Tree, scratch: Path) -> ConversionPlan:
        """Lists the items, shows the user how they are read, and chooses the spec from a few of them.

        Raises:
            UnrelatedData: The data does not continue the served model's, and may not start over.
            InputError: The data cannot be read.
        """
        try:
            return self._plan(tree, scratch)
        except Ambiguous as question:
            reading = self._served_reading(question, tree, scratch)
            if not reading:
                raise
        conversion_plan = self._with(reading).plan(tree, scratch)
        settings = " ".join(f"{key}={value}" for key, value in reading.settings.items())
        note = f"Read with {settings}, as the model or the spans before were, though other readings fit too."
        conversion_plan.scan.notes.append(note)
        return conversion_plan

    def _with(self, reading: Reading) -> "Planner":
        return dataclasses.replace(self, data=self.data.with_settings(reading.settings))

    def _served_reading(self, question: Ambiguous, tree: Tree, scratch: Path) -> Reading | None:
        """The answer that a pushed model's recipe gave, or else the one that keeps closest to the served model."""
        if not self.served:
            return None
        readings = [reading for reading in question.readings if self._with(reading).data != self.data]
        earlier = self.earlier_settings()
        for reading in readings:
            if all(earlier.get(key) == value for key, value in reading.settings.items()):
                return reading
        changes = [
            (count, reading)
            for reading in readings
            if (count := self._with(reading)._changes(tree, scratch)) is not None
        ]
        fewest = min((count for count, _ in changes), default=0)
        closest = [reading for count, reading in changes if count == fewest]
        return closest[0] if len(closest) == 1 else None

    def _changes(self, tree: Tree, scratch: Path) -> int | None:
        """Counts the classes that only the data or only the served model has. None if the data is not the model's."""
        assert self.served is not None
        try:
            with events.listening(events.Listener()):
                plan, scan, samples, _ = self._plan(tree, scratch)
        except InputError:
            return None
        if not (_fits_task(self.served, plan, scan) and self.served.continues(scan, samples)):
            return None
        served_names = relabelling.class_names_of(self.served)
        return len(served_names ^ set(scan.classes or (item.label for item in scan.items))) if served_names else 0

    def _plan(self, tree: Tree, scratch: Path) -> ConversionPlan:
        plan, scan = self._detect(tree, scratch)
        dropped = relabelling.apply(scan, self.data, tree.shown, self.served)
        plan = plan.replace(left_out=plan.left_out + dropped)
        if self.span:
            plan = self._prefix_with_span(plan, scan)
        plan.show(self.span)

        if self.data.group_by and plan.grouped_by:
            groups.by_pattern(scan, self.data.group_by)
        relabelling.refuse_case_variants(scan, self.served)
        _limit_columns(scan)
        scan.items.sort(key=lambda item: partition.hash_of(item.source))  # mixes the classes
        self._keep_class_names(scan)

        samples = decode_samples(plan, scan, self.data)
        remembered = self._remembered_spec(plan, scan, samples)
        data = image_decoding.choose(scan, samples, self.data, remembered.input if remembered else None)
        if scan.items[0].decoding != image_codec.DEFAULT_DECODING:
            samples = decode_samples(plan, scan, self.data)
        return ConversionPlan(plan, scan, samples, self._choose_spec(plan, scan, samples, remembered, data))

    def _choose_spec(
        self, plan: Plan, scan: Scan, samples: list[Sample], remembered: AnySpec | None, data: Data
    ) -> AnySpec:
        task = task_registry.find(plan.task, scan.input)
        target = task.target.load().plan(scan, data, remembered.target if remembered else None)
        input_spec = task.input.load().plan(samples, data, remembered.input if remembered else None)
        if self.in_detail and not remembered and not self.data.image_size:
            input_spec = input_spec.in_detail(samples, len(scan.items))
        if not remembered:
            input_spec = target.adapt_input(input_spec, scan, samples, data)
        return RecordSpec(plan.task, input_spec, target)

    def _detect(self, tree: Tree, scratch: Path) -> tuple[Plan, Scan]:
        """A work folder that serves a model keeps its task, where the data can be read that way."""
        served_task = self.served.task if self.served and not self.data.task else None
        note = f"Read for {served_task}, as the model or the spans before were."
        try:
            plan, scan = detect.plan(tree, self.data, scratch, bool(self.span))
        except NoLabels:
            if reading := self._read_as(served_task, tree, scratch):  # good images need none
                return reading
            raise
        reading = None if plan.task == served_task else self._read_as(served_task, tree, scratch)
        if not reading or (self.may_start_over and not self._reading_continues(*reading)):
            return plan, scan
        served_plan, served_scan = reading
        if plan.task != "classification":  # which a few multi-label or regression examples often look like
            served_scan.notes.append(
                f"{note} It looks like data for {plan.task}: "
                f"to change over, set data.task={plan.task} and gate.baseline=none."
            )
        return served_plan, served_scan

    def _read_as(self, task: str | None, tree: Tree, scratch: Path) -> tuple[Plan, Scan] | None:
        """The data as that task reads it, if it can."""
        if not task:
            return None
        try:
            return detect.plan(tree, dataclasses.replace(self.data, task=task), scratch, bool(self.span))
        except InputError:
            return None

    def _reading_continues(self, plan: Plan, scan: Scan) -> bool:
        samples = decode_samples(plan, scan, self.data)
        return self.served is not None and _fits_task(self.served, plan, scan) and self.served.continues(scan, samples)

    def _remembered_spec(self, plan: Plan, scan: Scan, samples: list[Sample]) -> AnySpec | None:
        """The spec whose choices are to be kept, or None if they are made afresh."""
        if not self.served:
            return None
        if _fits_task(self.served, plan, scan) and (self.span or self.served.continues(scan, samples)):
            return self.served
        if not self.may_start_over:
            raise UnrelatedData(
                f"This work folder serves a model of other data: {self.served.describe()}. Choose another "
                "--workdir, or replace that model with --set gate.baseline=none."
            )
        return None

    def _prefix_with_span(self, plan: Plan, scan: Scan) -> Plan:
        """Puts the span's name before each path. It changes the scan in place."""
        scan.items = [item._replace(source=f"{self.span}/{item.source}") for item in scan.items]
        scan.skipped = [(f"{self.span}/{source}", reason) for source, reason in scan.skipped]
        return plan.replace(left_out=[entry | {"path": f"{self.span}/{entry['path']}"} for entry in plan.left_out])

    def _keep_class_names(self, scan: Scan) -> None:
        """A model that knows the classes by their ids or their folders goes on calling them so."""
        served_names = relabelling.class_names_of(self.served)
        if len(served_names.intersection(scan.aliases.values())) <= len(served_names.intersection(scan.aliases)):
            return
        scan.items = [item._replace(label=scan.aliases.get(item.label, item.label)) for item in scan.items]
        scan.classes = [scan.aliases.get(name, name) for name in scan.classes]
        name, alias = next(iter(scan.aliases.items()))
        scan.notes.append(f"The classes keep the served model's names, such as {alias} for {name}.")


def _fits_task(spec: AnySpec, plan: Plan, scan: Scan) -> bool:
    """Whether the spec has the scan's task and kind of input."""
    return spec.task == plan.task and type(spec.input) is task_registry.find(plan.task, scan.input).input.load()


def _limit_columns(scan: Scan) -> None:
    titles = {title for item in scan.items for title, _ in item.columns}
    if len(titles) > limits.EXTRA_COLUMNS:
        scan.items = [item._replace(columns=()) for item in scan.items]
        problem = f"The data has {len(titles):,} extra columns, and at most {limits.EXTRA_COLUMNS} go into the records"
        scan.notes.append(f"{problem}, so none does. To score by one, remove those that you do not need.")
