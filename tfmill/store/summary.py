"""A run's summary, which `tfmill run --json` prints. It is put together from what the steps recorded."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal, Self

from tfmill.store import results
from tfmill.store.description import Skipped, Span
from tfmill.store.migrations import documents
from tfmill.store.plan import LeftOut
from tfmill.store.run import Run, Timing, now
from tfmill.store.scores import EvaluationScores, RecordedScores, Slice
from tfmill.store.stored import Stored
from tfmill.store.workdir import Workdir

Fields = dict[str, Any]


class Inference(Stored):
    """Where a run's batch predictions are, and how many there are."""

    model: str
    folder: str
    table: str
    scored: int
    failed: int


class Summary(RecordedScores):
    """The content of summary.json. A rollback's has only the fields without a default, the scores and `model`."""

    FORMAT: ClassVar = 1
    FILE: ClassVar = "summary.json"
    REPORT: ClassVar = "report.html"

    format: int
    run: str
    name: str | None
    finished: str
    status: Literal["pushed", "unchanged", "passed", "refused", "failed", "rolled back"]
    error: str | None = None
    task: str | None
    classes: list[str] | None
    examples: dict[str, int]
    skipped: list[Skipped] = []
    left_out: list[LeftOut] = []
    warnings: list[str] = []
    caveats: list[str] = []  # the warnings that bear on the verdict
    trained: results.HowTrained | Stored = Stored()  # empty if the run ended before
    checks: list[results.Check] = []
    exports: dict[str, results.Export] = {}
    slices: list[Slice] = []
    with_leaks: dict[str, float] | None = None
    search: results.Searched | None = None
    inference: Inference | None = None
    rolled_back: bool = False
    model: str | None = None
    candidate: str | None = None
    report: str | None = None
    spans: list[Span] = []
    workdir: str = ""
    fingerprint: str | None
    settings: dict[str, object]
    steps: dict[str, Timing] = {}

    # Of a local run, so that the next one can tell that nothing has changed.
    key: str | None = None  # a hash of all that it depended on
    serving: tuple[int, str] | None = None  # the number and key of the version that it left serving

    @classmethod
    def upgrade(cls, document: dict[str, Any]) -> dict[str, Any]:
        return documents.upgrade_summary(document)

    def save(self, workdir: Workdir) -> Self:
        """Writes the summary into its run's folder, and returns it."""
        self.write(workdir.run(self.run) / self.FILE)
        return self

    @property
    def failed_checks(self) -> list[str]:
        """The text of each check that kept the model from being pushed."""
        return [check.text for check in self.checks if not check.passed]


def build(run: Run, error: str | None = None) -> Summary:
    """Summarizes the steps that have finished so far.

    Args:
        run: The run.
        error: The message that it failed with, if it did.
    """
    step_results = [result for _, result in run.done.values()]
    summary = Summary(
        format=Summary.FORMAT,
        run=run.folder.name,
        name=None,
        finished=now(),
        warnings=[warning for result in step_results for warning in result.warnings()],
        caveats=[caveat for result in step_results for caveat in result.verdict_caveats()],
        report=None,
        workdir=run.recipe.workdir,
        settings=run.recipe.shown_settings(),
        steps=_timings(run),
        **_data_fields(run),
        **_training_fields(run),
        **_score_fields(run),
        **_verdict_fields(run),
        **_inference_fields(run),
    )
    return summary.replace(status="failed", error=error) if error else summary


def newest_first(workdir: Workdir) -> Iterator[Summary]:
    """Yields the summaries of a work folder's runs, reading each only when it is asked for."""
    return map(Summary.read, sorted(workdir.runs.glob(f"*/{Summary.FILE}"), key=str, reverse=True))


def _timings(run: Run) -> dict[str, Timing]:
    timings = {step: timing for step, (timing, _) in run.done.items()}
    trained = run.result(results.Trained)
    if trained:
        timing = timings[trained.STEP]
        timings[trained.STEP] = timing.replace(resumed_from_step=0 if timing.cached else trained.resumed_from_step)
    return timings


def _data_fields(run: Run) -> Fields:
    data = run.result(results.Converted)
    if not data:
        return {
            "task": None,
            "classes": None,
            "examples": {},
            "skipped": [],
            "left_out": [],
            "spans": [],
            "fingerprint": None,
        }
    timing, _ = run.done[data.STEP]
    return {
        "task": data.task,
        "classes": data.classes,
        "examples": data.examples,
        "skipped": data.skipped,
        "left_out": data.left_out,
        "spans": [Span(name=span.name, cached=span.cached or timing.cached) for span in data.spans],
        "fingerprint": data.fingerprint,
    }


def _training_fields(run: Run) -> Fields:
    trained = run.result(results.Trained)
    return {
        "search": run.result(results.Searched),
        "trained": results.HowTrained.part_of(trained) if trained else Stored(),
        "candidate": str(run.folder_of(results.Trained) / trained.MODEL) if trained else None,
    }


def _score_fields(run: Run) -> Fields:
    """If this run's model was rolled back from, the scores are those of the version that is being served."""
    evaluated = run.result(results.Evaluated)
    pushed = run.result(results.Pushed)
    scores = EvaluationScores()
    with_leaks = None
    if pushed and pushed.rolled_back:
        scores = pushed
    elif evaluated:
        scores = evaluated
        with_leaks = evaluated.with_leaks
    slices = list(evaluated.slices) if evaluated else []
    return {**dict(EvaluationScores.part_of(scores)), "with_leaks": with_leaks, "slices": slices}


def _verdict_fields(run: Run) -> Fields:
    evaluated = run.result(results.Evaluated)
    exported = run.result(results.Exported)
    pushed = run.result(results.Pushed)
    exports = exported.formats if exported else {}
    checks = list(evaluated.checks) if evaluated else []
    checks += [export.check for export in exports.values()]
    verdict = "passed" if all(check.passed for check in checks) else "refused"
    return {
        "status": pushed.status if pushed else verdict,
        "checks": checks,
        "exports": {name: results.Export.part_of(export) for name, export in exports.items()},
        "rolled_back": bool(pushed and pushed.rolled_back),
        "model": pushed.model if pushed else None,
    }


def _inference_fields(run: Run) -> Fields:
    inferred = run.result(results.Inferred)
    if not inferred or not inferred.model:
        return {}
    folder = run.folder_of(results.Inferred)
    return {"inference": Inference.part_of(inferred, folder=str(folder), table=str(folder / inferred.TABLE))}
