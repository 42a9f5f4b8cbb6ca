"""Clears old outputs. It never looks into serving/ or predictions/."""

from collections.abc import Collection
from pathlib import Path

from tfmill.io import files
from tfmill.store import reuse, sharing
from tfmill.store.migrations import work_folders
from tfmill.store.results import Result, Trained
from tfmill.store.summary import Summary
from tfmill.store.workdir import Workdir

# How many of each are kept.
OUTPUTS_PER_STEP = 3
LOGS = 20
REPORTS = 100
FEATURE_SETS = 6  # a run makes one for each view that it tries, and for a fine-tuned backbone


def clear(workdir: Workdir, in_use: Collection[str], spans_in_use: Collection[str] = ()) -> None:
    """Removes all but the last used step outputs and cached features, and the latest logs and reports.

    Every run's summary stays, and the Trainer's outputs share equal backbones. The caller holds the lock.

    Args:
        workdir: The work folder to clear.
        in_use: The folders of step outputs that must stay.
        spans_in_use: The folders of converted spans that must stay. Without any, no span is removed.
    """
    for step_folder in workdir.steps.glob("*"):
        if not work_folders.holds_predictions(step_folder):
            _keep_last_used(step_folder, in_use, OUTPUTS_PER_STEP)
    sharing.share_among_trained(workdir)
    if spans_in_use:
        _keep_last_used(workdir.spans, spans_in_use, len(spans_in_use) + OUTPUTS_PER_STEP)
    for features in sorted(workdir.features.glob("*"), key=reuse.last_used)[:-FEATURE_SETS]:
        files.remove(features)
    for log in sorted(workdir.logs.glob("*.log"), key=str)[:-LOGS]:
        files.remove(log)
    for report in sorted(workdir.runs.glob(f"*/{Summary.REPORT}"), key=str)[:-REPORTS]:
        _keep_only_summary(report.parent)


def _keep_last_used(parent: Path, in_use: Collection[str], count: int) -> None:
    outputs = [folder for folder in parent.glob("*") if folder.is_dir()]
    outputs.sort(key=reuse.last_used, reverse=True)
    for rank, folder in enumerate(outputs):
        if str(folder) not in in_use and (rank >= count or _is_abandoned(folder)):
            files.remove(folder)


def _keep_only_summary(run_folder: Path) -> None:
    for file in list(run_folder.iterdir()):
        if file.name != Summary.FILE:
            files.remove(file)


def _is_abandoned(folder: Path) -> bool:
    """Returns whether the output is unfinished, with nothing to resume."""
    return not (reuse.find(folder, Result) or (folder / Trained.CHECKPOINTS).exists())
