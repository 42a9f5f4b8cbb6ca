"""One run of the pipeline: what each of its steps recorded."""

import datetime
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmill.config.recipe import Recipe
from tfmill.io import files
from tfmill.store import lock, reuse
from tfmill.store.results import Result
from tfmill.store.reuse import Output, R
from tfmill.store.stored import Stored
from tfmill.store.workdir import Workdir

RUN = "tfmill_run"  # the name under which a run's id passes from step to step


class Timing(Stored):
    seconds: float
    cached: bool
    folder: str


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    id: str
    plan: Sequence[str] = ()  # the DAG's steps in order; empty in a pipeline of the user's own

    @property
    def workdir(self) -> Workdir:
        return Workdir.at(self.recipe.workdir)

    @property
    def folder(self) -> Path:
        return self.workdir.run(self.id)

    def obtain(self, kind: type[R], key: str, build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
        with lock.holding(self.workdir.root):  # `tfmill run` has it already, and a cluster's step does not
            return reuse.obtain(self.workdir.steps / kind.STEP / key, kind, build, resumable)

    def earlier(self, kind: type[R], fits: Callable[[R], bool]) -> Output[R] | None:
        """A finished output of that step whose result fits."""
        return next((one for one in reuse.finished(self.workdir.steps / kind.STEP, kind) if fits(one.result)), None)

    def record(self, output: Output[Result], seconds: float) -> None:
        timing = Timing(seconds=round(seconds, 2), cached=output.cached, folder=str(output.folder))
        files.write_json(
            self.folder / f"{output.result.STEP}.json", timing.to_dict() | {"info": output.result.to_dict()}
        )

    @functools.cached_property
    def done(self) -> dict[str, tuple[Timing, Result]]:
        """The finished steps: in the plan's order, or without a plan in the order that they ended."""
        kinds = {kind.STEP: kind for kind in Result.__subclasses__()}
        ended = (file.stem for file in sorted(self.folder.glob("*.json"), key=lambda file: file.stat().st_mtime))
        found = [step for step in self.plan or ended if step in kinds and (self.folder / f"{step}.json").exists()]
        records = {step: files.read_json(self.folder / f"{step}.json") for step in found}
        results = {step: kinds[step].model_validate(record.pop("info")) for step, record in records.items()}
        return {step: (Timing(**records[step]), result) for step, result in results.items()}

    def result(self, kind: type[R]) -> R | None:
        return next((result for _, result in self.done.values() if isinstance(result, kind)), None)

    def folder_of(self, kind: type[Result]) -> Path:
        return files.path(self.done[kind.STEP][0].folder)


def new_id() -> str:
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S-%f}"


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
