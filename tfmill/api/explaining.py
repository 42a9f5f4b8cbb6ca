"""`tfmill explain`: a heat map of where a pushed model looked, for each file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tfmill import tasks
from tfmill.api import answer_files, asked
from tfmill.base import Unreadable, events
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.store import versions

if TYPE_CHECKING:
    from tfmill.tasks.prediction import Prediction


def explain(model: Location, inputs: Iterable[Location], out: Location) -> list[Prediction]:
    version, folder = versions.locate(model), files.path(out)
    from tfmill.io.savedmodel.session import SavedModelSession

    serving = tasks.restore(version.card).model
    found = asked.listed(map(str, inputs), out, serving.spec.input)
    answers: list[Prediction] = []
    with (
        answer_files.planned(found, folder, _heat_map_of, version) as written,
        SavedModelSession(version.folder) as served,
        events.listener().progress("Explaining", len(found)) as advance,
    ):
        for at, (file, path, _) in enumerate(found):
            try:
                answer = serving.explain(served, str(file), written.drafts[at])
                answers.append({"path": path, **answer, "out": written.deliver(at)})
            except Unreadable as reason:
                answers.append({"path": path, "error": str(reason)})
            advance(1)
    return answers


def _heat_map_of(file: str, name: Path) -> Path:
    return name.with_name(f"{name.name}.heat.png")
