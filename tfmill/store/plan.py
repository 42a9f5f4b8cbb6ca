"""The reading plan as users see it: the task, where labels and splits come from, and what is left out."""

from collections import defaultdict
from collections.abc import Sequence

from typing_extensions import TypedDict

from tfmill.base import counted, events, short_list
from tfmill.store.stored import Stored

_NAMED_IN_PLAN = 5
_NAMED_IN_WARNING = 10


class LeftOut(TypedDict):
    """A file or folder of the data that gives no examples."""

    path: str  # a folder's ends in a slash
    files: int  # 0 where only a part of a file is left out
    reason: str


class Plan(Stored):
    """How the data is read."""

    task: str
    source: str  # the format
    labels_from: str
    splits_from: str
    grouped_by: str = ""  # what must stay within one split, if anything
    left_out: list[LeftOut] = []  # pydantic copies a default

    def show(self, span: str = "") -> None:
        """Tells the user the plan, of the whole data or of the span of that name."""
        listener = events.listener()
        scope = f" for {span}" if span else ""
        listener.say(f"Plan      {self.task}{scope} ({self.source})")
        listener.add(f"labels:   {self.labels_from}")
        listener.add(f"splits:   {self.splits_from}")
        if self.grouped_by:
            listener.add(f"groups:   by {self.grouped_by}")
        listener.add(f"left out: {_list_entries(self.left_out, _NAMED_IN_PLAN) or 'nothing'}")


def show_beside_spans(left_out: Sequence[LeftOut]) -> None:
    """Tells the user of the files that lie beside the spans, and so belong to none."""
    if left_out:
        events.listener().say(f"Spans     left out: {_list_entries(left_out, _NAMED_IN_PLAN)}")


def warnings(left_out: Sequence[LeftOut]) -> list[str]:
    """Returns a warning for each reason that something was left out for."""
    by_reason = defaultdict(list)
    for entry in left_out:
        by_reason[entry["reason"]].append(entry)
    return [f"Left out {_list_entries(entries, _NAMED_IN_WARNING)}: {reason}." for reason, entries in by_reason.items()]


def _list_entries(entries: Sequence[LeftOut], limit: int) -> str:
    folders_first = sorted(entries, key=lambda entry: not _is_folder(entry))
    return short_list([_describe(entry) for entry in folders_first], limit)


def _describe(entry: LeftOut) -> str:
    if not entry["files"]:
        return f"part of {entry['path']}"
    if _is_folder(entry):
        return f"{entry['path']} ({counted(entry['files'], 'files')})"
    return entry["path"]


def _is_folder(entry: LeftOut) -> bool:
    return entry["path"].endswith("/")
