"""What dataset.json says about a converted data set."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from pydantic import JsonValue
from typing_extensions import TypedDict

from tfmill.base import events
from tfmill.store import plan
from tfmill.store.migrations import documents
from tfmill.store.plan import LeftOut, Plan
from tfmill.store.stored import Stored

_SKIPPED_SHOWN = 20


class Skipped(TypedDict):
    """An input that could not be read."""

    path: str
    reason: str


class Span(Stored):
    """A part of the data that is converted by itself, such as one day's folder."""

    name: str
    cached: bool
    folder: str = ""  # of its records; a summary leaves it out


class Origin(Plan):
    """What the reader and the conversion know of the data. The fields with a default are set as the conversion goes."""

    own_splits: bool  # whether the data came with its splits
    skipped: list[Skipped]
    shards: list[str]
    source_notes: list[str]
    relabelled: Sequence[str] = ()  # the data's classes that the recipe drops or renames
    related: int = 0  # examples that share their split with a duplicate or a near-duplicate
    caveats: Sequence[str] = ()  # the notes that bear on a verdict


class Description(Origin):
    """The content of dataset.json."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = "dataset.json"
    INDEX: ClassVar = "index.arrow"
    THUMBNAILS: ClassVar = "source-thumbnails-1.bin"  # in a work folder's records; the number is its format

    format: int
    classes: list[str] | None
    layout: dict[str, JsonValue]  # the task's record spec; `tasks.restore` gives it its type
    description: str
    examples: dict[str, int]  # by split
    notes: list[str]  # the reader's, and those on the converted data
    spans: Sequence[Span] = ()
    content: dict[str, str]  # by split, a hash of all that training and scoring see: not the files' names or formats
    key: str = ""  # a hash of all the rest, and so set last

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        return documents.upgrade_dataset(document)

    def with_left_out(self, left_out: list[LeftOut]) -> Self:
        """Returns a copy that also lists, and warns of, the files that lie beside the data's spans."""
        return self.replace(left_out=[*self.left_out, *left_out], notes=[*plan.warnings(left_out), *self.notes])

    def show_counts(self) -> None:
        """Tells the user how many examples each split has, and what was skipped."""
        listener = events.listener()
        counts = ", ".join(f"{count:,} {split}" for split, count in self.examples.items())
        listener.say(f"Data      {counts} ({self.source})")
        listener.add(self.description)
        if self.related:
            listener.add(f"{self.related:,} have copies or near-duplicates, which stay on their side of the split")
        show_skipped(self.skipped)


def show_skipped(entries: Sequence[Skipped]) -> None:
    """Tells the user of the first few inputs that could not be read."""
    for entry in entries[:_SKIPPED_SHOWN]:
        events.listener().say(f"Skipped   {entry['path']}: {entry['reason']}")
    if len(entries) > _SKIPPED_SHOWN:
        events.listener().say(f"Skipped   {len(entries):,} in all; --json lists every one.")
