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
    """How a step went in one run."""

    seconds: float
    cached: bool
    folder: str
    resumed_from_step: int = 0  # only the Trainer's entry in a summary has it


@dataclass(frozen=True)
class Run:
    """A run. Its steps may be in different processes, so each leaves a record in the run's folder.

    Attributes:
        recipe: Its settings.
        id: What `new_id` gave, or a cluster's name for the run.
        plan: The DAG's steps in order. It is empty in a pipeline of the user's own.
    """

    recipe: Recipe
    id: str
    plan: Sequence[str] = ()

    @property
    def workdir(self) -> Workdir:
        """The recipe's work folder."""
        return Workdir.at(self.recipe.workdir)

    @property
    def folder(self) -> Path:
        """The run's own folder, below runs/."""
        return self.workdir.run(self.id)

    def obtain(self, kind: type[R], key: str, build: Callable[[Path], R], resumable: bool = False) -> Output[R]:
        """Returns the step's output of that key from the work folder, as `reuse.obtain` does."""
        with lock.holding(self.workdir.root):  # `tfmill run` has it already, and a cluster's step does not
            return reuse.obtain(self.workdir.steps / kind.STEP / key, kind, build, resumable)

    def earlier(self, kind: type[R], fits: Callable[[R], bool]) -> Output[R] | None:
        """Returns a finished output of that step, from any run, whose result fits."""
        outputs = reuse.finished(self.workdir.steps / kind.STEP, kind)
        return next((output for output in outputs if fits(output.result)), None)

    def record(self, output: Output[Result], seconds: float) -> None:
        """Notes that a step has finished in this run."""
        timing = Timing(seconds=round(seconds, 2), cached=output.cached, folder=str(output.folder))
        files.write_json(self._record_file(output.result.STEP), timing.to_dict() | {"info": output.result.to_dict()})

    @functools.cached_property
    def done(self) -> dict[str, tuple[Timing, Result]]:
        """The finished steps: in the plan's order, or without a plan in the order that they ended."""
        kinds = {kind.STEP: kind for kind in Result.__subclasses__()}
        finished = {}
        for step in self.plan or self._steps_by_end():
            if step in kinds and self._record_file(step).exists():
                record = files.read_json(self._record_file(step))
                result = kinds[step].from_dict(record.pop("info"))
                finished[step] = (Timing.from_dict(record), result)
        return finished

    def result(self, kind: type[R]) -> R | None:
        """Returns that step's result, if it has finished in this run."""
        return next((result for _, result in self.done.values() if isinstance(result, kind)), None)

    def folder_of(self, kind: type[Result]) -> Path:
        """Returns the output folder of a step that has finished in this run."""
        timing, _ = self.done[kind.STEP]
        return files.path(timing.folder)

    def _record_file(self, step: str) -> Path:
        return self.folder / f"{step}.json"

    def _steps_by_end(self) -> list[str]:
        records = sorted(self.folder.glob("*.json"), key=lambda file: file.stat().st_mtime)
        return [file.stem for file in records]


def new_id() -> str:
    """Returns an id for a run that starts now. Ids sort by time."""
    return f"{datetime.datetime.now(datetime.UTC):%Y%m%d-%H%M%S-%f}"


def now() -> str:
    """Returns the time as cards and summaries state it."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
