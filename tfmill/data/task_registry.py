"""The tasks by name, and the record spec of each.

Tasks are named by text, as those of other packages are. So conversion finds a task's target without importing the
layers above it.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, Self

from tfmill.base.registry import Lazy, Registry

if TYPE_CHECKING:
    from pydantic import JsonValue

    from tfmill.data.record_spec import AnySpec
    from tfmill.data.target import Target
    from tfmill.modalities.spec import InputSpec

BUILT_IN = {
    "classification": "tfmill.tasks.classification.task:TASK",
    "tagging": "tfmill.tasks.multilabel.task:TASK",
    "regression": "tfmill.tasks.regression.task:TASK",
    "segmentation": "tfmill.tasks.segmentation.task:TASK",
    "detection": "tfmill.tasks.detection.task:TASK",
    "anomaly": "tfmill.tasks.anomaly.task:TASK",
    "restoration": "tfmill.tasks.restoration.task:TASK",
    "transcription": "tfmill.tasks.transcription.task:TASK",
}


class TaskRecords(Protocol):
    """The part of a `Task` that conversion uses."""

    @property
    def input(self) -> Lazy[InputSpec]: ...

    @property
    def target(self) -> Lazy[Target]: ...

    @property
    def annotation(self) -> str: ...

    @property
    def variants(self) -> Mapping[str, Self]: ...


class StoredSpec(Protocol):
    """Anything that was stored with its task and its record spec, such as dataset.json or a model card."""

    @property
    def task(self) -> str: ...

    @property
    def layout(self) -> Mapping[str, JsonValue]: ...


TASKS: Registry[TaskRecords] = Registry("tfmill.tasks", "data.task", BUILT_IN)


def find(name: str, input_name: object) -> TaskRecords:
    """The task of that name, or its variant for that kind of input if it has one."""
    task = TASKS.get(name)
    return task.variants.get(str(input_name), task)


def every() -> list[TaskRecords]:
    """All tasks, each followed by its variants."""
    tasks = map(TASKS.get, TASKS.references())
    return [variant for task in tasks for variant in (task, *task.variants.values())]


def restore_spec(stored: StoredSpec) -> AnySpec:
    from tfmill.data.record_spec import RecordSpec  # and NumPy, which checking a recipe does without

    task = find(stored.task, stored.layout.get("input"))
    input_class = task.input.load()
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.layout.items()}
    input_fields = {
        field.name: fields.pop(field.name) for field in dataclasses.fields(input_class) if field.name in fields
    }
    return RecordSpec(stored.task, input_class(**input_fields), task.target.load()(**fields))


def spec_code() -> list[str]:
    """The modules of all record specs, which conversion reaches only by name."""
    return [part.reference for task in every() for part in (task.input, task.target)]
