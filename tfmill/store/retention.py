"""Clears old outputs. It never looks into serving/ or predictions/."""

from collections.abc import Collection
from pathlib import Path

from tfmill.io import files
from tfmill.store import reuse
from tfmill.store.results import Inferred, Result, Trained
from tfmill.store.summary import Summary
from tfmill.store.workdir import Workdir

OUTPUTS_PER_STEP = 3
LOGS = 20
REPORTS = 100
FEATURE_SETS = 4  # a run makes up to two


def clear(workdir: Workdir, in_use: Collection[str], spans_in_use: Collection[str] = ()) -> None:
    for step in workdir.steps.glob("*"):
        if step.name != Inferred.STEP:  # older work folders keep their predictions there
            _keep_latest(step, in_use, OUTPUTS_PER_STEP)
    if spans_in_use:
        _keep_latest(workdir.spans, spans_in_use, len(spans_in_use) + OUTPUTS_PER_STEP)
    for old in sorted(workdir.features.glob("*"), key=reuse.last_used)[:-FEATURE_SETS]:
        files.remove(old)
    for old in sorted(workdir.logs.glob("*.log"), key=str)[:-LOGS]:
        files.remove(old)
    for old in sorted(workdir.runs.glob(f"*/{Summary.REPORT}"), key=str)[:-REPORTS]:
        for file in list(old.parent.iterdir()):
            if file.name != Summary.FILE:
                files.remove(file)


def _keep_latest(home: Path, in_use: Collection[str], count: int) -> None:
    outputs = sorted((folder for folder in home.glob("*") if folder.is_dir()), key=reuse.last_used, reverse=True)
    for rank, folder in enumerate(outputs):
        if str(folder) not in in_use and (rank >= count or _is_abandoned(folder)):
            files.remove(folder)


def _is_abandoned(folder: Path) -> bool:
    """Unfinished, with nothing to resume."""
    return not (reuse.find(folder, Result) or (folder / Trained.CHECKPOINTS).exists())
