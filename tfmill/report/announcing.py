"""A push is noted before it is made, and the note stays until the webhook has heard of it."""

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
    FORMAT: ClassVar = 1

    after: int  # the version that was serving, or 0
    body: dict[str, JsonValue]


def note(run: Run, serving: Version | None) -> None:
    if run.recipe.notify.webhook:
        body = webhook.body_of(summary.build(run).replace(status="pushed"))
        Unannounced(after=serving.number if serving else 0, body=body).write(_file(run))


def tell(run: Run, outcome: Summary) -> None:
    """Calls the webhook for the run itself."""
    if run.recipe.notify.webhook and outcome.status != "unchanged":
        reasons = "; ".join(filter(None, [outcome.error, *outcome.failed_checks]))
        if webhook.call(run.recipe, webhook.body_of(outcome), reasons) and outcome.status == "pushed":
            files.remove(_file(run))


def catch_up(run: Run) -> None:
    """Announces what earlier runs pushed, oldest first."""
    earlier = [file for file in sorted(run.workdir.unannounced.glob("*.json"), key=str) if file != _file(run)]
    if not (earlier and run.recipe.notify.webhook):
        return
    with lock.if_free(run.workdir.root) as is_ours:  # else the holder may be about to announce them
        for file in earlier if is_ours else ():
            try:
                if file.exists() and not _announce(run, file):
                    return  # each of the others would wait as long
                files.remove(file)
            except (InputError, OSError) as problem:
                events.listener().warn(f"An earlier push could not be announced: {problem}")


def _announce(run: Run, file: Path) -> bool:
    """Whether the note is done with. So it is if its run ended before the version appeared."""
    push = Unannounced.read(file)
    later = (folder for folder in versions.numbered(run.workdir.serving) if int(folder.name) > push.after)
    for version in map(Version.open, filter(versions.is_whole, later)):
        if version.card.run == file.stem and version.card.restores is None:
            report = run.workdir.run(file.stem) / Summary.REPORT
            body = push.body | {"model": str(version.folder), "report": str(report) if report.exists() else None}
            said = f"An earlier run pushed version {version.number} at {version.card.pushed}."
            return webhook.call(run.recipe, body, said)
    return True


def _file(run: Run) -> Path:
    return run.workdir.unannounced / f"{run.folder.name}.json"
