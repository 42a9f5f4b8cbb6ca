"""Chooses the distribution strategy and the precision."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf


def strategy(name: str) -> tuple[tf.distribute.Strategy, str]:
    """The strategy, and what to call it."""
    gpus = tf.config.list_logical_devices("GPU")
    devices = [device.name for device in gpus or tf.config.list_logical_devices("CPU")]
    kind = "GPU" if gpus else "CPU"
    if name == "mirrored" or (name == "auto" and len(gpus) > 1):
        return tf.distribute.MirroredStrategy(devices), f"mirrored, on {len(devices)} {kind} devices"
    return tf.distribute.OneDeviceStrategy(devices[0]), f"one {kind}"


def fastest_precision() -> str:
    if gpus := tf.config.list_physical_devices("GPU"):
        oldest = min(tf.config.experimental.get_device_details(gpu).get("compute_capability", (0, 0)) for gpu in gpus)
        return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"
    return cpu_precision(Path("/proc/cpuinfo").read_text())


def cpu_precision(cpuinfo: str) -> str:
    """Without these instructions bfloat16 is emulated, and much slower than float32."""
    return "bfloat16" if {"avx512_bf16", "amx_bf16"} & set(cpuinfo.split()) else "float32"


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Layers made inside compute in this type. Their weights stay float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name if name == "float32" else f"mixed_{name}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
