"""`tfmill rollback`. TF Serving follows the highest number, so going back means publishing a copy."""

from typing import TypedDict

from tfmill.api import history
from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import lock, publishing, run, versions
from tfmill.store.results import EvaluationScores
from tfmill.store.summary import Summary


class RolledBack(TypedDict):
    model: str
    version: int
    restored: int


def rollback(location: files.Location | None, number: int | None) -> RolledBack:
    workdir = history.workdir(location)
    with lock.holding(workdir.root):
        publishing.recover(workdir)
        every = versions.every(workdir.serving)
        if not every:
            raise InputError(f"{workdir.serving} holds no versions.")
        current = every[-1]
        # By default, one step further back each time: never to a model that was itself rolled back from.
        fitting = [v for v in every[:-1] if (not current.settles(v.card.key) if number is None else v.number == number)]
        if not fitting:
            wanted = "earlier version to go back to" if number is None else f"earlier version {number}"
            raise InputError(f"There is no {wanted}. The versions are: {', '.join(str(v.number) for v in every)}.")
        target = fitting[-1]
        if damage := target.damage():
            raise InputError(damage, "Copy the file back, or name another version.")
        later = {version.card.key for version in every if version.number > target.number}
        left = {*current.card.rolled_back_from, *later} - {target.card.key}
        card = target.card.replace(
            pushed=run.now(), restores=target.number, rolled_back_from=sorted(left), champion=None
        )
        content = {name: file for name, file in files.below(target.folder).items() if name != card.FILE}
        version = publishing.publish(workdir, content, card, target.provenance)
        settings = target.provenance.locations.recipe
        own = {"run": run.new_id(), "finished": card.pushed, "model": str(version.folder), "settings": settings}
        done = {"format": Summary.FORMAT, "status": "rolled back", "name": f"to version {target.number}"}
        Summary.part_of(EvaluationScores.part_of(card), versions.About.part_of(card), card.data, **own, **done).save(
            workdir
        )
    return {"model": str(version.folder), "version": version.number, "restored": target.number}
