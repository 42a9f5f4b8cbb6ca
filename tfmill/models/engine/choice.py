"""Takes the fastest engine that this machine runs and that keeps a backbone's features, and keeps it compiled."""

import contextlib
import functools
import itertools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import xxhash

from tfmill.base import InputError, did_you_mean
from tfmill.io import files
from tfmill.modalities.modality import Modality
from tfmill.models.engine import on_openvino, quantization
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine
from tfmill.models.engine.on_openvino import OpenVinoEngine
from tfmill.models.engine.on_tensorflow import TensorFlowEngine
from tfmill.store import code, reuse
from tfmill.workarounds.openvino_import import openvino

VARIABLE = "TFMILL_ENGINE"
TENSORFLOW = "tensorflow"
# The fastest first, with the CPU flags of which each needs one. Without VNNI, int8's sums overflow.
_PRECISIONS = {"int8": {"avx512_vnni", "avx_vnni"}, "bfloat16": {"avx512_bf16", "amx_bf16"}, "float32": set()}
_LARGEST_ERROR = 0.25  # of the features, against their standard deviation over the inputs
_CALIBRATED_ON = 8  # inputs
_CHECKED_ON = 6  # others
_KEPT_ENGINES = 8  # in the machine's cache


def requested(is_exact: bool, fastest: str = "int8") -> str:
    """The fastest engine that may be used: TensorFlow, or a precision of OpenVINO's.

    Args:
        is_exact: Whether it must compute in float32.
        fastest: The lowest precision that the caller can do with otherwise.

    Raises:
        InputError: The environment variable names none.
    """
    name = os.environ.get(VARIABLE) or "int8"
    known = [*_PRECISIONS, TENSORFLOW]
    if name not in known:
        raise InputError(f"{VARIABLE} must be one of {', '.join(known)}, not {name!r}.{did_you_mean(name, known)}")
    return max(name, "float32" if is_exact else fastest, key=known.index)


def uses_tensorflow(fastest: str) -> bool:
    return fastest == TENSORFLOW or bool(tf.config.list_logical_devices("GPU"))


def precisions(fastest: str, cpu_flags: frozenset[str]) -> list[str]:
    """Those to try on such a CPU, in order."""
    allowed = itertools.dropwhile(lambda name: name != fastest, _PRECISIONS)
    return [name for name in allowed if not _PRECISIONS[name] or _PRECISIONS[name] & cpu_flags]


def obtain(graph: BackboneGraph, modality: Modality[Any], fastest: str) -> Engine:
    """An engine for the graph.

    Args:
        graph: The backbone.
        modality: Gives the synthetic inputs on which a lower precision is calibrated and checked.
        fastest: What `requested` gave.
    """
    if not uses_tensorflow(fastest):
        try:
            allowed = max(fastest, modality.LOWEST_PRECISION, key=list(_PRECISIONS).index)
            return _on_openvino(graph, modality, precisions(allowed, _cpu_flags()))
        except (RuntimeError, openvino.frontend.OpConversionFailure, openvino.frontend.GeneralFailure) as error:
            logging.info("OpenVINO cannot run this backbone: %s", error)
    return TensorFlowEngine(graph, tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU"))


@functools.cache
def version() -> str:
    """A hash of all that an engine's features depend on, apart from the graph and the machine."""
    return reuse.key(code.digest([__name__]), openvino.__version__)


def _on_openvino(graph: BackboneGraph, modality: Modality[Any], candidates: Sequence[str]) -> Engine:
    folder = files.cache_folder() / "engines"
    key = reuse.key(version(), graph.key, candidates, sorted(_cpu_flags()))
    if engine := _load(folder, key):
        return engine
    synthetic = itertools.islice(modality.synthetic_inputs((1, *graph.values_shape)), _CALIBRATED_ON + _CHECKED_ON)
    engine = _build(on_openvino.read(graph), candidates, np.concatenate(list(synthetic)))
    with contextlib.suppress(OSError):  # the cache only saves time
        _keep(engine, folder, key)
    return engine


def _build(model: Any, candidates: Sequence[str], inputs: np.ndarray) -> OpenVinoEngine:
    *lower, exact = candidates
    if not lower:
        return OpenVinoEngine.compile(model, exact)
    rows = OpenVinoEngine.compile(quantization.with_moments(model), exact).outputs(inputs)
    pooled, *moments = on_openvino.stacked(rows)
    calibration = [values[:_CALIBRATED_ON] for values in moments]
    expected = pooled[_CALIBRATED_ON:]
    for precision in lower:
        if precision == "int8" and not moments:
            continue
        lowered = quantization.quantize(model, calibration, "bfloat16" in lower) if precision == "int8" else model
        engine = OpenVinoEngine.compile(lowered, precision)
        error = engine.run(inputs[_CALIBRATED_ON:], with_maps=False).pooled - expected
        if np.square(error).mean() <= _LARGEST_ERROR**2 * expected.var(0).mean():
            return engine
    return OpenVinoEngine.compile(model, exact)


def _load(folder: Path, key: str) -> OpenVinoEngine | None:
    for file in folder.glob(f"{key}.*"):
        _, precision, checksum = file.name.split(".")
        with contextlib.suppress(OSError):  # another process may have cleared it
            content = file.read_bytes()
            if xxhash.xxh3_64_hexdigest(content) == checksum:
                file.touch()
                return OpenVinoEngine.load(content, precision)
            file.unlink()
    return None


def _keep(engine: OpenVinoEngine, folder: Path, key: str) -> None:
    """The file is private, as it may hold fine-tuned weights."""
    content = engine.dump()
    name = f"{key}.{engine.precision}.{xxhash.xxh3_64_hexdigest(content)}"
    with files.atomic_write(folder / name, is_private=True) as partial:
        partial.write_bytes(content)
    for file in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime)[:-_KEPT_ENGINES]:
        file.unlink()


@functools.cache
def _cpu_flags() -> frozenset[str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return frozenset(flag for line in lines if line.startswith("flags") for flag in line.split()[2:])
