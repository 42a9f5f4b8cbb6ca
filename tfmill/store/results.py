"""What each step hands to the later ones: its result, and the names of the files in its folder.

The results are in the order of the pipeline, each after the types of its fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import JsonValue

from tfmill.config.search_space import Scalar
from tfmill.io.savedmodel.signatures import Signatures
from tfmill.store import scores
from tfmill.store.description import Description
from tfmill.store.migrations import documents
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.stored import Stored

IN_FLOATS = "in_floats"  # a name scope, for operations whose values span too wide a range for 8 bits


def perceptual_hash_file(digest_file: Path) -> Path:
    """Returns the file with the perceptual hashes of the examples whose content hashes are in `digest_file`."""
    return digest_file.with_name(f"{digest_file.stem}_marks.npy")


@dataclass(frozen=True)
class Check:
    """One of the conditions for a push."""

    name: str
    passed: bool
    text: str  # with the number and its bound


class Result(Stored):
    """What a step records about its output. It is kept as `info` in the step's step.json, whose format it shares."""

    FORMAT: ClassVar = 1
    STEP: ClassVar[str] = ""  # the component's name; each subclass gives it

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        return documents.upgrade_step_result(cls.STEP, document)

    def warnings(self) -> list[str]:
        """Returns what the run's summary is to warn of."""
        return list(getattr(self, "notes", ()))

    def verdict_caveats(self) -> list[str]:
        """Returns those of its warnings that bear on the verdict. Each ends with its remedy."""
        return list(getattr(self, "caveats", ()))


class Converted(Description, Result):
    """ExampleGen's result: the records' description, and what they were made from."""

    STEP: ClassVar = "ExampleGen"

    inputs: str  # a hash of the files, the settings and the code
    fingerprint: str = ""  # of the data; a single span's result has none
    adopted: str = ""  # the folder of another ExampleGen, if the records were made from that

    @property
    def splits(self) -> list[str]:
        """The names of the splits that have examples."""
        return list(self.examples)


class Statistics(Result):
    """StatisticsGen's result."""

    STEP: ClassVar = "StatisticsGen"
    FILE: ClassVar = "Split-{}/FeatureStats.pb"

    splits: list[str]


class Schematized(Result):
    """SchemaGen's result."""

    STEP: ClassVar = "SchemaGen"
    FILE: ClassVar = "schema/schema.pbtxt"  # stock components want it alone in its folder


class Examined(Result):
    """DataHealth's result."""

    STEP: ClassVar = "DataHealth"
    LEAKED: ClassVar = "leaked.npy"  # content hashes of the held-out examples that repeat a training example

    splits: Sequence[str]
    findings: dict[str, str]  # a sentence for each kind
    notes: list[str]
    caveats: Sequence[str]


class Validated(Result):
    """ExampleValidator's result."""

    STEP: ClassVar = "ExampleValidator"
    SCHEMA: ClassVar = "schema.pbtxt"
    ANOMALIES: ClassVar = "Split-{}/SchemaDiff.pb"

    splits: list[str]
    notes: list[str]
    misfits: Sequence[str]  # those of the notes that come from the schema

    def verdict_caveats(self) -> list[str]:
        return self.notes


class Transformed(Result):
    """Transform's result."""

    STEP: ClassVar = "Transform"

    constants: dict[str, JsonValue]  # what it computed over the training split, such as the mean


class Trial(Stored):
    """One training of a hyperparameter search."""

    values: dict[str, Scalar]  # by train key; one that is absent has the recipe's value
    outcome: Literal["finished", "stopped early", "diverged"]
    score: float | None  # on the validation examples
    loss: float | None
    rungs: list[float]  # the score after a quarter, half and three quarters of the training
    epochs: int
    seconds: float


class Searched(Result):
    """The Tuner's result."""

    STEP: ClassVar = "Tuner"
    FILE: ClassVar = "best/best_hyperparameters.txt"  # stock components want it alone in its folder

    metric: str
    examples: int  # for validation
    trials: list[Trial]
    best: int  # its index in `trials`


class Weights(Stored):
    """Which pretrained model a backbone is."""

    name: str
    revision: str | None  # a hub's commit, or a folder's SHA-256
    licence: str | None


class BackboneView(Stored):
    """How a backbone is applied to an image, which settles what a prediction costs."""

    size: tuple[int, int]
    spots: bool  # whether the head also uses multiple-instance pooling


class Selection(Stored):
    """What measuring settled about a model on a backbone. It holds until the data has changed much."""

    examples: int  # in the training split, when it was settled
    sample: int  # how many of them the linear probe was fitted on
    rejected_fine_tuning: bool = False


