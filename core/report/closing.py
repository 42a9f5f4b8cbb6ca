"""Ends a run, however it went: the summary, the report, the webhook and the clearing up."""

import logging

from tfmill.core.base import events
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.store import retention, summary
from tfmill.core.store.workdir import Workdir


def close(recipe: Recipe, run_id: str, error: str | None = None) -> summary.Summary:
    from tfmill.core.report import page

    workdir = Workdir.at(recipe.workdir)
    run = workdir.run(run_id)
    recorded = summary.step_records(run)
    result = summary.build(recipe, run, error)
    try:
        page.write(recipe.name, result, recorded, run / summary.REPORT)
        result["report"] = str(run / summary.REPORT)
    except Exception as problem:  # the model may be pushed by now, and the run must say so
        logging.exception("The report failed")
        events.listener().warn(f"The report could not be written: {problem}")
    spans = [span["folder"] for span in recorded.get("ExampleGen", {}).get("info", {}).get("spans", [])]
    retention.clear(workdir, [step["folder"] for step in result["steps"].values()], spans)
    if recipe.notify.webhook and result["status"] != "unchanged":
        _notify(recipe, result)
    return summary.save(workdir, result)


def _notify(recipe: Recipe, result: summary.Summary) -> None:
    import requests

    reasons = [result.get("error"), *(check["text"] for check in result["checks"] if not check["passed"])]
    text = f"tfmill {recipe.name}: {result['status']}. {'; '.join(filter(None, reasons))}".strip()
    for plain, escaped in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):  # as Slack asks, lest a name be markup
        text = text.replace(plain, escaped)
    body = {key: result.get(key) for key in ("status", "run", "metrics", "checks", "model", "report", "error")}
    try:
        reply = requests.post(
            str(recipe.notify.webhook), json={"text": text, **body}, timeout=10, allow_redirects=False
        )
        problem = "" if reply.status_code < 300 else f"status {reply.status_code}"
    except requests.RequestException as error:
        problem = type(error).__name__  # its message would hold the URL, which is often a secret
    if problem:
        events.listener().warn(f"The webhook was not delivered: {problem}.")
