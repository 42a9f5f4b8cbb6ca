"""Makes a model the next version, so that the highest number in serving/ can be loaded at every moment."""

import os
from collections.abc import Mapping
from pathlib import Path

from tfmill.base import events
from tfmill.io import files
from tfmill.store import lock, provenance, summary, versions
from tfmill.store.manifest import Manifest
from tfmill.store.provenance import Provenance
from tfmill.store.results import Exported
from tfmill.store.versions import GRAPH, Card, Version
from tfmill.store.workdir import Workdir


def publish(workdir: Workdir, content: Mapping[str, Path], card: Card, origin: Provenance) -> Version:
    """Stages the next version, and then moves it into place. The caller holds the lock."""
    workdir.serving.mkdir(parents=True, exist_ok=True)
    target = workdir.serving / str(_highest_ever(workdir) + 1)
    recover(workdir)
    is_remote = files.is_remote(target)
    is_beside = is_remote or workdir.serving.stat().st_dev == workdir.root.stat().st_dev
    staging = workdir.staging if is_beside else workdir.serving / workdir.staging.name
    content = {name: file for name, file in content.items() if not provenance.is_a_list(name.rpartition("/")[2])}
    try:
        files.remove(staging)
        files.copy_files(content, staging)
        sealed = [name for name in content if not name.startswith(f"{Exported.FOLDER}/")]
        card.without_locations().replace(seal=Manifest.of(staging, sealed)).write(staging / Card.FILE)
        lock.confirm()
        origin.write(workdir.provenance / target.name)  # which also spends the number
        if is_remote:
            _copy_into_place(staging, target, {name: content[name] for name in sealed})
        else:
            _rename(staging, target)
    finally:
        if not (is_remote and versions.arrival_mark(target).exists()):  # or `recover` needs it
            files.remove(staging)
    return Version.open(target)


def recover(workdir: Workdir) -> None:
    """Completes a push that was cut short in a bucket, or removes it if it holds no model yet."""
    if not files.is_remote(workdir.serving):
        return
    for mark in list(workdir.serving.glob(versions.arrival_mark(workdir.serving / "*").name)):
        folder = workdir.serving / mark.name.rpartition("-")[2]
        if (folder / GRAPH).exists() and (workdir.staging / GRAPH).exists():
            files.copy_files(_all_but_the_graph(workdir.staging), folder)
            files.copy_file(workdir.staging / GRAPH, folder / GRAPH)
            events.listener().say(f"Completed {folder}, whose push was cut short.")
        else:
            _withdraw(folder)
        files.remove(mark)
    for folder in reversed(versions.numbered(files.listed(workdir.serving))):
        if (folder / GRAPH).exists():
            break
        files.remove(folder)
        events.listener().say(f"Removed   {folder}, which a push that was cut short left incomplete.")
    files.remove(workdir.staging)


def _highest_ever(workdir: Workdir) -> int:
    """A number is used once, since servers, clients and registries remember a model by it."""
    numbers = [int(folder.name) for folder in versions.numbered(workdir.provenance)]
    if not numbers:  # the versions of an older work folder may be known only from its runs
        numbers = [int(run.model.rpartition("/")[2]) for run in summary.newest_first(workdir) if run.model]
    return max([*numbers, *(int(folder.name) for folder in versions.numbered(workdir.serving))], default=0)


def _rename(staging: Path, target: Path) -> None:
    for file in files.below(staging).values():
        with file.open("rb") as handle:
            os.fsync(handle.fileno())
    staging.rename(target)


def _copy_into_place(staging: Path, target: Path, saved_model: Mapping[str, Path]) -> None:
    """A bucket has no rename, and TF Serving takes the highest number as soon as one object lies below it.

    So the first object is a whole model by itself. The usual files follow, and the usual graph replaces it last.
    """
    from tfmill.io.savedmodel import single_file  # and TensorFlow, which a rollback on a disk does without

    mark = versions.arrival_mark(target)
    with files.temporary() as scratch:
        files.copy_files(saved_model, scratch)
        stand_in = single_file.of(scratch)
    lock.confirm()
    mark.write_bytes(b"")
    try:
        if stand_in:
            (target / GRAPH).write_bytes(stand_in)
        files.copy_files(_all_but_the_graph(staging), target)
    except BaseException:
        _withdraw(target)
        files.remove(mark)
        raise
    files.copy_file(staging / GRAPH, target / GRAPH)
    files.remove(mark)


def _withdraw(folder: Path) -> None:
    """The stand-in goes last, so the version loads until it is gone."""
    for file in _all_but_the_graph(folder).values():
        file.unlink()
    files.remove(folder)


def _all_but_the_graph(folder: Path) -> dict[str, Path]:
    return {name: file for name, file in files.below(folder).items() if name != GRAPH}
