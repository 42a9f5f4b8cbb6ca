"""Makes a model the next version, so that the highest number in serving/ can be loaded at every moment."""

import os
from collections.abc import Mapping
from pathlib import Path

from tfmill.base import events
from tfmill.io import files, temp_folders
from tfmill.store import lock, sharing, versions
from tfmill.store.manifest import Manifest
from tfmill.store.migrations import work_folders
from tfmill.store.provenance import Provenance, is_fingerprint_file
from tfmill.store.results import Exported
from tfmill.store.versions import GRAPH, ModelCard, Version
from tfmill.store.workdir import Workdir


def publish(workdir: Workdir, content: Mapping[str, Path], card: ModelCard, provenance: Provenance) -> Version:
    """Stages the next version, and then moves it into place. The caller holds the lock.

    Args:
        workdir: The work folder to push to.
        content: The version's files, by relative name. Fingerprints of examples are left out.
        card: The version's card. It is written without its locations, and with a manifest of the SavedModel.
        provenance: What the work folder is to keep of the version.

    Returns:
        The new version.
    """
    workdir.serving.mkdir(parents=True, exist_ok=True)
    target = workdir.serving / str(_highest_number_ever(workdir) + 1)
    recover(workdir)
    is_remote = files.is_remote(target)
    staging = _staging_folder(workdir)
    content = {name: file for name, file in content.items() if not is_fingerprint_file(name.rpartition("/")[2])}
    saved_model = {name: file for name, file in content.items() if not name.startswith(f"{Exported.FOLDER}/")}
    try:
        files.remove(staging)
        files.copy_files(content, staging)
        sharing.share_among_versions(workdir, staging)
        public_card = card.without_locations().replace(seal=Manifest.of(staging, saved_model))
        public_card.write(staging / ModelCard.FILE)
        lock.confirm()
        provenance.write(workdir.provenance / target.name)  # which also spends the number
        if is_remote:
            _copy_into_place(staging, target, saved_model)
        else:
            _rename_into_place(staging, target)
    finally:
        is_needed_to_recover = is_remote and versions.arrival_mark(target).exists()
        if not is_needed_to_recover:
            files.remove(staging)
    return Version.open(target)


def recover(workdir: Workdir) -> None:
    """Puts serving/ in order. The caller holds the lock.

    On a disk, it repairs the files that earlier versions share. In a bucket, it completes a push that was cut short, or
    removes that if it holds no model yet.
    """
    if not files.is_remote(workdir.serving):
        sharing.repair(workdir)
        return
    any_mark = versions.arrival_mark(workdir.serving / "*").name
    for mark in list(workdir.serving.glob(any_mark)):
        number = mark.name.rpartition("-")[2]
        _complete_or_withdraw(workdir.staging, workdir.serving / number)
        files.remove(mark)
    for folder in reversed(versions.numbered(files.with_listing(workdir.serving))):
        if (folder / GRAPH).exists():
            break
        files.remove(folder)
        events.listener().say(f"Removed   {folder}, which a push that was cut short left incomplete.")
    files.remove(workdir.staging)


def _complete_or_withdraw(staging: Path, target: Path) -> None:
    if (target / GRAPH).exists() and (staging / GRAPH).exists():
        files.copy_files(_all_but_the_graph(staging), target)
        files.copy_file(staging / GRAPH, target / GRAPH)
        events.listener().say(f"Completed {target}, whose push was cut short.")
    else:
        _withdraw(target)


def _highest_number_ever(workdir: Workdir) -> int:
    """A number is used once, since servers, clients and registries remember a model by it."""
    entries = versions.numbered(workdir.provenance)
    spent = [int(entry.name) for entry in entries]
    if not entries or (entries[-1] / versions.REMOVED_CARD).exists():  # an earlier release made the last push
        spent += work_folders.version_numbers_in_runs(workdir.runs)
    present = [int(folder.name) for folder in versions.numbered(workdir.serving)]
    return max([*spent, *present], default=0)


def _staging_folder(workdir: Workdir) -> Path:
    """A rename works only within one file system, and serving/ may be mounted from another."""
    if files.is_remote(workdir.serving) or workdir.serving.stat().st_dev == workdir.root.stat().st_dev:
        return workdir.staging
    return workdir.serving / workdir.staging.name


def _rename_into_place(staging: Path, target: Path) -> None:
    for file in files.list_files(staging).values():
        with file.open("rb") as handle:
            os.fsync(handle.fileno())
    staging.rename(target)


def _copy_into_place(staging: Path, target: Path, saved_model: Mapping[str, Path]) -> None:
    """A bucket has no rename, and TF Serving takes the highest number as soon as one object lies below it.

    So the first object is a whole model by itself. The usual files follow, and the usual graph replaces it last.
    """
    from tfmill.io.savedmodel import single_file  # and TensorFlow, which a rollback on a disk does without

    mark = versions.arrival_mark(target)
    with temp_folders.for_block() as scratch:
        files.copy_files(saved_model, scratch)
        graph_with_weights = single_file.serialize(scratch)
    lock.confirm()
    mark.write_bytes(b"")
    try:
        if graph_with_weights:
            (target / GRAPH).write_bytes(graph_with_weights)
        files.copy_files(_all_but_the_graph(staging), target)
    except BaseException:
        _withdraw(target)
        files.remove(mark)
        raise
    files.copy_file(staging / GRAPH, target / GRAPH)
    files.remove(mark)


def _withdraw(folder: Path) -> None:
    """The graph goes last. It holds its own weights, so the version loads until it is gone."""
    for file in _all_but_the_graph(folder).values():
        file.unlink()
    files.remove(folder)


def _all_but_the_graph(folder: Path) -> dict[str, Path]:
    return {name: file for name, file in files.list_files(folder).items() if name != GRAPH}
