"""Checks a source's reading against the data itself: data that is made for another task is handed over, or refused."""

from tfmill.base import InputError


class OtherTask(InputError):
    """The evidence speaks for another task than the layout does. data.task settles it."""


class Handover(Exception):
    """A source has claimed the files, and now sees that they are another's."""

    def __init__(self, source: str) -> None:
        self.source = source


def detection(evidence: str, otherwise: str) -> OtherTask:
    """`evidence` is a sentence without its full stop, and `otherwise` says how to overrule it."""
    return OtherTask(f"{evidence}. That is data for detection, which tfmill does not do. {otherwise}")


def refuse_detection(task: str | None, known: list[str]) -> None:
    if task == "detection" and task not in known:
        raise InputError(f"data.task is detection, which tfmill does not do. It trains: {', '.join(known)}.")
