"""The data's health, as health.json keeps it and `tfmill check --json` prints it."""

from typing import ClassVar

from tfmill.store.description import Skipped
from tfmill.store.plan import LeftOut
from tfmill.store.stored import Stored


class Leak(Stored):
    train: str
    eval: str
    similarity: float


class Conflict(Stored):
    sources: list[str]
    labels: list[str | int | float]


class SpanFigures(Stored):
    span: str
    examples: int
    shares: dict[str, float] = {}  # by class
    brightness: float = 0
    contrast: float = 0
    share_change: float = 0  # the largest, since the span before


class SuspectLabel(Stored):
    path: str
    label: str
    suggested: str


class Labels(Stored):
    """Of training examples, the most doubtful first."""

    suspect_labels: list[SuspectLabel] = []
    no_class: list[str] = []
    label_note: str = ""


class Health(Labels):
    """Its other keys are the task's own facts. Only `check` fills in the labels' part; in a run, the Trainer does."""

    FORMAT: ClassVar = 1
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
    findings: dict[str, str] = {}  # a sentence for each kind
    left_out: list[LeftOut] = []
    warnings: list[str] = []  # from `check` alone, as is the next
    stops: list[str] = []

    def facts(self) -> dict[str, str]:
        """Each as a line of text."""
        return {
            name: ", ".join(f"{key.replace(' ', 'space')}: {number:,}" for key, number in figures.items())
            for name, figures in (self.model_extra or {}).items()
            if isinstance(figures, dict)
        }
