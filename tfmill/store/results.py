"""What each step hands to the later ones: its result, and the names of the files in its folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import JsonValue

from tfmill.base import figures
from tfmill.config.space import Plain
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store.description import Description
from tfmill.store.stored import Stored

Tuned = dict[str, JsonValue]  # what a task's signatures need to know beyond the weights
BASELINE = "the baseline model"
WEIGHTS_ONLY = "weights_only"  # in it, for a network whose activations cannot be quantized
IN_FLOATS = "in_floats"  # a name scope, for operations whose values span too wide a range for 8 bits


def marks_beside(hashes: Path) -> Path:
    """A list of examples' hashes has their marks in a second file."""
    return hashes.with_name(f"{hashes.stem}_marks.npy")


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    text: str  # with the number and its bound


class Result(Stored):
    """Kept as `info` in the step's step.json, whose format it shares."""

    FORMAT: ClassVar = 1
    STEP: ClassVar[str]

    def warnings(self) -> list[str]:
        return list(getattr(self, "notes", ()))

    def doubts(self) -> list[str]:
        """Those of its warnings that bear on the verdict. Each ends with its remedy."""
        return list(getattr(self, "caveats", ()))


class Converted(Description, Result):
    STEP: ClassVar = "ExampleGen"

    inputs: str  # a hash of the files, the settings and the code
    fingerprint: str = ""
    adopted: str = ""  # the folder of another ExampleGen, if they were made from that

    @property
    def splits(self) -> list[str]:
        return list(self.examples)


class Statistics(Result):
    STEP: ClassVar = "StatisticsGen"
    FILE: ClassVar = "Split-{}/FeatureStats.pb"

    splits: list[str]


class Schematized(Result):
    STEP: ClassVar = "SchemaGen"
    FILE: ClassVar = "schema/schema.pbtxt"  # stock components want it alone in its folder


class Examined(Result):
    STEP: ClassVar = "DataHealth"
    LEAKED: ClassVar = "leaked.npy"

    splits: Sequence[str] = ()
    findings: dict[str, str]
    notes: list[str]
    caveats: Sequence[str] = ()


class Validated(Result):
    STEP: ClassVar = "ExampleValidator"
    SCHEMA: ClassVar = "schema.pbtxt"
    ANOMALIES: ClassVar = "Split-{}/SchemaDiff.pb"

    splits: list[str]
    notes: list[str]
    misfits: Sequence[str] = ()  # those of the notes that come from the schema

    def doubts(self) -> list[str]:
        return self.notes


class Transformed(Result):
    STEP: ClassVar = "Transform"

    constants: dict[str, JsonValue]


class Trial(Stored):
    values: dict[str, Plain]  # by train key; one that is absent has the recipe's value
    outcome: Literal["finished", "stopped early", "diverged"]
    score: float | None  # on the validation examples
    loss: float | None
    rungs: list[float]  # the score after a quarter, half and three quarters of the training
    epochs: int
    seconds: float


class Searched(Result):
    STEP: ClassVar = "Tuner"
    FILE: ClassVar = "best/best_hyperparameters.txt"  # stock components want it alone in its folder

    metric: str
    examples: int  # for validation
    trials: list[Trial]
    best: int  # its place among them


class Weights(Stored):
    """A pretrained model."""

    name: str
    revision: str | None  # a hub's commit, or a folder's SHA-256
    licence: str | None


class BackboneView(Stored):
    """How a pretrained model looks at an image, which settles what an answer costs."""

    size: tuple[int, int]
    spots: bool  # whether the head also looks for the worst spot


class ResolvedModel(Stored):
    """The model to train, once `auto` is settled."""

    model: str = ""  # as `train.model` would name it
    reason: str = ""
    weights: Weights | None = None
    view: BackboneView | None = None  # the serving model's, which is to stay


class LabelIssue(Stored):
    digest: int
    label: str
    suggested: str


class LabelIssues(Stored):
    """About training examples, which are known by their content. The most doubtful come first."""

    suspects: Sequence[LabelIssue] = ()  # whose label may be wrong
    strays: Sequence[int] = ()  # that may belong to no class
    note: str = ""


