"""`tfmill export`: other formats of a version that has been pushed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from tfmill import tasks
from tfmill.base import InputError, events
from tfmill.base.errors import Refused
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.io.outputs import Outputs
from tfmill.serving import exports
from tfmill.store import versions
from tfmill.store.description import tell_skipped
from tfmill.store.results import WEIGHTS_ONLY

if TYPE_CHECKING:
    from tfmill.store.records import Records
    from tfmill.store.results import CheckedExport
    from tfmill.tasks.task import BoundTask

_NO_DATA = "The records that this version was made from are not beside it, so it was checked on made-up images."
_NO_CALIBRATION = "Without data, only the weights are stored in 8 bits, and the loss of accuracy is not known."


class WrittenFormat(TypedDict):
    file: str
    bytes: int
    examples: int
    agreement: float
    metrics: dict[str, float]  # none on made-up images
    text: str


class Written(TypedDict):
    model: str
    exports: dict[str, WrittenFormat]
    warnings: list[str]


def export(model: Location, formats: str | Sequence[str], out: Location, recipe: Recipe | None) -> Written:
    names, version, folder = _names(formats), versions.locate(model), files.path(out)
    fingerprint = fetch.fingerprint(recipe.data) if recipe else ""
    from tfmill.api import model_data
    from tfmill.serving.exports import from_model

    task = tasks.restore(version.card)
    if not from_model.spec_of(task, version.card):
        raise InputError(f"A model for {version.card.task} cannot be converted to {names[0]}. Use `tfmill serve`.")
    chosen = {name: exports.FORMATS.get(name) for name in names}
    tops = [format.file.partition("/")[0] for format in chosen.values()]
    outputs = Outputs("--out")
    _claim(folder, tops, outputs)
    for format in chosen.values():
        format.prepare()
    with files.temporary() as scratch:
        found = (
            model_data.converted(version, recipe, fingerprint, scratch / "in") if recipe else model_data.kept(version)
        )
        if found and recipe:
            tell_skipped(found.description.skipped)
        is_whole = bool(found and recipe and not found.description.own_splits)  # as in `evaluate`
        checked = _made(version, task, names, found, is_whole, scratch / "made")
        if failed := [one.check.text for one in checked.values() if not one.check.passed]:
            raise Refused("Nothing was written, as a format fails its check:", *failed)
        for top in tops:
            _place(scratch / "made" / top, folder / top, outputs)
    is_lossy = any(format.is_lossy for format in chosen.values())
    warnings = [] if found else [f"{_NO_DATA} Give --data for real ones.", *[_NO_CALIBRATION] * is_lossy]
    written: dict[str, WrittenFormat] = {
        name: {
            "file": str(folder / chosen[name].file),
            "bytes": one.bytes,
            "examples": one.examples,
            "agreement": one.agreement,
            "metrics": one.metrics,
            "text": one.check.text,
        }
        for name, one in checked.items()
    }
    return {"model": str(version.folder), "exports": written, "warnings": warnings}


def _names(formats: str | Sequence[str]) -> list[str]:
    given = formats.split(",") if isinstance(formats, str) else formats
    names = list(dict.fromkeys(name.strip().lower() for name in given)) or [""]
    for name in names:
        exports.FORMATS.reference(name, "--format")
    return names


def _claim(folder: Path, tops: Sequence[str], outputs: Outputs) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and --out must name a folder.")
    for there in (folder / top for top in tops):
        outputs.check(files.below(there).values() if there.is_dir() else [there])


def _place(made: Path, target: Path, outputs: Outputs) -> None:
    if target.exists():
        events.listener().say(f"Replacing {target}")
    for name, file in (files.below(made) if made.is_dir() else {"": made}).items():
        outputs.write(target / name, file.read_bytes())


def _made(
    version: versions.Version,
    task: BoundTask,
    names: Sequence[str],
    records: Records | None,
    is_whole: bool,
    folder: Path,
) -> dict[str, CheckedExport]:
    from tfmill.io.savedmodel.session import SavedModelSession
    from tfmill.serving.exports import base, from_model, parity

    card = version.card
    about = versions.About.part_of(card, tuned=card.tuned | ({} if records else {WEIGHTS_ONLY: True}))
    train = (records.split("train") or records.everything) if records else None
    portable = from_model.of_saved_model(version.folder, task, about, train)
    serving = from_model.spec_of(task, about)
    assert serving
    for name in names:
        with events.listener().progress(f"Converting to {name}", None):
            base.write(name, portable, folder)
    if not records:
        return {name: parity.on_made_up(name, folder, portable, task, serving) for name in names}
    task = tasks.restore(records.description)
    scorer, held_out = task.metrics, records.split(records.gate_split)
    examples = records.everything if is_whole or not len(held_out) else held_out
    metric = card.metric if card.metric and card.metric in scorer.definitions() else scorer.default_metric(examples)
    with SavedModelSession(version.folder) as served:
        original = parity.Original(served, task, serving, examples)
        return {name: original.compare(name, folder, metric) for name in names}
