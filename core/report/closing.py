"""Ends a run, however it went: the summary, the report, the webhook and the clearing up."""

import html
import logging
import time

from tfmill.core.base import events
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.store import retention
from tfmill.core.store.results import Converted, Reported
from tfmill.core.store.run import Run, Timing
from tfmill.core.store.summary import Summary, build


def close(run: Run, error: str | None = None) -> Summary:
    from tfmill.core.report import page

    started, summary = time.monotonic(), build(run, error)
    try:
        page.write(run, summary, run.folder / Summary.REPORT)
        summary = summary.but(report=str(run.folder / Summary.REPORT))
    except Exception as problem:  # the model may be pushed by now, and the run must say so
        logging.exception("The report failed")
        events.listener().warn(f"The report could not be written: {problem}")
    spans = [span.folder for span in data.spans] if (data := run.result(Converted)) else []
    retention.clear(run.workdir, [step.folder for step in summary.steps.values()], spans)
    if run.recipe.notify.webhook and summary.status != "unchanged":
        _notify(run.recipe, summary)
    own = Timing(seconds=round(time.monotonic() - started, 2), cached=False, folder=str(run.folder))
    return (summary if error else summary.but(steps=summary.steps | {Reported.STEP: own})).save(run.workdir)


def _notify(recipe: Recipe, summary: Summary) -> None:
    import requests

    reasons = "; ".join(filter(None, [summary.error, *summary.failed_checks]))
    text = f"tfmill {recipe.name}: {summary.status}. {reasons}".strip()
    text = html.escape(text, quote=False)  # as Slack asks, lest a name be markup
    body = {key: summary.plain().get(key) for key in ("status", "run", "metrics", "checks", "model", "report", "error")}
    try:
        url = str(recipe.notify.webhook)
        reply = requests.post(url, json={"text": text, **body}, timeout=10, allow_redirects=False)
        problem = "" if reply.status_code < 300 else f"status {reply.status_code}"
    except requests.RequestException as error:
        problem = type(error).__name__  # its message would hold the URL, which is often a secret
    if problem:
        events.listener().warn(f"The webhook was not delivered: {problem}.")
