"""The reading plan as users see it: the task, where labels and splits come from, and what is left out."""

from collections import defaultdict
from collections.abc import Sequence

from typing_extensions import TypedDict

from tfmill.base import counted, events, some
from tfmill.store.stored import Stored

_NAMED = 10


class LeftOut(TypedDict):
    path: str  # a folder's ends in a slash
    files: int  # 0 where only a part of a file is left out
    reason: str


class Plan(Stored):
    task: str
    source: str
    labels_from: str = ""
    splits_from: str = ""
    grouped_by: str = ""  # what must stay on one side of the split
    left_out: list[LeftOut] = []  # pydantic copies a default

    def show(self, span: str = "") -> None:
        listener = events.listener()
        listener.say(f"Plan      {self.task}{span and f' for {span}'} ({self.source})")
        listener.add(f"labels:   {self.labels_from}")
        listener.add(f"splits:   {self.splits_from}")
        if self.grouped_by:
            listener.add(f"groups:   by {self.grouped_by}")
        listener.add(f"left out: {_listed(self.left_out, 5) or 'nothing'}")


def show_beside_spans(left_out: Sequence[LeftOut]) -> None:
    if left_out:
        events.listener().say(f"Spans     left out: {_listed(left_out, 5)}")


def warnings(left_out: Sequence[LeftOut]) -> list[str]:
    """One for each reason."""
    by_reason = defaultdict(list)
    for entry in left_out:
        by_reason[entry["reason"]].append(entry)
    return [f"Left out {_listed(entries, _NAMED)}: {reason}." for reason, entries in by_reason.items()]


def _listed(entries: Sequence[LeftOut], most: int) -> str:
    return some([_named(entry) for entry in sorted(entries, key=lambda one: not one["path"].endswith("/"))], most)


def _named(entry: LeftOut) -> str:
    if not entry["files"]:
        return f"part of {entry['path']}"
    return f"{entry['path']} ({counted(entry['files'], 'files')})" if entry["path"].endswith("/") else entry["path"]
