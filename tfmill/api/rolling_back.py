"""`tfmill rollback`. TF Serving follows the highest number, so going back means publishing a copy."""

import os
from typing import Any

from tfmill.api import history
from tfmill.core.base import files
from tfmill.core.base.errors import InputError
from tfmill.core.store import lock, summary, versions


def rollback(location: str | os.PathLike[str] | None, number: int | None) -> dict[str, Any]:
    workdir = history.workdir(location)
    with lock.holding(workdir.root):
        every = versions.every(workdir.serving)
        if not every:
            raise InputError(f"{workdir.serving} holds no versions.")
        current = every[-1]
        # By default, one step further back each time: never to a model that was itself rolled back from.
        fitting = [
            v for v in every[:-1] if (v.number == number if number is not None else not current.settles(v.card["key"]))
        ]
        if not fitting:
            wanted = "earlier version to go back to" if number is None else f"earlier version {number}"
            raise InputError(f"There is no {wanted}. The versions are: {', '.join(str(v.number) for v in every)}.")
        target = fitting[-1]
        left = {*current.card.get("rolled_back_from", []), *(v.card["key"] for v in every if v.number > target.number)}
        card: dict[str, Any] = target.card | {
            "pushed": summary.now(),
            "restores": target.number,
            "rolled_back_from": sorted(left - {target.card["key"]}),
            "champion": None,
        }
        content = {name: file for name, file in files.below(target.folder).items() if name != versions.CARD}
        version = versions.publish(workdir, content, card)
        scores = {key: card[key] for key in ("task", "classes", "metric", "metrics", "details")}
        record = {
            "status": "rolled back",
            "name": f"to version {target.number}",
            "model": str(version.folder),
            **scores,
        }
        data = {
            "examples": card["data"]["examples"],
            "fingerprint": card["data"]["fingerprint"],
            "settings": card["recipe"],
        }
        summary.save(
            workdir, {"format": summary.FORMAT, "run": summary.new_id(), "finished": card["pushed"], **record, **data}
        )
    return {"model": str(version.folder), "version": version.number, "restored": target.number}
