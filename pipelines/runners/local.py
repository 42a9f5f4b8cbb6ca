"""A run on this machine: the lock, the short cut when nothing has changed, the summary and the clearing up."""

import contextlib
import itertools
from collections.abc import Callable

from tfmill import tasks
from tfmill.base import InputError, events, signals
from tfmill.config.recipe import WITH_CODE, Recipe
from tfmill.config.settings import Data
from tfmill.data import formats
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.pipelines import failures
from tfmill.report import announcing, closing
from tfmill.serving import exports
from tfmill.store import code, lineage, lock, plan, publishing, reuse, summary, versions
from tfmill.store.description import tell_skipped
from tfmill.store.results import Converted, Pushed, Reported, Result, Trained
from tfmill.store.run import Run, new_id, now
from tfmill.store.stored import Stored
from tfmill.store.summary import Summary
from tfmill.store.workdir import Workdir
from tfmill.training import cluster
from tfmill.training import launch as launch_training
from tfmill.workarounds import heap


class Helped(Stored):
    """How the run of a worker other than the chief ends."""

    status: str
    worker: int


def run(
    recipe: Recipe,
    push: bool = True,
    name: str | None = None,
    wait: bool = True,
    launch: Callable[[str], None] | None = None,
) -> Summary | Helped:
    """`launch` runs the DAG under a run id, for a caller that has compiled it already."""
    with signals.unwinding(), contextlib.ExitStack() as stack:
        with failures.recorded(Run(recipe, new_id()), name):
            workdir, strategy = Workdir.at(recipe.workdir), check(recipe)
            key = _key(recipe, push)
            if strategy == "multi_worker" and (member := cluster.Cluster.from_environment()) and member.rank:
                return _follow(workdir, key, member.rank)
            workdir.create()
            waited = stack.enter_context(lock.holding(workdir.root, wait))
        with failures.recorded(run := Run(recipe, new_id()), name):  # a new id, since ids give the runs' order
            return _holding(run, _key(recipe, push) if waited else key, push, name, launch)


def check(recipe: Recipe) -> str:
    """Refuses the settings that cannot work here, and returns the strategy."""
    strategy = cluster.choose(recipe.train)
    recipe.beam.check(recipe.workdir)
    recipe.check_secrets()
    if recipe.data.path == recipe.workdir:
        raise InputError(f"{recipe.workdir} cannot be both the data and the work folder. Choose another --workdir.")
    return strategy


def _holding(run: Run, key: str, push: bool, name: str | None, launch: Callable[[str], None] | None) -> Summary:
    recipe, workdir = run.recipe, run.workdir
    publishing.recover(workdir)
    schema = _schema(workdir)
    if repeated := _repeat(workdir, key):
        announcing.catch_up(run)
        repeated = _retold(repeated, recipe)
        return repeated.replace(run=run.id, name=name, finished=now(), settings=recipe.shown_settings()).save(workdir)

    def finish(failed: bool) -> Summary:
        result = Summary.read(run.folder / Summary.FILE)
        is_current = not failed and key == _key(recipe, push)  # the data may have changed meanwhile
        is_current &= schema in (None, now_kept := _schema(workdir))
        files.remove(lineage.home(workdir) / "attempts")
        covered = reuse.digest(key, now_kept) if is_current else None
        serving = _number_and_key(versions.latest(workdir.serving))
        return result.replace(name=name, key=covered, serving=serving).save(workdir)

    events.listener().loading(workdir.logs / f"{run.id}.log")
    try:
        with lineage.kept(workdir):
            launch(run.id) if launch else _launch(recipe, push, run.id)
    except BaseException as error:
        closing.fail(run, error)
        with contextlib.suppress(Exception):  # the disk may be full, or the serving model's card damaged
            finish(failed=True)
        raise
    return finish(failed=False)


