"""Models with the same frozen backbone share its weights' file, through hard links.

Linked files share their damage too. So a work folder has two copies that are never linked to each other: one for the
Trainer's outputs, and one for the versions. Trained weights are never shared, as they may be irreplaceable.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from tfmill.base import InputError, events, short_list
from tfmill.io import files
from tfmill.store import versions
from tfmill.store.manifest import Manifest
from tfmill.store.results import Trained
from tfmill.store.versions import Version
from tfmill.store.workdir import Workdir

FROZEN_WEIGHTS = "variables/variables.data-00001-of-00002"  # in a SavedModel


def share_among_versions(workdir: Workdir, staged: Path) -> None:
    """Links equal backbones in serving/ and in the version that is about to join it. The caller holds the lock."""
    if not files.is_remote(workdir.serving):
        # The served version comes first and so keeps its file. A server would load it again if that changed.
        _link_equal([*reversed(versions.numbered(workdir.serving)), staged])


def share_among_trained(workdir: Workdir) -> None:
    """Links equal backbones in the Trainer's outputs. The caller holds the lock."""
    if not files.is_remote(workdir.steps):
        _link_equal(_trained_models(workdir))


def repair(workdir: Workdir) -> None:
    """Gives earlier versions whose shared backbone is damaged an intact one, if the work folder has that.

    The served version is left for a run to push again, as TF Serving gives up on a number that failed to load. The
    caller holds the lock.
    """
    if files.is_remote(workdir.serving):
        return
    folders = versions.numbered(workdir.serving)
    for group in _linked_groups(folders[:-1]):
        with contextlib.suppress(InputError, OSError):  # whatever needs these versions will name the damage
            _repair_group(group, spares=[*_trained_models(workdir), *folders])


def _trained_models(workdir: Workdir) -> list[Path]:
    return sorted(workdir.steps.glob(f"{Trained.STEP}/*/{Trained.MODEL}"))


def _link_equal(models: Iterable[Path]) -> None:
    originals: list[Path] = []
    for model in models:
        file = model / FROZEN_WEIGHTS
        if file.exists() and not any(files.link_if_equal(original, file) for original in originals):
            originals.append(file)


def _linked_groups(models: Iterable[Path]) -> list[list[Path]]:
    """Groups the models whose backbone is one file, so that each file is checked once."""
    by_inode: dict[int, list[Path]] = {}
    for model in models:
        with contextlib.suppress(OSError):
            status = (model / FROZEN_WEIGHTS).lstat()
            if status.st_nlink > 1:
                by_inode.setdefault(status.st_ino, []).append(model)
    return list(by_inode.values())


def _repair_group(group: list[Path], spares: list[Path]) -> None:
    first, *others = group
    seal = Version.open(first).card.seal
    if not seal or FROZEN_WEIGHTS not in seal.hashes:
        return
    expected = Manifest(files={FROZEN_WEIGHTS: seal.files[FROZEN_WEIGHTS]}, hashes=seal.hashes)
    if not expected.damaged(first):
        return
    intact = next((spare for spare in spares if not expected.damaged(spare)), None)
    if not intact:
        return
    with files.atomic_write(first / FROZEN_WEIGHTS) as partial:
        files.copy_file(intact / FROZEN_WEIGHTS, partial)
    for folder in others:
        files.link(first / FROZEN_WEIGHTS, folder / FROZEN_WEIGHTS)
    numbers = short_list([folder.name for folder in group])
    events.listener().say(f"Repaired  {FROZEN_WEIGHTS}, which had changed, in these versions: {numbers}.")
