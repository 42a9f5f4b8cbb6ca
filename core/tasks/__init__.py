"""The task seam: what is learned."""

from typing import TYPE_CHECKING

from tfmill.core.base.plugins import Seam

if TYPE_CHECKING:
    from tfmill.core.formats.description import Description
    from tfmill.core.store.versions import About
    from tfmill.core.tasks.base import Task
    from tfmill.core.tasks.layout import Layout

_NAMES = ("classification", "tagging", "regression", "segmentation", "restoration", "transcription")
_BUILT_IN = {name: f"{__name__}.{name}.task:TASK" for name in _NAMES}
TASKS: "Seam[Task]" = Seam("tfmill.tasks", "data.task", _BUILT_IN)


def every() -> "list[Task]":
    return [task for _, task in _named()]


def name_of(layout: "Layout") -> str:
    """The name of the task that has this layout."""
    return next(name for name, task in _named() if type(layout) is task.layout.load())


def _named() -> "list[tuple[str, Task]]":
    each = {name: TASKS.get(name) for name in TASKS.references()}
    return [(name, one) for name, task in each.items() for one in (task, task.for_sound) if one]


def restore(stored: "Description | About") -> "tuple[Task, Layout]":
    task = TASKS.get(stored.task).taking(stored.layout.get("input"))
    return task, task.layout.load().restore(stored.layout)
