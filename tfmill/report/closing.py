"""Ends a run, however it went: the summary, the report, the webhook and the clearing up."""

import contextlib
import logging
import time
from collections.abc import Iterator

from tfmill.base import events, secret
from tfmill.config.recipe import Recipe
from tfmill.io import files
from tfmill.report import announcing
from tfmill.store import lock, retention
from tfmill.store.results import Converted, EvaluationScores, Reported
from tfmill.store.run import Run, Timing, now
from tfmill.store.summary import Summary, build
from tfmill.store.workdir import Workdir

# By work folder and id. An error passes several callers on its way up, and a full disk keeps no mark.
_closed: set[tuple[str, str]] = set()


def close(run: Run) -> Summary:
    """Ends a run that came to a verdict. If this raises, the caller goes on to `fail`."""
    started, summary = time.monotonic(), build(run)
    try:
        summary = _with_report(run, summary, in_full=True)
    except Exception as problem:  # the model may be pushed by now, and the run must say so
        logging.exception("The report failed")
        events.listener().warn(f"The report could not be written: {problem}")
    _clear(run, summary)
    own = Timing(seconds=round(time.monotonic() - started, 2), cached=False, folder=str(run.folder))
    summary = summary.replace(steps=summary.steps | {Reported.STEP: own}).save(run.workdir)
    announcing.catch_up(run)
    _closed.add((run.recipe.workdir, run.id))
    announcing.tell(run, summary)
    return summary


def fail(run: Run, error: BaseException, in_full: bool = False, may_create: bool = True) -> None:
    """Ends a failed run, unless it has been ended. Each part is tried, whatever became of the others.

    Only `in_full` does it load TensorFlow for the report's sections, and clear old outputs.
    """
    if (run.recipe.workdir, run.id) in _closed:
        return
    message = secret.scrubbed(str(error)) or type(error).__name__
    summary = _bare(run, message)
    if _can_keep(run.recipe, may_create):
        with _trying("summary"):
            summary = build(run, message)
        with _trying("report"):
            summary = _with_report(run, summary, in_full)
        if in_full and not summary.report:
            with _trying("short report"):
                summary = _with_report(run, summary, in_full=False)
        if in_full:
            with _trying("clearing up"):
                _clear(run, summary)
        with _trying("summary"):
            summary.save(run.workdir)
        with _trying("announcement of earlier pushes"):
            announcing.catch_up(run)
    _closed.add((run.recipe.workdir, run.id))
    with _trying("webhook"):
        announcing.tell(run, summary)


@contextlib.contextmanager
def _trying(part: str) -> Iterator[None]:
    """The user is to see the run's own error, so one that follows from it goes to the log."""
    try:
        yield
    except Exception:
        logging.getLogger(__name__).exception("The %s failed", part)


def _can_keep(recipe: Recipe, may_create: bool) -> bool:
    """Whether there is a work folder of ours to write to. None is made as the data, or where that is missing."""
    try:
        workdir, is_within = Workdir.at(recipe.workdir), recipe.workdir.startswith(f"{recipe.data.path}/")
        fakes_data = is_within and not files.path(recipe.data.path).exists()
        if recipe.workdir == recipe.data.path or fakes_data or not (may_create or workdir.exists()):
            return False
        workdir.create()
    except Exception:  # a bucket's errors have no common class
        return False
    return True


def _bare(run: Run, error: str) -> Summary:
    """Reads nothing from the work folder."""
    unknown = dict.fromkeys(("name", "task", "classes", "fingerprint"))
    known = {"run": run.id, "finished": now(), "workdir": run.recipe.workdir, "settings": run.recipe.shown_settings()}
    failed = {"format": Summary.FORMAT, "status": "failed", "error": error}
    return Summary.part_of(EvaluationScores(), examples={}, checks=[], **unknown, **known, **failed)


def _with_report(run: Run, summary: Summary, in_full: bool) -> Summary:
    from tfmill.report import page

    page.write(run, summary, run.folder / Summary.REPORT, in_full)
    return summary.replace(report=str(run.folder / Summary.REPORT))


def _clear(run: Run, summary: Summary) -> None:
    spans = [span.folder for span in data.spans] if (data := run.result(Converted)) else []
    with lock.if_free(run.workdir.root) as is_ours:  # a step outside `tfmill run` holds no lock
        if is_ours:
            retention.clear(run.workdir, [step.folder for step in summary.steps.values()], spans)
