"""`tfmill lineage`: what made a version, from ML Metadata."""

import contextlib
import json
from typing import Any, TypedDict

from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import lineage, versions
from tfmill.store.run import RUN
from tfmill.store.summary import Summary
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir


class Step(TypedDict):
    step: str
    key: str  # of its output
    made_in: str  # the run that did the work; an earlier one if this run reused it
    execution: int  # ML Metadata's id
    inputs: dict[str, list[str]]  # the artifacts' folders, by type
    outputs: dict[str, list[str]]


class Lineage(TypedDict):
    model: str
    version: int
    pushed: str
    restores: int | None  # if it is a rollback: the version that all the rest describes
    started_from: int | None
    run: str
    data: dict[str, Any]
    spans: list[str]
    settings: dict[str, object]
    hyperparameters: dict[str, object]
    code: dict[str, str]
    libraries: dict[str, str]
    backbone: dict[str, Any] | None
    steps: list[Step]


def home_of(version: Version) -> Workdir:
    if not (workdir := Workdir(version.folder.parent.parent)).exists():
        raise InputError(f"{version.folder} lies outside the work folder that pushed it, which holds its lineage.")
    return workdir


def trace(model: files.Location) -> Lineage:
    version = versions.locate(model)
    card, workdir = version.card, home_of(version)
    locations = version.provenance.locations
    with lineage.opened(workdir) as store:
        run, steps, artifacts = _walk(store, workdir, version)
    trained = next((one for one in artifacts if one.type == "Model"), None)  # from when it was trained
    examples = next((one for one in artifacts if one.type == "Examples"), None)
    return {
        "model": str(version.folder),
        "version": version.number,
        "pushed": card.pushed,
        "restores": card.restores,
        "started_from": card.started_from,
        "run": run,
        "data": {
            "path": version.provenance.data_path or locations.recipe.get("data.path"),
            "fingerprint": card.data.fingerprint,
            "examples": card.data.examples,
        },
        "spans": json.loads(_text(examples, lineage.SPANS) or "null") or spans_of(workdir, version),
        "settings": locations.recipe,
        "hyperparameters": card.hyperparameters,
        "code": json.loads(_text(trained, lineage.CODE) or "{}"),  # the first release recorded none
        "libraries": card.libraries,
        "backbone": locations.backbone.to_dict() if locations.backbone else None,
        "steps": steps,
    }


def spans_of(workdir: Workdir, version: Version) -> list[str]:
    """As its run's summary has them."""
    with contextlib.suppress(InputError):
        return [span.name for span in Summary.read(workdir.run(version.card.run or "") / Summary.FILE).spans]
    return []


def _push_of(artifacts: list[Any], workdir: Workdir, version: Version) -> Any:
    """The PushedModel artifact of the version, or of the one that it restores."""
    original = version
    while original.card.restores and (folder := workdir.serving / str(original.card.restores)).exists():
        original = Version.open(folder)
    number = str(original.card.restores or original.number)
    for one in reversed(artifacts):
        if _text(one, "pushed_version") == number and one.custom_properties["pushed"].int_value:
            return one
    problem = f"{workdir.tfx / lineage.DATABASE} has no record of the push of version {number}."
    raise InputError(f"{problem} What the model itself knows is in {version.folder / version.card.FILE}.")


def _originals(artifacts: list[Any]) -> dict[int, Any]:
    """By each artifact's id, the one from the run that did the work. The first release marked none as made."""
    latest, found = dict[tuple[str, str], Any](), {}
    for one in artifacts:
        if (same := (one.type, _text(one, lineage.KEY))) not in latest or _text(one, lineage.ORIGIN) == lineage.MADE:
            latest[same] = one
        found[one.id] = latest[same]
    return found


def _walk(store: Any, workdir: Workdir, version: Version) -> tuple[str, list[Step], list[Any]]:
    """The run that pushed it, that run's steps, and the originals of their outputs."""
    from ml_metadata.proto import metadata_store_pb2 as mlmd

    artifacts = sorted(store.get_artifacts(), key=lambda one: one.id)
    by_id, originals = {one.id: one for one in artifacts}, _originals(artifacts)
    run = _text(_push_of(artifacts, workdir, version), RUN)
    own = [one.id for one in artifacts if _text(one, RUN) == run]
    made = {one.execution_id for one in store.get_events_by_artifact_ids(own) if one.type == mlmd.Event.OUTPUT}
    steps: list[Step] = []
    for execution in sorted(store.get_executions_by_id(list(made)), key=lambda one: one.id):
        events, sides = store.get_events_by_execution_ids([execution.id]), (mlmd.Event.INPUT, mlmd.Event.OUTPUT)
        inputs, outputs = ([by_id[one.artifact_id] for one in events if one.type == side] for side in sides)
        step = Step(
            step=execution.type.rpartition(".")[2],
            key=_text(outputs[0], lineage.KEY),
            made_in=_text(originals[outputs[0].id], RUN),
            execution=execution.id,
            inputs=_by_type(inputs),
            outputs=_by_type(outputs),
        )
        steps.append(step)
    return run, steps, [originals[one] for one in own]


def _by_type(artifacts: list[Any]) -> dict[str, list[str]]:
    kinds = sorted({one.type for one in artifacts})
    return {kind: sorted(one.uri for one in artifacts if one.type == kind) for kind in kinds}


def _text(artifact: Any, name: str) -> str:
    is_there = artifact is not None and name in artifact.custom_properties
    return str(artifact.custom_properties[name].string_value) if is_there else ""
