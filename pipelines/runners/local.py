"""A run on this machine: it takes the work folder's lock, and runs the DAG unless nothing has changed."""

import contextlib
from collections.abc import Callable

from tfmill.base import InputError, events, signals
from tfmill.components.example_gen import head_start
from tfmill.config.recipe import Recipe
from tfmill.io import files, forking
from tfmill.pipelines import failures
from tfmill.pipelines.runners import run_cache
from tfmill.report import announcing, closing
from tfmill.store import lineage, lock, publishing, versions
from tfmill.store.run import Run, new_id, now
from tfmill.store.stored import Stored
from tfmill.store.summary import Summary
from tfmill.store.workdir import Workdir
from tfmill.training import cluster
from tfmill.training import launch as launch_training
from tfmill.workarounds import heap, lazy_imports


class WorkerSummary(Stored):
    """How the run of a worker other than the chief ends."""

    status: str
    worker: int


def run(
    recipe: Recipe,
    push: bool = True,
    name: str | None = None,
    wait: bool = True,
    launch: Callable[[str], None] | None = None,
) -> Summary | WorkerSummary:
    """Runs the pipeline. A run that fails leaves a summary and a report too, and then raises its error.

    Args:
        recipe: The run's settings.
        push: Whether a model that passes is pushed.
        name: A name for the run, which its summary keeps.
        wait: Whether to wait for another run that holds the work folder, rather than fail.
        launch: Runs the DAG under a run id, for a caller that has compiled it already.

    Returns:
        The run's summary. In multi-worker training, only the chief gets one, and the others a `WorkerSummary`.
    """
    had_one_thread = forking.has_one_thread()  # now, since hashing the data may import numpy, which starts some

    def load_and_launch(run_id: str) -> None:
        _launch(Run(recipe, run_id), push, had_one_thread)

    with signals.unwind_on_sigterm(), contextlib.ExitStack() as stack:
        with failures.recorded(Run(recipe, new_id()), name):
            workdir = Workdir.at(recipe.workdir)
            strategy = check(recipe)
            key = run_cache.inputs_key(recipe, push)
            member = cluster.Cluster.from_environment() if strategy == "multi_worker" else None
            if member and member.rank:
                return _run_as_worker(workdir, key, member.rank)
            workdir.create()
            had_to_wait = stack.enter_context(lock.holding(workdir.root, wait))
        locked_run = Run(recipe, new_id())  # a new id, since ids give the runs' order
        with failures.recorded(locked_run, name):
            if had_to_wait:
                key = run_cache.inputs_key(recipe, push)
            publishing.recover(workdir)
            return _repeat(locked_run, key, name) or _run_dag(locked_run, key, push, name, launch or load_and_launch)


def check(recipe: Recipe) -> str:
    """Refuses the settings that cannot work on this machine, and returns the distribution strategy's name."""
    strategy = cluster.choose_strategy(recipe.train)
    recipe.beam.check(recipe.workdir)
    recipe.check_secrets()
    if recipe.data.path == recipe.workdir:
        raise InputError(f"{recipe.workdir} cannot be both the data and the work folder. Choose another --workdir.")
    return strategy


def _repeat(run: Run, key: str, name: str | None) -> Summary | None:
    """Ends the run with an earlier one's outcome, if nothing has changed since."""
    earlier = run_cache.find(run.workdir, key)
    if not earlier:
        return None
    announcing.announce_earlier_pushes(run)
    summary = run_cache.replay(earlier, run.recipe)
    summary = summary.replace(run=run.id, name=name, finished=now(), settings=run.recipe.shown_settings())
    return summary.save(run.workdir)


def _run_dag(run: Run, key: str, push: bool, name: str | None, launch: Callable[[str], None]) -> Summary:
    workdir = run.workdir
    schema_before = run_cache.schema_hash(workdir)
    events.listener().loading(workdir.logs / f"{run.id}.log")
    try:
        with lineage.synced(workdir):
            launch(run.id)
    except BaseException as error:
        closing.fail(run, error)
        with contextlib.suppress(Exception):  # the disk may be full, or the serving model's card damaged
            _complete_summary(run, name, summary_key=None)
        raise
    # No later run may repeat this one if the data or the schema changed while it ran.
    inputs_unchanged = key == run_cache.inputs_key(run.recipe, push)
    schema_unchanged = schema_before in (None, run_cache.schema_hash(workdir))
    summary_key = run_cache.summary_key(workdir, key) if inputs_unchanged and schema_unchanged else None
    return _complete_summary(run, name, summary_key)


def _launch(run: Run, push: bool, had_one_thread: bool) -> None:
    with heap.unfreezing_afterwards(), contextlib.ExitStack() as stack:
        with events.listener().progress("Loading TFX", None), heap.freezing_imports():
            stack.enter_context(lazy_imports.deferring())
            if had_one_thread:
                stack.enter_context(head_start.converting(run))
            from tfmill.pipelines import dag
            from tfmill.pipelines.runners import local_dag

            pipeline = dag.local_pipeline(run.recipe, push)
        local_dag.RunnerWithId(run.id).run(pipeline)


def _complete_summary(run: Run, name: str | None, summary_key: str | None) -> Summary:
    """Adds what only a local run knows to the summary that its last step wrote."""
    summary = Summary.read(run.folder / Summary.FILE)
    files.remove(lineage.local_folder(run.workdir) / "attempts")
    serving = run_cache.version_id(versions.latest(run.workdir.serving))
    return summary.replace(name=name, key=summary_key, serving=serving).save(run.workdir)


def _run_as_worker(workdir: Workdir, key: str, rank: int) -> WorkerSummary:
    """A worker other than the chief runs no pipeline, and only takes part in training."""

    def count_ended_runs() -> int:
        return len(list(workdir.runs.glob(f"*/{Summary.FILE}")))

    def chief_is_done() -> bool:  # a run that the chief's lock turned away leaves a summary too
        return count_ended_runs() != ended_before and not lock.looks_held(workdir.root)

    ended_before = count_ended_runs()
    has_trained = not run_cache.find(workdir, key) and launch_training.follow(workdir.jobs, chief_is_done)
    return WorkerSummary(status="helped" if has_trained else "unchanged", worker=rank)
