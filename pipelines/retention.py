"""Clears old outputs. It never looks into serving/."""

from collections.abc import Collection

from tfmill.components import files, reuse
from tfmill.components.workdir import Workdir

OUTPUTS_PER_STEP = 3
LOGS = 20


def clear(workdir: Workdir, in_use: Collection[str]) -> None:
    for step in workdir.steps.glob("*"):
        outputs = sorted((folder for folder in step.glob("*") if folder.is_dir()), key=reuse.last_used, reverse=True)
        for rank, folder in enumerate(outputs):
            worth_keeping = reuse.find(folder) is not None or (folder / "checkpoints").exists()
            if str(folder) not in in_use and (rank >= OUTPUTS_PER_STEP or not worth_keeping):
                files.remove(folder)
    for log in sorted(workdir.logs.glob("*.log"), key=str)[:-LOGS]:
        files.remove(log)
    files.remove(workdir.tfx / "attempts")