class ResolvedModel(Stored):
    """The model to train, once `auto` is resolved as far as that takes no measuring."""

    model: str = ""  # as `train.model` would name it
    reason: str = ""
    weights: Weights | None = None
    view: BackboneView | None = None  # the serving model's, which is to stay
    selection: Selection | None = None  # the serving model's, if it still holds
    rivals: Sequence["ResolvedModel"] = ()  # that the Trainer measures it against, and that may take its place

    def candidates(self) -> list["ResolvedModel"]:
        """Returns this model and its rivals, each with the others as its own."""
        models = [self.replace(rivals=()), *self.rivals]
        return [model.replace(rivals=[other for other in models if other is not model]) for model in models]


class LabelIssue(Stored):
    """A training example whose label may be wrong."""

    digest: int
    label: str
    suggested: str


class LabelIssues(Stored):
    """The training examples to review, by their content hashes. The most doubtful come first."""

    suspects: Sequence[LabelIssue] = ()  # whose label may be wrong
    strays: Sequence[int] = ()  # that may belong to no class
    note: str = ""


class HowTrained(Stored):
    """The part of the Trainer's result that a run's summary shows."""

    model: str
    precision: str
    strategy: str
    notes: list[str]
    tuned: PostprocessParams
    reason: str = ""  # why `auto` chose this model
    trials: dict[str, float] = {}  # the scores of the candidates that `auto` tried briefly, by `train.model`
    backbone: Weights | None = None
    view: BackboneView | None = None
    selection: Selection | None = None
    hyperparameters: dict[str, Scalar] = {}  # that took the place of the recipe's
    started_from: int | None = None  # the version, in a warm start


class Trained(HowTrained, Result):
    """The Trainer's result. Training gives the fields without a default, and the others are set where they apply."""

    STEP: ClassVar = "Trainer"
    MODEL: ClassVar = "Format-Serving"  # where stock TFX components look
    CHECKPOINTS: ClassVar = "checkpoints"
    TRAINED_ON: ClassVar = "trained_on.npy"

    history: list[dict[str, int | float]]
    resumed_from_step: int
    batch_size: int = 0  # if it was trained by gradient descent
    examples: dict[str, int]
    parameters: int
    examined: LabelIssues = LabelIssues()

    # Of a trial in a search.
    validated: dict[str, float] = {}  # its last scores; none if it diverged
    epochs: int = 0  # that it was to take

    # Set by the component. The last four let the model be a baseline, or score files, without being pushed.
    inputs: str = ""  # a hash of all that it depends on, apart from a warm start
    made: str = ""  # tells trainings of the same inputs apart, since on a GPU or against a clock their weights differ
    task: str = ""
    classes: list[str] | None = None
    layout: dict[str, JsonValue] = {}
    learned: list[str] = []

    def warnings(self) -> list[str]:
        return []  # its notes are advice


class Evaluated(scores.EvaluationScores, Result):
    """The Evaluator's result: the scores, and the gate's verdict."""

    STEP: ClassVar = "Evaluator"
    SCORED_ON: ClassVar = "scored_on.npy"
    LEAKED: ClassVar = "leaked.npy"  # those of the scored examples that repeat a training example
    TRAINED_GROUPS: ClassVar = "trained_groups.npy"  # hashes of the patients, speakers or recordings in training

    blessed: bool
    split: str
    metric: str
    learned: list[str]
    checks: list[Check]
    comparisons: list[scores.Comparison]
    champion: int | None  # the version that later models must match too
    signatures: Signatures
    inputs: str  # a hash of all that it depends on, apart from the versions that it is compared with
    model_key: str
    with_leaks: dict[str, float] | None  # to compare with published figures, which count leaked examples
    slices: Sequence[scores.Slice]
    caveats: Sequence[str]

    def warnings(self) -> list[str]:
        return list(self.caveats)


class Export(Stored):
    """A model in another format, and how it compares with the SavedModel."""

    file: str
    bytes: int
    examples: int
    agreement: float
    metrics: dict[str, float]


class CheckedExport(Export):
    """An export, and whether it agrees closely enough to be pushed."""

    check: Check


class Exported(Result):
    """The Exporter's result."""

    STEP: ClassVar = "Exporter"
    FOLDER: ClassVar = "assets.extra"

    formats: dict[str, CheckedExport]
    blessed: bool


class Pushed(scores.EvaluationScores, Result):
    """The Pusher's result. It has scores only after a rollback: those of what is being served."""

    STEP: ClassVar = "Pusher"

    status: Literal["pushed", "unchanged", "refused"]
    model: str | None
    rolled_back: bool = False


class Inferred(Result):
    """The BulkInferrer's result."""

    STEP: ClassVar = "BulkInferrer"
    TABLE: ClassVar = "answers.csv"

    model: str | None  # none if there was no model to predict with
    scored: int = 0
    failed: int = 0
    notes: Sequence[str] = ()


class Reported(Result):
    """The Report's result."""

    STEP: ClassVar = "Report"

    report: str | None
