"""A run's summary, which `tfmill run --json` prints. It is put together from what the steps recorded."""

from collections.abc import Iterator
from typing import ClassVar, Literal, Self

from tfmill.store import results
from tfmill.store.description import Skipped, Span
from tfmill.store.plan import LeftOut
from tfmill.store.run import Run, Timing, now
from tfmill.store.stored import Stored
from tfmill.store.workdir import Workdir


class Inference(Stored):
    model: str
    folder: str
    table: str
    scored: int
    failed: int


class Summary(results.EvaluationScores):
    """A rollback's has only the keys without a default, the scores and `model`."""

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
    slices: list[results.Slice] = []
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
    key: str | None = None  # of a local run: a hash of all that it depended on,
    serving: tuple[int, str] | None = None  # and the number and key of the version that it left serving

    def save(self, workdir: Workdir) -> Self:
        self.write(workdir.run(self.run) / self.FILE)
        return self

    @property
    def failed_checks(self) -> list[str]:
        return [check.text for check in self.checks if not check.passed]


def build(run: Run, error: str | None = None) -> Summary:
    data, trained, pushed = run.result(results.Converted), run.result(results.Trained), run.result(results.Pushed)
    scored, exported = run.result(results.Evaluated), run.result(results.Exported)
    steps = {step: timing for step, (timing, _) in run.done.items()}
    if trained:
        timing = steps[trained.STEP]
        steps[trained.STEP] = timing.replace(resumed_from_step=0 if timing.cached else trained.resumed_from_step)
    formats = exported.formats if exported else {}
    checks = [*(scored.checks if scored else ()), *(one.check for one in formats.values())]
    scores = pushed if pushed and pushed.rolled_back else scored or results.EvaluationScores()
    summary = Summary(
        **dict(results.EvaluationScores.part_of(scores)),
        format=Summary.FORMAT,
        run=run.folder.name,
        name=None,
        finished=now(),
        status=pushed.status if pushed else "passed" if all(check.passed for check in checks) else "refused",
        task=data.task if data else None,
        classes=data.classes if data else None,
        examples=data.examples if data else {},
        skipped=data.skipped if data else [],
        left_out=data.left_out if data else [],
        warnings=[warning for _, result in run.done.values() for warning in result.warnings()],
        caveats=[doubt for _, result in run.done.values() for doubt in result.doubts()],
        trained=results.HowTrained.part_of(trained) if trained else Stored(),
        checks=checks,
        exports={name: results.Export.part_of(one) for name, one in formats.items()},
        rolled_back=bool(pushed and pushed.rolled_back),
        model=pushed.model if pushed else None,
        candidate=str(run.folder_of(results.Trained) / trained.MODEL) if trained else None,
        report=None,
        spans=[Span(name=one.name, cached=one.cached or steps[data.STEP].cached) for one in data.spans] if data else [],
        workdir=run.recipe.workdir,
        fingerprint=data.fingerprint if data else None,
        settings=run.recipe.shown_settings(),
        steps=steps,
    )
    summary = summary.replace(slices=list(scored.slices) if scored else [], search=run.result(results.Searched))
    summary = summary.replace(with_leaks=scored.with_leaks if scores is scored and scored else None)
    if (inferred := run.result(results.Inferred)) and inferred.model:
        folder = run.folder_of(results.Inferred)
        summary = summary.replace(
            inference=Inference.part_of(inferred, folder=str(folder), table=str(folder / inferred.TABLE))
        )
    return summary.replace(status="failed", error=error) if error else summary


def newest_first(workdir: Workdir) -> Iterator[Summary]:
    return map(Summary.read, sorted(workdir.runs.glob(f"*/{Summary.FILE}"), key=str, reverse=True))
