"""`store.keep_versions`: removes old versions from serving/, and keeps their model cards for their lineage."""

from tfmill.base import InputError, events
from tfmill.io import files
from tfmill.store import lock, versions
from tfmill.store.provenance import Locations
from tfmill.store.versions import GRAPH, Version
from tfmill.store.workdir import Workdir


def prune(workdir: Workdir, keep: int | None) -> None:
    """Removes all but the newest versions and those that are still needed. The caller holds the lock.

    A failure is only a warning, since the run's push is to stand.

    Args:
        workdir: The work folder.
        keep: How many of the newest versions stay. None keeps all.
    """
    if keep is None:
        return
    try:
        for version in _expendable(workdir, keep):
            lock.confirm()
            _remove(workdir, version)
            if not version.is_removed:
                events.listener().say(f"Removed   {version.title}, as store.keep_versions is {keep}.")
    except (InputError, OSError) as problem:
        events.listener().warn(f"Old versions could not be removed: {problem}")


def _expendable(workdir: Workdir, keep: int) -> list[Version]:
    """It includes those whose removal was cut short."""
    pushed = versions.all_versions(workdir.serving)
    present = [version for version in pushed if not version.is_removed]
    if not present:
        return []
    kept = {version.number for version in present[-keep:]} | _needed(workdir, present)
    numbers_with_files = {int(folder.name) for folder in versions.numbered(workdir.serving)}
    return [version for version in pushed if version.number in numbers_with_files - kept]


def _needed(workdir: Workdir, present: list[Version]) -> set[int | None]:
    """The numbers that the gate, a rollback and the webhook depend on. A warm start needs only the served version."""
    served = present[-1]
    needed = {served.card.champion, served.card.restores}  # the latter is the cure for a damaged copy
    if previous := versions.previous(present):
        needed.add(previous.number)
    unannounced_runs = {file.stem for file in workdir.unannounced.glob("*.json")}
    return needed | {version.number for version in present if version.card.run in unannounced_runs}


def _remove(workdir: Workdir, version: Version) -> None:
    """The graph goes before the other files, so that what a crash leaves is never taken for a version."""
    entry = workdir.provenance / version.folder.name
    if not (entry / Locations.FILE).exists():  # earlier releases kept the fingerprints in the version
        version.provenance.write(entry)
    version.card.without_locations().write(entry / versions.REMOVED_CARD)
    if files.is_remote(version.folder) or not version.folder.is_symlink():
        (version.folder / GRAPH).unlink(missing_ok=True)
    files.remove(version.folder)
