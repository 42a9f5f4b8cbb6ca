"""The work folder's ML Metadata database. SQLite needs a real file, so a bucket's is worked on in a copy."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfmill.base import TfmillError, events
from tfmill.io import files
from tfmill.store import lock
from tfmill.store.workdir import Workdir

DATABASE = "metadata.sqlite"
# An artifact's custom properties, beside its run.
KEY, CODE, SPANS, ORIGIN = "tfmill_key", "tfmill_code", "tfmill_spans", "tfmill_origin"
MADE = "made"  # the origin of an output that its run did not reuse
Typed = tuple[Any, Any]  # ML Metadata's Artifact and its ArtifactType


def home(workdir: Workdir) -> Path:
    """TFX's folder on this machine."""
    return _stand_in(str(workdir.tfx)) if files.is_remote(workdir.tfx) else workdir.tfx


@functools.cache
def _stand_in(url: str) -> Path:
    return files.local_scratch()


@contextlib.contextmanager
def kept(workdir: Workdir) -> Iterator[None]:
    """What the block records in `home` ends up in the work folder, also if it fails. The caller holds the lock."""
    stored, working = workdir.tfx / DATABASE, home(workdir) / DATABASE
    if stored == working:
        yield
        return
    working.unlink(missing_ok=True)
    if stored.exists():
        files.copy(stored, working)
    try:
        yield
    finally:
        try:
            lock.confirm()
            if working.exists():
                files.copy(working, stored)
        except TfmillError as error:  # the run's own outcome is to stand
            events.listener().warn(f"This run's lineage was not kept. {error}")


def record(workdir: Workdir, step: str, recipe: str, inputs: Sequence[Typed], outputs: Sequence[Typed]) -> None:
    """For a step whose runner keeps its metadata elsewhere, or none. It is stored as TFX's local runner would."""
    from ml_metadata.proto import metadata_store_pb2 as mlmd

    def entry(artifact: Any, kind: Any, direction: int) -> tuple[Any, Any]:
        type_id = store.put_artifact_type(mlmd.ArtifactType(name=kind.name, properties=kind.properties), True, True)
        known = [one for one in store.get_artifacts_by_uri(artifact.uri) if one.type_id == type_id]
        if direction == mlmd.Event.OUTPUT or not known:
            own = {name: getattr(artifact, name) for name in ("uri", "properties", "custom_properties")}
            known = [mlmd.Artifact(type_id=type_id, state=mlmd.Artifact.LIVE, **own)]
        return known[-1], mlmd.Event(type=direction)

    with lock.holding(workdir.root), kept(workdir):
        home(workdir).mkdir(parents=True, exist_ok=True)
        store = _store(home(workdir) / DATABASE)
        type_id = store.put_execution_type(mlmd.ExecutionType(name=step), True, True)
        execution = mlmd.Execution(type_id=type_id, last_known_state=mlmd.Execution.COMPLETE)
        execution.custom_properties["recipe"].string_value = recipe
        entries = [entry(*one, mlmd.Event.INPUT) for one in inputs] + [
            entry(*one, mlmd.Event.OUTPUT) for one in outputs
        ]
        store.put_execution(execution, entries, [])


@contextlib.contextmanager
def opened(workdir: Workdir) -> Iterator[Any]:
    """A store to read from. It is a copy, so that a run which is writing is not held up."""
    with files.temporary() as scratch:
        if (workdir.tfx / DATABASE).exists():
            files.copy(workdir.tfx / DATABASE, scratch / DATABASE)
        yield _store(scratch / DATABASE)


def _store(file: Path) -> Any:
    import ml_metadata

    config = ml_metadata.proto.ConnectionConfig()
    config.sqlite.filename_uri, config.sqlite.connection_mode = str(file), config.sqlite.READWRITE_OPENCREATE
    return ml_metadata.MetadataStore(config)
