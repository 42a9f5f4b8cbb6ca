"""The results of the data quality checks, as health.json stores them and `tfmill check --json` prints them."""

from typing import ClassVar

from tfmill.store.description import Skipped
from tfmill.store.plan import LeftOut
from tfmill.store.stored import Stored


class Leak(Stored):
    """A held-out example that is a duplicate or near-duplicate of a training example."""

    train: str
    eval: str
    similarity: float


class Conflict(Stored):
    """Duplicates that have different labels."""

    sources: list[str]
    labels: list[str | int | float]


class SpanFigures(Stored):
    """The statistics of one span, by which drift is detected."""

    span: str
    examples: int
    shares: dict[str, float] = {}  # each class's fraction of the examples
    brightness: float = 0
    contrast: float = 0
    share_change: float = 0  # the largest change of such a fraction since the span before


class SuspectLabel(Stored):
    """A training example that is probably mislabelled."""

    path: str
    label: str
    suggested: str


class Labels(Stored):
    """The label issues among the training examples, the most likely first."""

    suspect_labels: list[SuspectLabel] = []
    no_class: list[str] = []
    label_note: str = ""


class Health(Labels):
    """Everything that the checks found in a data set.

    Keys beyond these fields are the task's own statistics. Only `check` fills in the label issues; in a run, the
    Trainer does.
    """

    FORMAT: ClassVar = 1
    OPEN_ENDED: ClassVar = True
    FILE: ClassVar = "health.json"

    task: str
    classes: list[str] | None
    examples: dict[str, int]
    skipped: list[Skipped]
    counts: dict[str, dict[str, int]] = {}  # by split and class
    imbalance: float = 1
    blank: list[str]
    nearly_blank: list[str]
    copies: list[list[str]]
    conflicts: list[Conflict]
    leaks: list[Leak]
    drift: list[SpanFigures]
    findings: dict[str, str] = {}  # a sentence for each kind of problem
    left_out: list[LeftOut] = []
    warnings: list[str] = []  # from `check` alone, as is the next
    stops: list[str] = []

    def facts(self) -> dict[str, str]:
        """Returns each of the task's own statistics as a line of text, by name."""
        lines = {}
        for name, statistic in (self.model_extra or {}).items():
            if isinstance(statistic, dict):
                # A key may be a character of the transcripts, and a space would not show.
                entries = [f"{key.replace(' ', 'space')}: {number:,}" for key, number in statistic.items()]
                lines[name] = ", ".join(entries)
        return lines
