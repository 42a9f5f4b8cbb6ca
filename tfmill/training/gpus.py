"""Which of the machine's GPUs each process gets."""

import contextlib
import os

import tensorflow as tf

from tfmill.base import InputError, counted
from tfmill.config.settings import Train
from tfmill.training import cluster

_left_to_workers = False


def visible() -> list[tf.config.PhysicalDevice]:
    """Returns the GPUs that this process may use."""
    return list(tf.config.get_visible_devices("GPU"))


def leave_to_workers(settings: Train) -> None:
    """Hides the GPUs from this process if other processes will train.

    That cannot be undone, and has no effect once TensorFlow has run an operation.
    """
    global _left_to_workers
    if visible() and cluster.needs_fresh_process(settings):
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
            _left_to_workers = True


def are_left_to_workers() -> bool:
    """Returns whether `leave_to_workers` has hidden the GPUs from this process."""
    return _left_to_workers


def worker_environments(workers: int, each: int | None) -> list[dict[str, str]]:
    """Returns for each worker on this machine the environment variables that give it GPUs of its own.

    NCCL refuses two workers on one GPU.

    Args:
        workers: How many worker processes start here.
        each: How many GPUs each one gets. With None, they are divided evenly.

    Raises:
        InputError: The machine has GPUs, but too few.
    """
    gpu_count = len(tf.config.list_physical_devices("GPU"))
    if not gpu_count:
        return [{} for _ in range(workers)]
    each = each or max(1, gpu_count // workers)
    if workers * each > gpu_count:
        problem = f"{workers} workers need {workers * each} GPUs, and this machine has {counted(gpu_count, 'GPUs')}."
        raise InputError(problem, "Lower train.workers, or train on the CPU with CUDA_VISIBLE_DEVICES=-1.")
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible_devices.split(",") if visible_devices else [str(index) for index in range(gpu_count)]
    return [{"CUDA_VISIBLE_DEVICES": ",".join(gpu_ids[rank * each : (rank + 1) * each])} for rank in range(workers)]
