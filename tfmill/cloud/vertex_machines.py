"""Which of Vertex AI's machines take which accelerator, after its page "Configure compute resources"."""

from typing import Any

from tfmill.base import InputError
from tfmill.config.settings import Cloud

_DEFAULT_MACHINE = Cloud.machine_type  # an N1, which older GPUs are attached to
_COUNTS = (1, 2, 4, 8)
_MACHINES: dict[str, dict[int, str]] = {  # by the number of accelerators
    "NVIDIA_TESLA_T4": dict.fromkeys(_COUNTS[:3], _DEFAULT_MACHINE),
    "NVIDIA_TESLA_P4": dict.fromkeys(_COUNTS[:3], _DEFAULT_MACHINE),
    "NVIDIA_TESLA_P100": dict.fromkeys(_COUNTS[:3], _DEFAULT_MACHINE),
    "NVIDIA_TESLA_V100": dict.fromkeys(_COUNTS, _DEFAULT_MACHINE),
    "NVIDIA_L4": {count: f"g2-standard-{12 * count if count > 1 else 8}" for count in _COUNTS},
    "NVIDIA_TESLA_A100": {count: f"a2-highgpu-{count}g" for count in _COUNTS} | {16: "a2-megagpu-16g"},
    "NVIDIA_A100_80GB": {count: f"a2-ultragpu-{count}g" for count in _COUNTS},
    "NVIDIA_H100_80GB": {count: f"a3-highgpu-{count}g" for count in _COUNTS},
    "NVIDIA_H100_MEGA_80GB": {8: "a3-megagpu-8g"},
    "NVIDIA_H200_141GB": {8: "a3-ultragpu-8g"},
    "NVIDIA_B200": {8: "a4-highgpu-8g"},
}


def machine_spec(cloud: Cloud) -> dict[str, Any]:
    """Returns a custom job's MachineSpec.

    Raises:
        InputError: If Vertex AI has no machine with these accelerators.
    """
    if not cloud.accelerator:
        return {"machine_type": cloud.machine_type}
    attached = {"accelerator_type": cloud.accelerator, "accelerator_count": cloud.accelerator_count}
    return {"machine_type": _machine_type(cloud, cloud.accelerator), **attached}


def _machine_type(cloud: Cloud, accelerator: str) -> str:
    is_chosen = cloud.machine_type != _DEFAULT_MACHINE
    by_count = _MACHINES.get(accelerator)
    if not by_count:
        if not is_chosen:
            raise InputError(f"Name the machine for {accelerator} in cloud.machine_type.")
        return cloud.machine_type
    usual = by_count.get(cloud.accelerator_count)
    if not usual:
        counts = ", ".join(map(str, by_count))
        raise InputError(f"With {accelerator}, cloud.accelerator_count is one of {counts}.")
    is_same_series = cloud.machine_type.partition("-")[0] == usual.partition("-")[0]
    if is_chosen and not is_same_series:
        advice = f"Leave cloud.machine_type out to get {usual}."
        raise InputError(f"Vertex AI has no {cloud.machine_type} with {accelerator}. {advice}")
    return cloud.machine_type if is_chosen else usual