def _retold(earlier: Summary, recipe: Recipe) -> Summary:
    """Shows an earlier run's plan, with what lies beside the spans today."""
    output = reuse.find(files.path(earlier.steps[Converted.STEP].folder), Converted)
    assert output is not None
    plan.show_beside_spans(beside := fetch.beside_spans(recipe.data))
    data, before = output.result.beside(beside), plan.warnings(earlier.left_out[len(output.result.left_out) :])
    output.result.show()
    tell_skipped(earlier.skipped)
    for note in data.notes:
        events.listener().warn(note)
    warnings = plan.warnings(beside) + [warning for warning in earlier.warnings if warning not in before]
    return earlier.replace(left_out=data.left_out, warnings=warnings)


def _follow(workdir: Workdir, key: str, rank: int) -> Helped:
    """A worker other than the chief runs no pipeline, and only lends a hand in training."""

    def ended() -> int:
        return len(list(workdir.runs.glob(f"*/{Summary.FILE}")))

    def is_over() -> bool:  # a run that the chief's lock turned away leaves a summary too
        return ended() != before and not lock.looks_held(workdir.root)

    before = ended()
    trained = not _repeat(workdir, key) and launch_training.follow(workdir.jobs, is_over)
    return Helped(status="helped" if trained else "unchanged", worker=rank)


def _launch(recipe: Recipe, push: bool, run_id: str) -> None:
    with events.listener().progress("Loading TFX", None), heap.loading():
        from tfmill.pipelines import dag
        from tfmill.pipelines.runners import local_dag

        pipeline = dag.local_pipeline(recipe, push)
    with heap.thawing():
        local_dag.Numbered(run_id).run(pipeline)


def _key(recipe: Recipe, push: bool) -> str:
    data = fetch.fingerprint(recipe.data, [recipe.workdir])
    settings = {key: value for key, value in recipe.settings().items() if not key.startswith(WITH_CODE)}
    settings |= {"workdir": recipe.workdir, "train": recipe.train.fingerprint(), **recipe.own_code("transform", "tune")}
    settings["data.path"] = None
    if recipe.infer.path:
        settings["infer.path"] = fetch.fingerprint(Data(recipe.infer.path, spans=False), [recipe.workdir])
    plugged_in = [one for seam in (formats.SOURCES, tasks.TASKS, exports.FORMATS) for one in seam.references().values()]
    workers = getattr(cluster.Cluster.from_environment(), "size", 1)
    return reuse.key(code.digest_of_packages(plugged_in), data, settings, push, workers)


def _schema(workdir: Workdir) -> str | None:
    """Apart from the key, since the run that first pushes a model writes it."""
    return reuse.digest(workdir.schema.read_bytes().hex()) if workdir.schema.exists() else None


def _number_and_key(version: versions.Version | None) -> tuple[int, str] | None:
    return (version.number, version.card.key) if version else None


def _repeat(workdir: Workdir, key: str) -> Summary | None:
    """An earlier run's outcome, if all that it depended on and all that it made are as they were."""
    recent, covered = itertools.islice(summary.newest_first(workdir), 20), reuse.digest(key, _schema(workdir))
    earlier = next((run for run in recent if run.key == covered), None)
    if not earlier:
        return None
    version = versions.latest(workdir.serving)
    if earlier.serving != _number_and_key(version) or not files.path(earlier.report or "/").exists():
        return None
    if version and version.damage():
        return None
    reused = (step for name, step in earlier.steps.items() if name not in (Pushed.STEP, Reported.STEP))
    folders = [files.path(step.folder) for step in reused]
    if not all(reuse.find(folder, Result) for folder in folders):
        return None
    for folder in folders:
        reuse.touch(folder)
    steps = {name: step.replace(seconds=0.0, cached=True) for name, step in earlier.steps.items()}
    steps[Trained.STEP] = steps[Trained.STEP].replace(resumed_from_step=0)
    spans = [span.replace(cached=True) for span in earlier.spans]
    return earlier.replace(spans=spans, status=earlier.status.replace("pushed", "unchanged"), steps=steps)