class HowTrained(Stored):
    model: str
    precision: str
    strategy: str
    notes: list[str]
    tuned: Tuned
    reason: str = ""  # why `auto` chose this model
    backbone: Weights | None = None
    view: BackboneView | None = None
    hyperparameters: dict[str, Plain] = {}  # that took the place of the recipe's
    started_from: int | None = None  # the version, in a warm start


class Trained(HowTrained, Result):
    STEP: ClassVar = "Trainer"
    MODEL: ClassVar = "Format-Serving"  # where stock TFX components look
    CHECKPOINTS: ClassVar = "checkpoints"
    TRAINED_ON: ClassVar = "trained_on.npy"

    history: list[dict[str, int | float]]
    resumed_from_step: int
    batch_size: int = 0
    examples: dict[str, int]
    parameters: int
    inputs: str = ""  # a hash of all that it depends on, apart from a warm start
    made: str = ""  # tells trainings of the same inputs apart, since on a GPU or against a clock their weights differ
    examined: LabelIssues = LabelIssues()
    validated: dict[str, float] = {}  # a trial's last scores; none if it diverged
    epochs: int = 0  # that a trial was to take
    task: str = ""  # these let it be a baseline, or score files, without being pushed
    classes: list[str] | None = None
    layout: dict[str, JsonValue] = {}
    learned: list[str] = []

    def warnings(self) -> list[str]:
        return []  # its notes are advice


class Measured(Stored):
    metrics: dict[str, float] = {}
    intervals: dict[str, list[float]] = {}  # of 95%; the first release kept none
    scored_examples: int = 0

    def shown(self, metric: str) -> str:
        return figures.with_interval(self.metrics[metric], self.intervals.get(metric))


class Slice(Measured):
    column: str
    value: str


class EvaluationScores(Measured):
    metric: str | None = None  # the one that the gate goes by
    details: dict[str, float] = {}
    without_leaks: Measured | None = None  # the same scores, if leaks were set aside; an older card's true ones


class Comparison(Stored):
    """With a pushed version. The figures are absent if the two share no example."""

    version: int  # 0 for a channel's baseline model
    metric: str
    examples: int
    passed: bool
    text: str
    gain: float
    value: float = 0
    baseline: float = 0
    interval: Sequence[float] = ()

    @property
    def rival(self) -> str:
        return f"version {self.version}" if self.version else BASELINE

    @property
    def change(self) -> str:
        return "+" * (self.value >= self.baseline) + figures.with_interval(self.value - self.baseline, self.interval)


class Evaluated(EvaluationScores, Result):
    STEP: ClassVar = "Evaluator"
    COLUMNS: ClassVar = "scores.npz"
    IS_LEAK: ClassVar = "is_leak"  # one of them
    SCORED_ON: ClassVar = "scored_on.npy"
    LEAKED: ClassVar = "leaked.npy"  # those of them that repeat a training example
    TRAINED_GROUPS: ClassVar = "trained_groups.npy"  # hashes of the patients, speakers or recordings in training

    blessed: bool
    split: str
    metric: str
    learned: list[str]
    checks: list[Check]
    comparisons: list[Comparison]
    champion: int | None  # the version that later models must match too
    signatures: Signatures
    inputs: str  # a hash of all that it depends on, apart from its rivals
    model_key: str = ""
    with_leaks: dict[str, float] | None = None  # to hold against published figures, which count them
    slices: Sequence[Slice] = ()
    caveats: Sequence[str] = ()

    def warnings(self) -> list[str]:
        return list(self.caveats)


class Export(Stored):
    file: str
    bytes: int
    examples: int
    agreement: float
    metrics: dict[str, float]


class CheckedExport(Export):
    check: Check


class Exported(Result):
    STEP: ClassVar = "Exporter"
    FOLDER: ClassVar = "assets.extra"

    formats: dict[str, CheckedExport]
    blessed: bool = False


class Pushed(EvaluationScores, Result):
    """It has scores only after a rollback: those of what is being served."""

    STEP: ClassVar = "Pusher"

    status: Literal["pushed", "unchanged", "refused"]
    model: str | None
    rolled_back: bool = False


class Inferred(Result):
    STEP: ClassVar = "BulkInferrer"
    TABLE: ClassVar = "answers.csv"

    model: str | None  # none if there was no model to ask
    scored: int = 0
    failed: int = 0
    notes: Sequence[str] = ()


class Reported(Result):
    STEP: ClassVar = "Report"

    report: str | None
