"""The task seam: what is learned."""

from typing import TYPE_CHECKING

from tfmill.core.base.plugins import Seam

if TYPE_CHECKING:
    from tfmill.core.formats.description import Description
    from tfmill.core.store.versions import About
    from tfmill.core.tasks.base import Task
    from tfmill.core.tasks.layout import Layout

_BUILT_IN = {name: f"{__name__}.{name}.task:TASK" for name in ("classification", "restoration", "transcription")}
TASKS: "Seam[Task]" = Seam("tfmill.tasks", "data.task", _BUILT_IN)


def every() -> "list[Task]":
    return [TASKS.get(name) for name in TASKS.references()]


def name_of(layout: "Layout") -> str:
    """The name of the task that has this layout."""
    return next(name for name in TASKS.references() if type(layout) is TASKS.get(name).layout.load())


def restore(stored: "Description | About") -> "tuple[Task, Layout]":
    task = TASKS.get(stored.task)
    return task, task.layout.load().restore(stored.layout)
