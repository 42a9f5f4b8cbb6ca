"""The work folder's ML Metadata database. SQLite needs a real file, so a bucket's is worked on in a copy."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfmill.base import TfmillError, events
from tfmill.io import files, temp_folders
from tfmill.store import lock
from tfmill.store.workdir import Workdir

DATABASE = "metadata.sqlite"

# An artifact's custom properties, beside its run.
KEY = "tfmill_key"
CODE = "tfmill_code"
SPANS = "tfmill_spans"
ORIGIN = "tfmill_origin"
MADE = "made"  # the origin of an output that its run did not reuse

TypedArtifact = tuple[Any, Any]  # ML Metadata's Artifact and its ArtifactType


def local_folder(workdir: Workdir) -> Path:
    """Returns TFX's folder on this machine. For a work folder in a bucket, it is a temporary one."""
    return _scratch_for(str(workdir.tfx)) if files.is_remote(workdir.tfx) else workdir.tfx


@functools.cache
def _scratch_for(url: str) -> Path:
    return temp_folders.until_exit()


@contextlib.contextmanager
def synced(workdir: Workdir) -> Iterator[None]:
    """Puts what the block records in `local_folder` into the work folder, also if it fails. The caller has the lock."""
    stored = workdir.tfx / DATABASE
    working_copy = local_folder(workdir) / DATABASE
    if stored == working_copy:
        yield
        return
    working_copy.unlink(missing_ok=True)
    if stored.exists():
        files.copy(stored, working_copy)
    try:
        yield
    finally:
        try:
            lock.confirm()
            if working_copy.exists():
                files.copy(working_copy, stored)
        except TfmillError as error:  # the run's own outcome is to stand
            events.listener().warn(f"This run's lineage was not kept. {error}")


def record(
    workdir: Workdir, step: str, recipe: str, inputs: Sequence[TypedArtifact], outputs: Sequence[TypedArtifact]
) -> None:
    """Records an execution as TFX's local runner would, for a step whose runner keeps its metadata elsewhere, or none.

    Args:
        workdir: Whose database to write to.
        step: The name of the execution's type.
        recipe: The recipe, as JSON.
        inputs: The artifacts that the step read.
        outputs: The artifacts that it made.
    """
    from ml_metadata.proto import metadata_store_pb2 as mlmd

    with lock.holding(workdir.root), synced(workdir):
        local_folder(workdir).mkdir(parents=True, exist_ok=True)
        store = _connect(local_folder(workdir) / DATABASE)
        type_id = store.put_execution_type(mlmd.ExecutionType(name=step), can_add_fields=True, can_omit_fields=True)
        execution = mlmd.Execution(type_id=type_id, last_known_state=mlmd.Execution.COMPLETE)
        execution.custom_properties["recipe"].string_value = recipe
        entries = [_artifact_and_event(store, artifact, mlmd.Event.INPUT) for artifact in inputs]
        entries += [_artifact_and_event(store, artifact, mlmd.Event.OUTPUT) for artifact in outputs]
        store.put_execution(execution, entries, contexts=[])


def _artifact_and_event(store: Any, typed: TypedArtifact, direction: int) -> tuple[Any, Any]:
    """An input is linked to the artifact last recorded at its URI, if there is one. An output is always new."""
    from ml_metadata.proto import metadata_store_pb2 as mlmd

    artifact, artifact_type = typed
    type_without_id = mlmd.ArtifactType(name=artifact_type.name, properties=artifact_type.properties)
    type_id = store.put_artifact_type(type_without_id, can_add_fields=True, can_omit_fields=True)
    event = mlmd.Event(type=direction)
    recorded = [earlier for earlier in store.get_artifacts_by_uri(artifact.uri) if earlier.type_id == type_id]
    if direction == mlmd.Event.INPUT and recorded:
        return recorded[-1], event
    new_artifact = mlmd.Artifact(
        type_id=type_id,
        state=mlmd.Artifact.LIVE,
        uri=artifact.uri,
        properties=artifact.properties,
        custom_properties=artifact.custom_properties,
    )
    return new_artifact, event


@contextlib.contextmanager
def opened(workdir: Workdir) -> Iterator[Any]:
    """Yields a MetadataStore to read from. It is a copy, so that a run which is writing is not held up."""
    with temp_folders.for_block() as scratch:
        if (workdir.tfx / DATABASE).exists():
            files.copy(workdir.tfx / DATABASE, scratch / DATABASE)
        yield _connect(scratch / DATABASE)


def _connect(file: Path) -> Any:
    import ml_metadata

    config = ml_metadata.proto.ConnectionConfig()
    config.sqlite.filename_uri = str(file)
    config.sqlite.connection_mode = config.sqlite.READWRITE_OPENCREATE
    return ml_metadata.MetadataStore(config)
