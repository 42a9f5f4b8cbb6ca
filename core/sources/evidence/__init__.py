"""Checks a source's reading against the data itself, and refuses data that is made for another task."""

from collections.abc import Collection

from tfmill.core.base import InputError

# Tasks that tfmill can tell, and cannot train.
LACKING = {
    "segmentation": "which tfmill cannot train yet",
    "tagging": "which tfmill cannot train yet",
    "regression": "which tfmill cannot train yet",
    "classification of sound": "which tfmill cannot train yet",
    "detection": "which tfmill does not do",
}


class OtherTask(InputError):
    """The evidence speaks for another task than the layout does. data.task settles it."""


def lacking(task: str, evidence: str, otherwise: str = "") -> OtherTask:
    """`evidence` is a sentence without its full stop, and `otherwise` says how to overrule it."""
    return OtherTask(f"{evidence}. That is data for {task}, {LACKING[task]}. {otherwise}".rstrip())


def refuse_lacking(task: str, known: Collection[str]) -> None:
    if task in LACKING and task not in known:
        raise InputError(f"data.task is {task}, {LACKING[task]}. It trains: {', '.join(known)}.")
