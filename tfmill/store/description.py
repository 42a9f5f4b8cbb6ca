"""What dataset.json says about a converted data set."""

from collections.abc import Sequence
from typing import ClassVar, Self

from pydantic import JsonValue
from typing_extensions import TypedDict

from tfmill.base import events
from tfmill.store import plan
from tfmill.store.plan import LeftOut, Plan
from tfmill.store.stored import Stored


class Skipped(TypedDict):
    path: str
    reason: str


class Span(Stored):
    name: str
    cached: bool
    folder: str = ""


class Origin(Plan):
    """What the source and the conversion know."""

    own_splits: bool
    skipped: list[Skipped]
    shards: list[str]
    source_notes: list[str]
    relabelled: Sequence[str] = ()  # the data's classes that the recipe drops or renames
    related: int = 0  # examples that share their side of the split with a copy or a near-duplicate
    caveats: Sequence[str] = ()  # the notes that bear on a verdict


class Description(Origin):
    FORMAT: ClassVar = 1
    FILE: ClassVar = "dataset.json"
    INDEX: ClassVar = "index.arrow"

    format: int
    classes: list[str] | None
    layout: dict[str, JsonValue]  # the task's own; `tasks.restore` gives it its type
    description: str
    examples: dict[str, int]  # by split
    notes: list[str]  # the source's, and those on the converted data
    spans: Sequence[Span] = ()
    content: dict[str, str]  # by split, a hash of all that training and scoring see: not the files' names or formats
    key: str = ""  # a hash of everything

    def beside(self, left_out: list[LeftOut]) -> Self:
        """With what lies beside the data's spans."""
        return self.replace(left_out=[*self.left_out, *left_out], notes=[*plan.warnings(left_out), *self.notes])

    def tell(self) -> None:
        counts = ", ".join(f"{count:,} {split}" for split, count in self.examples.items())
        events.listener().say(f"Data      {counts} ({self.source})")
        events.listener().add(self.description)
        if self.related:
            events.listener().add(
                f"{self.related:,} have copies or near-duplicates, which stay on their side of the split"
            )
        tell_skipped(self.skipped)


def tell_skipped(entries: Sequence[Skipped]) -> None:
    for entry in entries[:20]:
        events.listener().say(f"Skipped   {entry['path']}: {entry['reason']}")
    if len(entries) > 20:
        events.listener().say(f"Skipped   {len(entries):,} in all; --json lists every one.")
