"""`tfmill export`: converts a pushed version to other formats."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from tfmill import tasks
from tfmill.api import out_folder
from tfmill.base import InputError, events
from tfmill.base.errors import Refused
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch
from tfmill.io import files, temp_folders
from tfmill.io.files import Location
from tfmill.io.outputs import Outputs
from tfmill.serving import exports
from tfmill.store import versions
from tfmill.store.description import show_skipped

if TYPE_CHECKING:
    from tfmill.store.records import Examples, Records
    from tfmill.store.results import CheckedExport
    from tfmill.tasks.task import BoundTask


class WrittenFormat(TypedDict):
    """One exported format, and how it compares with the SavedModel."""

    file: str
    bytes: int
    examples: int
    agreement: float
    metrics: dict[str, float]  # empty if it was checked on synthetic inputs
    text: str


class Written(TypedDict):
    """The result of `tfmill.export`."""

    model: str
    exports: dict[str, WrittenFormat]
    warnings: list[str]


def export(model: Location, formats: str | Sequence[str], out: Location, recipe: Recipe | None) -> Written:
    """Converts and checks all formats, and writes them to `out` only if all pass.

    `tfmill.export` documents the arguments. `recipe` names the data to check on, if the user gave any.
    """
    names = _format_names(formats)
    version = versions.locate(model)
    folder = files.path(out)
    fingerprint = fetch.fingerprint(recipe.data) if recipe else ""  # a wrong path fails before the slow imports
    from tfmill.api import model_data
    from tfmill.serving.exports import from_model

    task = tasks.restore(version.card)
    if not from_model.spec_of(task, version.card):
        advice = "Train it again with this release" if task.definition.choices.convertible else "Use `tfmill serve`"
        raise InputError(f"This model for {version.card.task} cannot be converted to {names[0]}. {advice}.")
    export_formats = {name: exports.FORMATS.get(name) for name in names}
    entries = [export_format.file.partition("/")[0] for export_format in export_formats.values()]  # files or folders
    outputs = Outputs("--out")
    _check_writable(folder, entries, outputs)
    for export_format in export_formats.values():
        export_format.prepare()

    with temp_folders.for_block() as scratch:
        records: Records | None
        if recipe:
            records = model_data.convert_for(version, recipe, fingerprint, scratch / "in")
            show_skipped(records.description.skipped)
        else:
            records = model_data.training_records(version)
        if records:
            examples, warnings = _examples_to_check_on(records, version, recipe, fingerprint)
        else:
            is_lossy = any(export_format.is_lossy for export_format in export_formats.values())
            examples, warnings = None, _warnings_without_data(task, is_lossy)
        staging = scratch / "made"
        checked = _convert_and_check(version, task, names, records, examples, staging)
        failures = [result.check.text for result in checked.values() if not result.check.passed]
        if failures:
            raise Refused("Nothing was written, as a format fails its check:", *failures)
        for entry in entries:
            _copy_out(staging / entry, folder / entry, outputs)

    return {
        "model": str(version.folder),
        "exports": {name: _summary(result, folder / export_formats[name].file) for name, result in checked.items()},
        "warnings": warnings,
    }


def _format_names(formats: str | Sequence[str]) -> list[str]:
    """Each name once, in lower case. Raises `InputError` for an unknown name, or if there is none."""
    spellings = formats.split(",") if isinstance(formats, str) else formats
    names = list(dict.fromkeys(name.strip().lower() for name in spellings)) or [""]
    for name in names:
        exports.FORMATS.reference(name, "--format")
    return names


def _check_writable(folder: Path, entries: Sequence[str], outputs: Outputs) -> None:
    out_folder.require_folder(folder)
    for entry in entries:
        target = folder / entry
        outputs.check(files.list_files(target).values() if target.is_dir() else [target])


def _copy_out(source: Path, target: Path, outputs: Outputs) -> None:
    if target.exists():
        events.listener().say(f"Replacing {target}")
    if not source.is_dir():
        outputs.write(target, source.read_bytes())
        return
    for name, file in files.list_files(source).items():
        outputs.write(target / name, file.read_bytes())


def _examples_to_check_on(
    records: Records, version: versions.Version, recipe: Recipe | None, fingerprint: str
) -> tuple[Examples, list[str]]:
    """The examples that `evaluate` or the gate would score, and warnings. If all are leaks, they are all kept."""
    from tfmill.api import model_data

    examples = records.split(records.gate_split)
    if not len(examples) or (recipe and not records.description.own_splits):
        examples = records.everything
    if recipe:
        leaked = model_data.find_leaks(examples, records, version, fingerprint, recipe)
    else:
        leaked = model_data.known_leaks(examples, records, version)
    if leaked.mask.all():
        return examples, ["The model was trained on these examples, or on their groups, which flatters its scores."]
    return examples.where(~leaked.mask), []


def _convert_and_check(
    version: versions.Version,
    task: BoundTask,
    names: Sequence[str],
    records: Records | None,
    examples: Examples | None,
    folder: Path,
) -> dict[str, CheckedExport]:
    """Writes each format to `folder`, and checks it on `examples` of the records, or else on synthetic inputs."""
    from tfmill.serving.exports import base, from_model, parity

    card = version.card
    if records:
        params = card.tuned
        calibration = records.split("train") or records.everything
    else:
        params = card.tuned.replace(weights_only=True)
        calibration = None
    about = versions.ModelInfo.part_of(card, tuned=params)
    portable = from_model.of_saved_model(version.folder, task, about, calibration)
    portable_spec = from_model.spec_of(task, about)
    assert portable_spec
    for name in names:
        with events.listener().progress(f"Converting to {name}", None):
            base.write(name, portable, folder)
    if not records or examples is None:
        return {name: parity.check_on_synthetic(name, folder, portable, task, portable_spec) for name in names}

    from tfmill.io.savedmodel.session import SavedModelSession

    data_task = tasks.restore(records.description)  # which may have more classes than the model
    metric = card.metric
    if not metric or metric not in data_task.metrics.definitions():
        metric = data_task.metrics.default_metric(examples)
    with SavedModelSession(version.folder) as session:
        checker = parity.ParityChecker(session, data_task, portable_spec, examples)
        return {name: checker.compare(name, folder, metric) for name in names}


def _summary(result: CheckedExport, file: Path) -> WrittenFormat:
    return {
        "file": str(file),
        "bytes": result.bytes,
        "examples": result.examples,
        "agreement": result.agreement,
        "metrics": result.metrics,
        "text": result.check.text,
    }


def _warnings_without_data(task: BoundTask, is_lossy: bool) -> list[str]:
    warnings = [
        "The records that this version was made from are not beside it, "
        f"so it was checked on synthetic {task.spec.input.NOUN}. Give --data for real ones."
    ]
    if is_lossy:
        warnings.append("Without data, only the weights are stored in 8 bits, and the loss of accuracy is not known.")
    return warnings
