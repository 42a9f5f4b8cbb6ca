"""Delivers each push to the webhook at least once, through an outbox in the work folder.

A push is written to the outbox before it is made, and stays there until the webhook has received it.
"""

from pathlib import Path
from typing import ClassVar

from pydantic import JsonValue

from tfmill.base import InputError, events
from tfmill.io import files
from tfmill.report import webhook
from tfmill.store import lock, summary, versions
from tfmill.store.run import Run
from tfmill.store.stored import Stored
from tfmill.store.summary import Summary
from tfmill.store.versions import Version


class Unannounced(Stored):
    """An entry of the outbox: a push that the webhook has not received yet."""

    FORMAT: ClassVar = 1

    after: int  # the version that was serving, or 0
    body: dict[str, JsonValue]


def record_push(run: Run, serving: Version | None) -> None:
    """Writes the run's coming push to the outbox, if there is a webhook. `serving` is the version before it."""
    if run.recipe.notify.webhook:
        body = webhook.body_of(summary.build(run).replace(status="pushed"))
        Unannounced(after=serving.number if serving else 0, body=body).write(_outbox_file(run))


def announce_run(run: Run, outcome: Summary) -> None:
    """Sends a run's outcome to the webhook, if there is one and anything changed."""
    if not run.recipe.notify.webhook or outcome.status == "unchanged":
        return
    reasons = "; ".join(filter(None, [outcome.error, *outcome.failed_checks]))
    is_delivered = webhook.call(run.recipe, webhook.body_of(outcome), reasons)
    if is_delivered and outcome.status == "pushed":
        files.remove(_outbox_file(run))


def announce_earlier_pushes(run: Run) -> None:
    """Sends what earlier runs left in the outbox, oldest first."""
    earlier = [file for file in sorted(run.workdir.unannounced.glob("*.json"), key=str) if file != _outbox_file(run)]
    if not (earlier and run.recipe.notify.webhook):
        return
    with lock.if_free(run.workdir.root) as holds_lock:
        if not holds_lock:
            return  # the holder may be about to announce them
        for file in earlier:
            try:
                if file.exists() and not _announce_push(run, file):
                    return  # each of the others would wait as long
                files.remove(file)
            except (InputError, OSError) as problem:
                events.listener().warn(f"An earlier push could not be announced: {problem}")


def _announce_push(run: Run, file: Path) -> bool:
    """Returns whether the entry can go: it was delivered, or its run ended before the version appeared."""
    push = Unannounced.read(file)
    later = (folder for folder in versions.numbered(run.workdir.serving) if int(folder.name) > push.after)
    for version in map(Version.open, filter(versions.is_complete, later)):
        if version.card.run == file.stem and version.card.restores is None:
            report = run.workdir.run(file.stem) / Summary.REPORT
            body = push.body | {"model": str(version.folder), "report": str(report) if report.exists() else None}
            reason = f"An earlier run pushed version {version.number} at {version.card.pushed}."
            return webhook.call(run.recipe, body, reason)
    return True


def _outbox_file(run: Run) -> Path:
    return run.workdir.unannounced / f"{run.folder.name}.json"
