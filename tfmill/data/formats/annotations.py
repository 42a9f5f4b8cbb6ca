"""The types of annotation that readers find, and the one function that picks a task for them."""

import enum

from tfmill.base import InputError
from tfmill.base.questions import Reading
from tfmill.config.settings import Data
from tfmill.data.task_registry import TASKS


class Annotation(enum.StrEnum):
    """What a data set says about each of its examples, and where an `Item` keeps it."""

    CLASS = "class"  # `label` is its name
    TAGS = "tags"  # `label` is what `tag_lists.packed` writes
    VALUE = "value"  # `label` is a number
    MASK = "mask"  # the reader gives `Sample.mask`, and `Scan.legend` names its codes
    BOXES = "boxes"  # `label` is what `boxes.packed` writes
    IMAGE = "image"  # the reader gives `Sample.target`
    TEXT = "text"  # `label` is a transcript
    DEFECT = "defect"  # `label` is "good" or a kind of defect; if `target` names a mask, the reader gives it


def learned_by(task: str) -> str:
    """Returns the type of annotation that a task learns from. A task that names none has a type of its own name."""
    return TASKS.get(task).annotation or task


def wanted(data: Data) -> str | None:
    """Returns the type of annotation that the recipe asks for. A reader whose data has several types gives that one."""
    return learned_by(data.task) if data.task else None


def task_for(annotation: str, data: Data, shown: str) -> str:
    """Picks the task: the recipe's, or else the built-in one that learns from such annotations.

    Args:
        annotation: What a reader found.
        data: The recipe's `data` section.
        shown: What messages call the data.

    Raises:
        InputError: If no task learns from these annotations, or the recipe's task does not.
    """
    task = _default_task(annotation)
    if data.task and wanted(data) == annotation:
        return data.task
    if task is None:
        raise InputError(f"{shown} holds annotations of the type {annotation!r}, which no installed task learns from.")
    if data.task:
        advice = "docs/data.md shows how each task's data is laid out."
        raise InputError(f"data.task is {data.task}, and {shown} holds data for {task}. {advice}")
    return task


def reading_as(annotation: Annotation, meaning: str, **settings: object) -> Reading:
    """Returns the answer to a question that asks for this type of annotation. `settings` are further `data` keys."""
    further = {f"data.{key}": value for key, value in settings.items()}
    return Reading(meaning, {"data.task": _default_task(annotation), **further})


def _default_task(annotation: str) -> str | None:
    names = [*TASKS.built_in, *TASKS.references()]
    return next((name for name in names if learned_by(name) == annotation), None)
