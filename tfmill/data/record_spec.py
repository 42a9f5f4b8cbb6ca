"""What a data set's records hold: an input, joined to a target."""

from __future__ import annotations

import dataclasses
import json
from typing import Any, Generic, Self, TypeVar

from pydantic import JsonValue

from tfmill.base import counted
from tfmill.config.settings import Data
from tfmill.data.formats.base import Item, Scan
from tfmill.data.target import Target, TargetWithClasses, names_where
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import Encoded, InputSpec
from tfmill.store.records import Examples, Records

InputT = TypeVar("InputT", bound=InputSpec, covariant=True)
TargetT = TypeVar("TargetT", bound=Target, covariant=True)


@dataclasses.dataclass(frozen=True)
class RecordSpec(Generic[InputT, TargetT]):
    """A task's name with the spec of its input and its target. The two are stored as one dictionary, `layout`."""

    task: str
    input: InputT
    target: TargetT

    def encode(self, item: Item, sample: Sample) -> Encoded:
        """A whole record, apart from its name. Raises `Unreadable` for an example that cannot be used."""
        encoded_input = self.input.encode(sample)
        encoded_target = self.target.encode(item, sample, encoded_input)
        return Encoded(
            encoded_input.features | encoded_target.features, encoded_target.index_row | encoded_input.index_row
        )

    def describe(self) -> str:
        return f"{self.target.describe()}, stored as {self.input.describe()}"

    def to_dict(self) -> dict[str, JsonValue]:
        fields = dataclasses.asdict(self.target) | dataclasses.asdict(self.input)
        return dict(json.loads(json.dumps(fields)))

    def continues(self, scan: Scan, samples: list[Sample]) -> bool:
        """Whether data of the same task and input is this spec's, grown or changed."""
        return self.target.continues(scan) and self.input.continues(samples)

    def joined(self, other: AnySpec) -> AnySpec | None:
        """The spec under which the records of both are right, if there is one: the one with more classes."""
        if self.task != other.task or self.input != other.input:
            return None
        growing = self.target.GROWING_FIELDS
        both: list[AnySpec] = [self, other]
        shorter, longer = sorted(both, key=lambda spec: [len(getattr(spec.target, name)) for name in growing])
        beginnings = {name: getattr(longer.target, name)[: len(getattr(shorter.target, name))] for name in growing}
        return longer if dataclasses.replace(longer.target, **beginnings) == shorter.target else None

    def loss_warnings(self, records: Records) -> list[str]:
        """Warnings about the signal that conversion dropped."""
        warnings = []
        for column, text in {**self.input.LOSS_WARNINGS, **self.target.LOSS_WARNINGS}.items():
            if count := int(records.everything.column(column).sum()):
                warnings.append(counted(count, text))
        return warnings

    @property
    def class_names(self) -> list[str] | None:
        """By id, if the task has classes."""
        return list(self.target.classes) if isinstance(self.target, TargetWithClasses) else None

    @property
    def predicted_classes(self) -> list[str]:
        """Those that a model must know to be right about them."""
        predicts_them = isinstance(self.target, TargetWithClasses) and self.target.PREDICTS_CLASSES
        return self.class_names or [] if predicts_them else []

    def classes_among(self, examples: Examples) -> list[str]:
        """The classes that the examples have, which are those that a model can learn from them."""
        if not isinstance(self.target, TargetWithClasses):
            return []
        return names_where(self.target, self.target.class_counts(examples))

    def renamed(self, data: Data) -> Self:
        """A pushed model's spec, with each output under the name that `data.rename` gives it. Two may share one."""
        if not isinstance(self.target, TargetWithClasses):
            return self
        names = tuple(data.rename.get(name, name) for name in self.target.classes)
        return self._with_target(dataclasses.replace(self.target, classes=names))

    def relabelled(self, data: Data) -> Self:
        """What the next model starts from, after `data.drop` and `data.rename`."""
        return self._with_target(self.target.relabelled(data)) if isinstance(self.target, TargetWithClasses) else self

    def _with_target(self, target: Any) -> Self:
        return dataclasses.replace(self, target=target)


AnySpec = RecordSpec[InputSpec, Target]
