"""What the machine and TF_CONFIG offer, found without loading TensorFlow or asking any server."""

import glob
import json
import os
from dataclasses import dataclass

from tfmill.core.base import InputError
from tfmill.core.recipe.settings import Train


@dataclass(frozen=True)
class Cluster:
    size: int
    rank: int  # 0 is the chief

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            members = config.get("cluster", {})
            order = [(kind, at) for kind in ("chief", "worker") for at in range(len(members.get(kind, [])))]
            if len(order) < 2:
                return None
            return cls(len(order), order.index((config["task"]["type"], int(config["task"]["index"]))))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            rule = "TF_CONFIG must be JSON with a cluster of workers and this task among them"
            raise InputError(f"{rule} ({error}).") from error


def tpu_address() -> str | None:
    return os.environ.get("TPU_NAME") or ("local" if glob.glob("/dev/accel[0-9]*") else None)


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
    if settings.strategy != "auto":
        return settings.strategy
    return "multi_worker" if has_workers else "tpu" if tpu_address() else "auto"
