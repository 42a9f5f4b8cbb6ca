"""Makes the distribution strategy, and chooses the precision."""

import contextlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import keras
import tensorflow as tf

from tfmill.base import InputError, counted, events
from tfmill.config.settings import Train
from tfmill.models.gradient_descent import ModelConfig
from tfmill.training import cluster, gpus
from tfmill.workarounds import cuda, tensorflow_internals


class Hardware(NamedTuple):
    strategy: tf.distribute.Strategy
    title: str
    kind: str  # CPU, GPU or TPU
    xla: bool
    is_chief: bool = True


def set_up(settings: Train, granted: str | None = None) -> Hardware:
    """For several workers, a TPU or a number of devices, this must be the process's first use of TensorFlow.

    `granted` names the accelerator that a cluster was asked for.
    """
    name = cluster.choose_strategy(settings)
    visible_gpus = gpus.visible()
    kind = "TPU" if name == "tpu" else "GPU" if visible_gpus else "CPU"
    cluster.check_granted(granted, kind)
    if name == "tpu":
        return _tpu()
    xla = bool(visible_gpus) if settings.xla is None else settings.xla
    if visible_gpus:
        _prepare_gpus(visible_gpus, settings.devices, xla)
    else:
        _prepare_cpu(settings.devices)
    if name == "multi_worker":
        member = cluster.Cluster.from_environment()
        assert member is not None
        cluster.rename_master()
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        return Hardware(strategy, f"multi_worker, {member.size} workers", kind, xla, not member.rank)
    devices = [device.name for device in tf.config.list_logical_devices(kind)][: settings.devices]
    if name == "mirrored" or (name == "auto" and len(devices) > 1 and (visible_gpus or settings.devices)):
        # The default reduction cannot serve a second model of other shapes in the same process.
        reduction = tf.distribute.NcclAllReduce() if visible_gpus else tf.distribute.ReductionToOneDevice()
        strategy = tf.distribute.MirroredStrategy(devices, reduction)
        return Hardware(strategy, f"mirrored, {kind} devices: {len(devices)}", kind, xla)
    return Hardware(tf.distribute.OneDeviceStrategy(devices[0]), f"one {kind}", kind, xla)


def _prepare_gpus(visible_gpus: list[tf.config.PhysicalDevice], wanted: int | None, xla: bool) -> None:
    if wanted and wanted > len(visible_gpus):
        raise InputError(f"train.devices={wanted}, and this machine has {counted(len(visible_gpus), 'GPUs')}.")
    if wanted:
        tf.config.set_visible_devices(visible_gpus[:wanted], "GPU")
    # With both on, XLA refuses max-pooling's gradient. An earlier run in this process may have turned it on.
    tensorflow_internals.set_op_determinism(not xla)


def _prepare_cpu(parts: int | None) -> None:
    if cuda.has_nvidia_gpu() and not tf.config.list_physical_devices("GPU"):
        advice = "Install requirements-gpu.txt and check that nvidia-smi works, or set CUDA_VISIBLE_DEVICES=-1."
        warning = f"This machine has a GPU that TensorFlow cannot see, so training runs on the CPU. {advice}"
        logging.warning(warning)  # nobody listens in a cluster's step
        events.listener().warn(warning)
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not tensorflow_internals.uses_onednn():
        events.listener().warn("oneDNN is off, so training is much slower. Import tfmill before TensorFlow or TFX.")
    if parts:
        split = [tf.config.LogicalDeviceConfiguration()] * parts
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], split)


def _tpu() -> Hardware:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(cluster.tpu_address())
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ValueError, RuntimeError, ImportError, tf.errors.OpError) as error:
        raise InputError(f"Cannot use the TPU {cluster.tpu_address()}: {error}") from error
    strategy = tf.distribute.TPUStrategy(resolver)
    return Hardware(strategy, f"tpu, {strategy.num_replicas_in_sync} cores", "TPU", xla=True)


def fastest_precision(kind: str, config: ModelConfig) -> str:
    """The quickest type that the device computes natively, and that the model allows."""
    if not config.mixed_precision:
        return "float32"
    if kind == "CPU":
        return cpu_precision(Path("/proc/cpuinfo").read_text(), config.fast_in_float32)
    details = map(tf.config.experimental.get_device_details, gpus.visible())
    oldest = min((gpu.get("compute_capability", (0, 0)) for gpu in details), default=(8, 0))
    return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"


def cpu_precision(cpuinfo: str, fast_in_float32: bool = False) -> str:
    """Without these instructions bfloat16 is emulated, and much slower than float32."""
    enough = {"amx_bf16"} if fast_in_float32 else {"amx_bf16", "avx512_bf16"}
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
