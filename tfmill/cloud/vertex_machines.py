"""Which of Vertex AI's machines take which accelerator, after its page "Configure compute resources"."""

from typing import Any

from tfmill.base import InputError
from tfmill.config.settings import Cloud

_N1 = Cloud.machine_type  # the default, which older GPUs are attached to
_COUNTS = (1, 2, 4, 8)
_MACHINES: dict[str, dict[int, str]] = {  # by the number of accelerators
    "NVIDIA_TESLA_T4": dict.fromkeys(_COUNTS[:3], _N1),
    "NVIDIA_TESLA_P4": dict.fromkeys(_COUNTS[:3], _N1),
    "NVIDIA_TESLA_P100": dict.fromkeys(_COUNTS[:3], _N1),
    "NVIDIA_TESLA_V100": dict.fromkeys(_COUNTS, _N1),
    "NVIDIA_L4": {count: f"g2-standard-{12 * count if count > 1 else 8}" for count in _COUNTS},
    "NVIDIA_TESLA_A100": {count: f"a2-highgpu-{count}g" for count in _COUNTS} | {16: "a2-megagpu-16g"},
    "NVIDIA_A100_80GB": {count: f"a2-ultragpu-{count}g" for count in _COUNTS},
    "NVIDIA_H100_80GB": {count: f"a3-highgpu-{count}g" for count in _COUNTS},
    "NVIDIA_H100_MEGA_80GB": {8: "a3-megagpu-8g"},
    "NVIDIA_H200_141GB": {8: "a3-ultragpu-8g"},
    "NVIDIA_B200": {8: "a4-highgpu-8g"},
}


def spec(cloud: Cloud) -> dict[str, Any]:
    """A custom job's MachineSpec."""
    if not cloud.accelerator:
        return {"machine_type": cloud.machine_type}
    attached = {"accelerator_type": cloud.accelerator, "accelerator_count": cloud.accelerator_count}
    return {"machine_type": _machine(cloud, cloud.accelerator), **attached}


def _machine(cloud: Cloud, accelerator: str) -> str:
    is_chosen = cloud.machine_type != _N1
    if not (by_count := _MACHINES.get(accelerator)):
        if not is_chosen:
            raise InputError(f"Name the machine for {accelerator} in cloud.machine_type.")
        return cloud.machine_type
    if not (usual := by_count.get(cloud.accelerator_count)):
        counts = ", ".join(map(str, by_count))
        raise InputError(f"With {accelerator}, cloud.accelerator_count is one of {counts}.")
    if is_chosen and cloud.machine_type.partition("-")[0] != usual.partition("-")[0]:
        advice = f"Leave cloud.machine_type out to get {usual}."
        raise InputError(f"Vertex AI has no {cloud.machine_type} with {accelerator}. {advice}")
    return cloud.machine_type if is_chosen else usual
