"""`tfmill lineage`: what made a version, from its model card and the work folder's ML Metadata."""

import json
from typing import Any, TypedDict

from tfmill.base import InputError
from tfmill.io import files
from tfmill.store import lineage, versions
from tfmill.store.run import RUN
from tfmill.store.summary import Summary
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir

# ML Metadata ships no types.
Artifact = Any
MetadataStore = Any


class Step(TypedDict):
    """One pipeline step of the run that pushed a version."""

    step: str
    key: str  # the cache key of its output
    made_in: str  # the run that did the work; an earlier one if this run reused it
    execution: int  # ML Metadata's id
    inputs: dict[str, list[str]]  # the artifacts' folders, by type
    outputs: dict[str, list[str]]


class Lineage(TypedDict):
    """The result of `tfmill.lineage` for a version."""

    model: str
    version: int
    pushed: str
    removed: bool  # by store.keep_versions
    restores: int | None  # if it is a rollback: the version that all the rest describes
    started_from: int | None  # the version of a warm start
    run: str
    data: dict[str, Any]
    spans: list[str]
    settings: dict[str, object]
    hyperparameters: dict[str, object]
    code: dict[str, str]
    libraries: dict[str, str]
    backbone: dict[str, Any] | None
    steps: list[Step]


def workdir_of(version: Version) -> Workdir:
    """The work folder that pushed a version, which must still hold it."""
    workdir = Workdir(version.folder.parent.parent)
    if not workdir.exists():
        raise InputError(f"{version.folder} lies outside the work folder that pushed it, which holds its lineage.")
    return workdir


def trace(model: files.Location) -> Lineage:
    """The lineage of a version, or of the newest one in a work folder or a serving folder."""
    version = versions.locate_even_if_removed(model)
    workdir = workdir_of(version)
    card = version.card
    locations = version.provenance.locations
    with lineage.opened(workdir) as store:
        artifacts = sorted(store.get_artifacts(), key=lambda artifact: artifact.id)
        run = _string_property(_pushed_model(artifacts, workdir, version), RUN)
        run_artifacts = [artifact for artifact in artifacts if _string_property(artifact, RUN) == run]
        originals = _originals(artifacts)
        steps = _steps(store, run_artifacts, artifacts, originals)

    # The code and the spans are those of the run that did the work, which may be an earlier one.
    run_originals = [originals[artifact.id] for artifact in run_artifacts]
    code = _json_property(run_originals, "Model", lineage.CODE)
    spans = _json_property(run_originals, "Examples", lineage.SPANS)
    return {
        "model": str(version.folder),
        "version": version.number,
        "pushed": card.pushed,
        "removed": version.is_removed,
        "restores": card.restores,
        "started_from": card.started_from,
        "run": run,
        "data": {
            "path": version.provenance.data_path or locations.recipe.get("data.path"),
            "fingerprint": card.data.fingerprint,
            "examples": card.data.examples,
        },
        "spans": spans or spans_of(workdir, version),
        "settings": locations.recipe,
        "hyperparameters": card.hyperparameters,
        "code": code or {},  # the first release recorded none
        "libraries": card.libraries,
        "backbone": locations.backbone.to_dict() if locations.backbone else None,
        "steps": steps,
    }


def spans_of(workdir: Workdir, version: Version) -> list[str]:
    """The names of a version's spans, from its run's summary. There are none if that is gone."""
    try:
        summary = Summary.read(workdir.run(version.card.run or "") / Summary.FILE)
    except InputError:
        return []
    return [span.name for span in summary.spans]


def _pushed_model(artifacts: list[Artifact], workdir: Workdir, version: Version) -> Artifact:
    """The PushedModel artifact of the version, or of the one that it restores."""
    number = _first_pushed_as(workdir, version)
    for artifact in reversed(artifacts):
        is_that_version = _string_property(artifact, "pushed_version") == str(number)
        if is_that_version and artifact.custom_properties["pushed"].int_value:
            return artifact
    problem = f"{workdir.tfx / lineage.DATABASE} has no record of the push of version {number}."
    raise InputError(f"{problem} What the model itself knows is in {version.folder / version.card.FILE}.")


def _first_pushed_as(workdir: Workdir, version: Version) -> int:
    """Follows rollbacks to the number under which a run pushed this model."""
    while version.card.restores:
        folder = workdir.serving / str(version.card.restores)
        restored = versions.removed(folder)
        if not (restored or folder.exists()):
            return version.card.restores
        version = restored or Version.open(folder)
    return version.number


def _originals(artifacts: list[Artifact]) -> dict[int, Artifact]:
    """By each artifact's id, the artifact of the run that did the work: itself, unless it was reused.

    The first release marked none as made, so the first one with a cache key counts as made too.
    """
    latest_made: dict[tuple[str, str], Artifact] = {}
    originals = {}
    for artifact in artifacts:
        identity = (artifact.type, _string_property(artifact, lineage.KEY))
        if identity not in latest_made or _string_property(artifact, lineage.ORIGIN) == lineage.MADE:
            latest_made[identity] = artifact
        originals[artifact.id] = latest_made[identity]
    return originals


def _steps(
    store: MetadataStore, run_artifacts: list[Artifact], artifacts: list[Artifact], originals: dict[int, Artifact]
) -> list[Step]:
    """The executions whose outputs are `run_artifacts`, in the order in which they ran."""
    from ml_metadata.proto import metadata_store_pb2 as mlmd

    artifacts_by_id = {artifact.id: artifact for artifact in artifacts}
    run_events = store.get_events_by_artifact_ids([artifact.id for artifact in run_artifacts])
    execution_ids = {event.execution_id for event in run_events if event.type == mlmd.Event.OUTPUT}
    executions = sorted(store.get_executions_by_id(list(execution_ids)), key=lambda execution: execution.id)
    steps = []
    for execution in executions:
        events = store.get_events_by_execution_ids([execution.id])
        inputs = [artifacts_by_id[event.artifact_id] for event in events if event.type == mlmd.Event.INPUT]
        outputs = [artifacts_by_id[event.artifact_id] for event in events if event.type == mlmd.Event.OUTPUT]
        step = Step(
            step=execution.type.rpartition(".")[2],
            key=_string_property(outputs[0], lineage.KEY),
            made_in=_string_property(originals[outputs[0].id], RUN),
            execution=execution.id,
            inputs=_uris_by_type(inputs),
            outputs=_uris_by_type(outputs),
        )
        steps.append(step)
    return steps


def _uris_by_type(artifacts: list[Artifact]) -> dict[str, list[str]]:
    uris: dict[str, list[str]] = {}
    for artifact in sorted(artifacts, key=lambda artifact: (artifact.type, artifact.uri)):
        uris.setdefault(artifact.type, []).append(artifact.uri)
    return uris


def _string_property(artifact: Artifact, name: str) -> str:
    if name not in artifact.custom_properties:  # reading a missing key would add it to the protobuf map
        return ""
    return str(artifact.custom_properties[name].string_value)


def _json_property(artifacts: list[Artifact], artifact_type: str, name: str) -> Any:
    """A property of the first artifact of that type, or None if either is missing."""
    for artifact in artifacts:
        if artifact.type == artifact_type:
            return json.loads(_string_property(artifact, name) or "null")
    return None
