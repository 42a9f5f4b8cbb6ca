"""The base of a task's model, metrics and report section."""

import abc
from typing import Generic, TypeVar

from tfmill.data.record_spec import RecordSpec
from tfmill.data.target import Target
from tfmill.modalities.spec import InputSpec

InputT = TypeVar("InputT", bound=InputSpec)
TargetT = TypeVar("TargetT", bound=Target)


class Part(abc.ABC, Generic[InputT, TargetT]):
    """One of a task's jobs, done for the records of one spec."""

    def __init__(self, spec: RecordSpec[InputT, TargetT]) -> None:
        self.spec = spec
        self.target = spec.target
