"""Ends a run, however it went: writes the summary and the report, removes old outputs, and calls the webhook."""

import contextlib
import logging
import time
from collections.abc import Iterator

from tfmill.base import events, secret
from tfmill.config.recipe import Recipe
from tfmill.io import files
from tfmill.report import announcing
from tfmill.store import lock, retention
from tfmill.store.results import Converted, Reported
from tfmill.store.run import Run, Timing, now
from tfmill.store.scores import EvaluationScores
from tfmill.store.summary import Summary, build
from tfmill.store.workdir import Workdir

# By work folder and id. An error passes several callers on its way up, and a full disk keeps no mark.
_closed_runs: set[tuple[str, str]] = set()


def close(run: Run) -> Summary:
    """Ends a run that came to a verdict, and returns its summary. If this raises, the caller goes on to `fail`."""
    started = time.monotonic()
    summary = build(run)
    try:
        summary = _with_report(run, summary, in_full=True)
    except Exception as problem:  # the model may be pushed by now, and the run must say so
        logging.exception("The report failed")
        events.listener().warn(f"The report could not be written: {problem}")
    _remove_old_outputs(run, summary)
    timing = Timing(seconds=round(time.monotonic() - started, 2), cached=False, folder=str(run.folder))
    summary = summary.replace(steps=summary.steps | {Reported.STEP: timing}).save(run.workdir)
    announcing.announce_earlier_pushes(run)
    _closed_runs.add((run.recipe.workdir, run.id))
    announcing.announce_run(run, summary)
    return summary


def fail(run: Run, error: BaseException, in_full: bool = False, may_create: bool = True) -> None:
    """Ends a failed run, unless it has been ended. Each part is tried, whatever became of the others.

    Args:
        run: The run.
        error: What stopped it.
        in_full: Whether there is time to load TensorFlow for the report's sections, and to remove old outputs.
        may_create: Whether to create the work folder if it does not exist.
    """
    if (run.recipe.workdir, run.id) in _closed_runs:
        return
    message = secret.redact(str(error)) or type(error).__name__
    summary = _minimal_summary(run, message)
    if _prepare_workdir(run.recipe, may_create):
        with _logging_errors("summary"):
            summary = build(run, message)
        summary = _record_failure(run, summary, in_full)
        with _logging_errors("announcement of earlier pushes"):
            announcing.announce_earlier_pushes(run)
    _closed_runs.add((run.recipe.workdir, run.id))
    with _logging_errors("webhook"):
        announcing.announce_run(run, summary)


def _record_failure(run: Run, summary: Summary, in_full: bool) -> Summary:
    """Saves the report and the summary as far as it can, and returns the summary with the report's path."""
    with _logging_errors("report"):
        summary = _with_report(run, summary, in_full)
    if in_full:
        if not summary.report:
            with _logging_errors("short report"):
                summary = _with_report(run, summary, in_full=False)
        with _logging_errors("clearing up"):
            _remove_old_outputs(run, summary)
    with _logging_errors("summary"):
        summary.save(run.workdir)
    return summary


@contextlib.contextmanager
def _logging_errors(part: str) -> Iterator[None]:
    """The user is to see the run's own error, so one that follows from it goes to the log."""
    try:
        yield
    except Exception:
        logging.getLogger(__name__).exception("The %s failed", part)


def _prepare_workdir(recipe: Recipe, may_create: bool) -> bool:
    """Creates the work folder if that is allowed, and returns whether there is one to write to."""
    try:
        workdir = Workdir.at(recipe.workdir)
        is_within_data = recipe.workdir.startswith(f"{recipe.data.path}/")
        would_create_data_folder = is_within_data and not files.path(recipe.data.path).exists()
        if recipe.workdir == recipe.data.path or would_create_data_folder:
            return False
        if not may_create and not workdir.exists():
            return False
        workdir.create()
    except Exception:  # a bucket's errors have no common class
        return False
    return True


def _minimal_summary(run: Run, error: str) -> Summary:
    """A failed run's summary that reads nothing from the work folder."""
    return Summary.part_of(
        EvaluationScores(),
        format=Summary.FORMAT,
        status="failed",
        error=error,
        run=run.id,
        finished=now(),
        workdir=run.recipe.workdir,
        settings=run.recipe.shown_settings(),
        name=None,
        task=None,
        classes=None,
        fingerprint=None,
        examples={},
        checks=[],
    )


def _with_report(run: Run, summary: Summary, in_full: bool) -> Summary:
    from tfmill.report import page

    page.write(run, summary, run.folder / Summary.REPORT, in_full)
    return summary.replace(report=str(run.folder / Summary.REPORT))


def _remove_old_outputs(run: Run, summary: Summary) -> None:
    converted = run.result(Converted)
    spans = [span.folder for span in converted.spans] if converted else []
    with lock.if_free(run.workdir.root) as holds_lock:  # a step outside `tfmill run` holds no lock
        if holds_lock:
            retention.clear(run.workdir, [step.folder for step in summary.steps.values()], spans)
