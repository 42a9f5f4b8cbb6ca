"""`tfmill explain`: a prediction and a saliency map for each file."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tfmill import tasks
from tfmill.api import output_files
from tfmill.api.inputs import list_inputs
from tfmill.base import Unreadable, events
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.store import versions

if TYPE_CHECKING:
    from tfmill.tasks.prediction import Prediction


def explain(model: Location, inputs: Iterable[Location], out: Location) -> list[Prediction]:
    """Predicts for each file, and writes its saliency map to `out`. A file that cannot be read gets an `error`."""
    version = versions.locate(model)
    out_folder = files.path(out)
    from tfmill.io.savedmodel.session import SavedModelSession

    task = tasks.restore(version.card)
    entries = list_inputs(map(str, inputs), out, task.spec.input)
    predictions: list[Prediction] = []
    with (
        output_files.plan(entries, out_folder, _saliency_file, version) as saliency_maps,
        SavedModelSession(version.folder) as session,
        events.listener().progress("Explaining", len(entries)) as advance,
    ):
        for index, entry in enumerate(entries):
            try:
                prediction = task.model.explain(session, str(entry.raw), saliency_maps.drafts[index])
                predictions.append({"path": entry.path, **prediction, "out": saliency_maps.deliver(index)})
            except Unreadable as reason:
                predictions.append({"path": entry.path, "error": str(reason)})
            advance(1)
    return predictions


def _saliency_file(input_file: str, out: Path) -> Path:
    return out.with_name(f"{out.name}.heat.png")
