"""What is learned. Each task has a folder with four parts: its target, model, metrics and report section."""

from typing import cast

from tfmill.base.registry import Registry
from tfmill.data import task_registry
from tfmill.tasks.task import BoundTask, Task

TASKS = cast(Registry[Task], task_registry.TASKS)


def every() -> list[Task]:
    """All tasks, each followed by its variants for other inputs."""
    return cast(list[Task], task_registry.every())


def restore(stored: task_registry.StoredSpec) -> BoundTask:
    """The task of a data set's description or of a model's card, bound to its record spec."""
    definition = cast(Task, task_registry.find(stored.task, stored.layout.get("input")))
    return BoundTask(definition, task_registry.restore_spec(stored))
