"""The task seam. A task is a folder here with a `task.py`, and a line in this table."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfmill.core.tasks.base import Task
    from tfmill.core.tasks.layout import Layout

# Each task's metrics are listed here, so that a recipe can be checked without loading TensorFlow.
METRICS = {
    "classification": ("accuracy", "balanced_accuracy", "macro_f1", "pr_auc", "recall.", "precision.", "f1."),
    "restoration": ("psnr", "ssim", "input_psnr", "input_ssim"),
    "transcription": ("cer", "wer"),
}


def get(name: str) -> "Task":
    task: Task = importlib.import_module(f"{__name__}.{name}.task").TASK
    return task


def restore(stored: Mapping[str, Any]) -> "tuple[Task, Layout]":
    """From a model card or a dataset.json."""
    task = get(stored["task"])
    return task, task.layout.restore(stored["layout"])
