"""The task seam: what is learned."""

from typing import TYPE_CHECKING

from tfmill.base.registry import Registry

if TYPE_CHECKING:
    from tfmill.store.description import Description
    from tfmill.store.versions import About
    from tfmill.tasks.base import Task
    from tfmill.tasks.layout import RecordSpec

_BUILT_IN = {
    "classification": "tfmill.tasks.classification.task:TASK",
    "tagging": "tfmill.tasks.multilabel.task:TASK",
    "regression": "tfmill.tasks.regression.task:TASK",
    "segmentation": "tfmill.tasks.segmentation.task:TASK",
    "restoration": "tfmill.tasks.restoration.task:TASK",
    "transcription": "tfmill.tasks.transcription.task:TASK",
}
TASKS: "Registry[Task]" = Registry("tfmill.tasks", "data.task", _BUILT_IN)


def every() -> "list[Task]":
    return [task for _, task in _named()]


def name_of(layout: "RecordSpec") -> str:
    """The name of the task that has this layout."""
    return next(name for name, task in _named() if type(layout) is task.layout.load())


def _named() -> "list[tuple[str, Task]]":
    each = {name: TASKS.get(name) for name in TASKS.references()}
    return [(name, one) for name, task in each.items() for one in (task, task.for_sound) if one]


def restore(stored: "Description | About") -> "tuple[Task, RecordSpec]":
    task = TASKS.get(stored.task).taking(stored.layout.get("input"))
    return task, task.layout.load().restore(stored.layout)
