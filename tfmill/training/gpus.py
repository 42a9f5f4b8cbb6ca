"""Which of the machine's GPUs each process gets."""

import contextlib
import os

import tensorflow as tf

from tfmill.base import InputError, counted
from tfmill.config.settings import Train
from tfmill.training import cluster

_left_to_workers = False


def visible() -> list[tf.config.PhysicalDevice]:
    return list(tf.config.get_visible_devices("GPU"))


def leave_to_workers(settings: Train) -> None:
    """Keeps this process off the GPUs if others will train. That lasts, and is too late once TensorFlow has run."""
    global _left_to_workers
    if visible() and cluster.needs_fresh_process(settings):
        with contextlib.suppress(RuntimeError):
            tf.config.set_visible_devices([], "GPU")
            _left_to_workers = True


def are_left_to_workers() -> bool:
    return _left_to_workers


def shares(workers: int, each: int | None) -> list[dict[str, str]]:
    """The variables that give each worker on this machine GPUs of its own. NCCL refuses two on one."""
    if not (count := len(tf.config.list_physical_devices("GPU"))):
        return [{}] * workers
    if workers * (each := each or max(1, count // workers)) > count:
        problem = f"{workers} workers need {workers * each} GPUs, and this machine has {counted(count, 'GPUs')}."
        raise InputError(problem, "Lower train.workers, or train on the CPU with CUDA_VISIBLE_DEVICES=-1.")
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = given.split(",") if given else list(map(str, range(count)))
    return [{"CUDA_VISIBLE_DEVICES": ",".join(names[at * each : (at + 1) * each])} for at in range(workers)]
