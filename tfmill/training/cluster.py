"""What the machine and TF_CONFIG offer, found without loading TensorFlow or asking any server."""

import glob
import json
import os
from contextvars import ContextVar
from dataclasses import dataclass

from tfmill.base import InputError, pci
from tfmill.config.settings import Train

TPU_PACKAGES = "TFMILL_TPU_PACKAGES"  # names the folder with the TensorFlow that the Trainer's worker is to run on
_GOOGLE, _TPU_CHIPS = "0x1ae0", {"0x0027", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}  # PCI ids, from v3 on
IN_CRON_JOB = ContextVar("in_cron_job", default=False)


@dataclass(frozen=True)
class Cluster:
    size: int
    rank: int  # 0 is the chief

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            members = config.get("cluster", {})
            order = [(kind, at) for kind in ("chief", "master", "worker") for at in range(len(members.get(kind, [])))]
            if len(order) < 2:
                return None
            return cls(len(order), order.index((config["task"]["type"], int(config["task"]["index"]))))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            rule = "TF_CONFIG must be JSON with a cluster of workers and this task among them"
            raise InputError(f"{rule} ({error}).") from error


def rename_master() -> None:
    """Vertex AI may call the chief `master` in TF_CONFIG, which TensorFlow refuses."""
    config = json.loads(os.environ["TF_CONFIG"])
    if "master" in config["cluster"]:
        config["cluster"]["chief"] = config["cluster"].pop("master")
        config["task"]["type"] = config["task"]["type"].replace("master", "chief")
        os.environ["TF_CONFIG"] = json.dumps(config)


def tpu_address() -> str | None:
    """Newer chips show under /dev/vfio, as any other device may, so they are known by their ids."""
    has_chips = glob.glob("/dev/accel[0-9]*") or _TPU_CHIPS.intersection(pci.of(_GOOGLE, "device"))
    return os.environ.get("TPU_NAME") or ("local" if has_chips else None)


def needs_fresh_process(settings: Train) -> bool:
    return bool(choose(settings) in ("multi_worker", "tpu") or settings.devices or os.environ.get(TPU_PACKAGES))


def check_granted(accelerator: str | None, kind: str) -> None:
    """A run that trains on the CPU of a machine with an accelerator would be paid for, and take days."""
    if accelerator and kind != (wanted := "TPU" if "tpu" in accelerator.lower() else "GPU"):
        image = "--target tpu" if wanted == "TPU" else "--build-arg DEVICE=gpu"
        problem = f"cloud.accelerator is {accelerator}, and TensorFlow would train on the {kind}."
        raise InputError(problem, f"Build the image with {image}, and check that the node has the driver.")


def choose(settings: Train) -> str:
    """The strategy, or `auto` where it depends on the GPUs that TensorFlow will find."""
    has_workers = bool(Cluster.from_environment()) or settings.workers > 1
    if settings.strategy == "multi_worker" and not has_workers:
        needed = "TF_CONFIG with several workers, or train.workers=2 to start them here"
        raise InputError(f"train.strategy=multi_worker needs {needed}.")
    if settings.strategy == "tpu" and not tpu_address():
        raise InputError("train.strategy=tpu, and this machine has no TPU. To use a remote one, set TPU_NAME.")
    if settings.strategy not in ("auto", "multi_worker") and settings.workers > 1:
        needed = f"train.strategy=multi_worker, not {settings.strategy}"
        raise InputError(f"train.workers={settings.workers} needs {needed}.")
    chosen = settings.strategy
    if chosen == "auto":
        chosen = "multi_worker" if has_workers else "tpu" if tpu_address() else "auto"
    if chosen == "tpu" and not os.environ.get(TPU_PACKAGES):
        raise InputError(
            f"TensorFlow 2.21 cannot train on a TPU, and {TPU_PACKAGES} names no folder with tensorflow-tpu.",
            "Use the image's tpu target, or see docs/scaling.md. To train on the CPU, set train.strategy=one.",
        )
    return chosen
