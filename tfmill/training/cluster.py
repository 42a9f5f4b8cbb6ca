"""Picks the distribution strategy from the machine and TF_CONFIG, without loading TensorFlow or asking a server."""

import glob
import json
import os
from contextvars import ContextVar
from dataclasses import dataclass

from tfmill.base import InputError, pci
from tfmill.config.settings import Train

TPU_PACKAGES = "TFMILL_TPU_PACKAGES"  # names the folder with the TensorFlow that the Trainer's worker is to run on
_GOOGLE_PCI_VENDOR = "0x1ae0"
_TPU_PCI_DEVICES = {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}  # from v3 on
IN_CRON_JOB = ContextVar("in_cron_job", default=False)


@dataclass(frozen=True)
class Cluster:
    """How many workers train together, and which of them this process is."""

    size: int
    rank: int  # 0 is the chief

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        """Reads TF_CONFIG. Returns None if it names fewer than two workers.

        Raises:
            InputError: TF_CONFIG is malformed, or this task is not in its cluster.
        """
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            addresses = config.get("cluster", {})
            tasks: list[tuple[str, int]] = []
            for task_type in ("chief", "master", "worker"):
                tasks += [(task_type, index) for index in range(len(addresses.get(task_type, [])))]
            if len(tasks) < 2:
                return None
            this_task = (config["task"]["type"], int(config["task"]["index"]))
            return cls(size=len(tasks), rank=tasks.index(this_task))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            rule = "TF_CONFIG must be JSON with a cluster of workers and this task among them"
            raise InputError(f"{rule} ({error}).") from error


def rename_master() -> None:
    """Renames `master` to `chief` in TF_CONFIG. Vertex AI may use the former, which TensorFlow refuses."""
    config = json.loads(os.environ["TF_CONFIG"])
    if "master" in config["cluster"]:
        config["cluster"]["chief"] = config["cluster"].pop("master")
        config["task"]["type"] = config["task"]["type"].replace("master", "chief")
        os.environ["TF_CONFIG"] = json.dumps(config)


def tpu_address() -> str | None:
    """Returns TPU_NAME, or `local` if this machine has TPU chips, or None."""
    # Newer chips show under /dev/vfio, as any other device may, so they are known by their PCI ids.
    has_chips = glob.glob("/dev/accel[0-9]*") or _TPU_PCI_DEVICES.intersection(
        pci.device_attributes(_GOOGLE_PCI_VENDOR, "device")
    )
    return os.environ.get("TPU_NAME") or ("local" if has_chips else None)


def needs_fresh_process(settings: Train) -> bool:
    """Returns whether training must start in a new process, in which TensorFlow has not set up its devices yet."""
    if choose_strategy(settings) in ("multi_worker", "tpu"):
        return True
    return bool(settings.devices or os.environ.get(TPU_PACKAGES))


def check_granted(accelerator: str | None, kind: str) -> None:
    """Refuses to train without the accelerator that was ordered: such a run would be paid for, and take days.

    Args:
        accelerator: The recipe's `cloud.accelerator`, if any.
        kind: What TensorFlow would train on: CPU, GPU or TPU.
    """
    if not accelerator:
        return
    ordered_kind = "TPU" if "tpu" in accelerator.lower() else "GPU"
    if kind != ordered_kind:
        build_flags = "--target tpu" if ordered_kind == "TPU" else "--build-arg DEVICE=gpu"
        problem = f"cloud.accelerator is {accelerator}, and TensorFlow would train on the {kind}."
        raise InputError(problem, f"Build the image with {build_flags}, and check that the node has the driver.")


def choose_strategy(settings: Train) -> str:
    """Returns the distribution strategy's name, or `auto` where it depends on the GPUs that TensorFlow will find.

    Raises:
        InputError: The settings contradict each other, or need workers or a TPU that are not there.
    """
    has_workers = bool(Cluster.from_environment()) or settings.workers > 1
    _check_strategy(settings, has_workers)
    strategy = settings.strategy
    if strategy == "auto" and has_workers:
        strategy = "multi_worker"
    elif strategy == "auto" and tpu_address():
        strategy = "tpu"
    if strategy == "tpu" and not os.environ.get(TPU_PACKAGES):
        raise InputError(
            f"TensorFlow 2.21 cannot train on a TPU, and {TPU_PACKAGES} names no folder with tensorflow-tpu.",
            "Use the image's tpu target, or see docs/scaling.md. To train on the CPU, set train.strategy=one.",
        )
    return strategy


def _check_strategy(settings: Train, has_workers: bool) -> None:
    if settings.strategy == "multi_worker" and not has_workers:
        needed = "TF_CONFIG with several workers, or train.workers=2 to start them here"
        raise InputError(f"train.strategy=multi_worker needs {needed}.")
    if settings.strategy == "tpu" and not tpu_address():
        raise InputError("train.strategy=tpu, and this machine has no TPU. To use a remote one, set TPU_NAME.")
    if settings.strategy not in ("auto", "multi_worker") and settings.workers > 1:
        needed = f"train.strategy=multi_worker, not {settings.strategy}"
        raise InputError(f"train.workers={settings.workers} needs {needed}.")
