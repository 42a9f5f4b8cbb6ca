"""Makes the distribution strategy, and chooses the precision."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import keras
import tensorflow as tf
from tensorflow.python.util import _pywrap_util_port

from tfmill.core.base import InputError, events
from tfmill.core.recipe.settings import Train
from tfmill.core.tasks.learner import Design
from tfmill.core.training import cluster


class Hardware(NamedTuple):
    strategy: tf.distribute.Strategy
    title: str
    kind: str  # CPU, GPU or TPU
    is_chief: bool = True


def set_up(settings: Train) -> Hardware:
    """For several workers, a TPU or a number of devices, this must be the process's first use of TensorFlow."""
    name, gpus = cluster.choose(settings), tf.config.list_physical_devices("GPU")
    kind = "GPU" if gpus else "CPU"
    if name == "tpu":
        return _tpu()
    if not gpus and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not _pywrap_util_port.IsMklEnabled():
        events.listener().warn("oneDNN is off, so training is much slower. Import tfmill before TensorFlow or TFX.")
    if gpus:
        tf.config.experimental.enable_op_determinism()
        if settings.devices and settings.devices > len(gpus):
            raise InputError(f"train.devices={settings.devices}, and this machine has {len(gpus)} GPUs.")
    elif settings.devices:
        halves = [tf.config.LogicalDeviceConfiguration()] * settings.devices
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], halves)
    if name == "multi_worker":
        found = cluster.Cluster.from_environment()
        assert found is not None
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        return Hardware(strategy, f"multi_worker, {found.size} workers", kind, not found.rank)
    devices = [device.name for device in tf.config.list_logical_devices(kind)][: settings.devices]
    if name == "mirrored" or (name == "auto" and len(devices) > 1 and (gpus or settings.devices)):
        # The default reduction cannot serve a second model of other shapes in the same process.
        reduction = tf.distribute.NcclAllReduce() if gpus else tf.distribute.ReductionToOneDevice()
        strategy = tf.distribute.MirroredStrategy(devices, reduction)
        return Hardware(strategy, f"mirrored, {kind} devices: {len(devices)}", kind)
    return Hardware(tf.distribute.OneDeviceStrategy(devices[0]), f"one {kind}", kind)


def _tpu() -> Hardware:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(cluster.tpu_address())
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ValueError, RuntimeError, ImportError, tf.errors.OpError) as error:
        raise InputError(f"Cannot use the TPU {cluster.tpu_address()}: {error}") from error
    strategy = tf.distribute.TPUStrategy(resolver)
    return Hardware(strategy, f"tpu, {strategy.num_replicas_in_sync} cores", "TPU")


def fastest_precision(kind: str, design: Design) -> str:
    if not design.mixed_precision:
        return "float32"
    if kind == "CPU":
        return cpu_precision(Path("/proc/cpuinfo").read_text(), design.quick_in_float32)
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    oldest = min((one.get("compute_capability", (0, 0)) for one in details), default=(8, 0))
    return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"


def cpu_precision(cpuinfo: str, quick_in_float32: bool = False) -> str:
    """Without these instructions bfloat16 is emulated, and much slower than float32."""
    enough = {"amx_bf16"} if quick_in_float32 else {"amx_bf16", "avx512_bf16"}
    return "bfloat16" if enough & set(cpuinfo.split()) else "float32"


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """Layers made inside compute in this type. Their weights stay float32."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name if name == "float32" else f"mixed_{name}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
