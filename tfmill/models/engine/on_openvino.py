"""The engine for CPUs: OpenVINO, with one input on each core."""

import functools
import io
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from tfmill.io import temp_folders
from tfmill.models.engine import backbone_graph
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine, FeatureArrays, no_maps
from tfmill.workarounds import openvino_snippets
from tfmill.workarounds.openvino_import import openvino

Row = list[Any]  # the outputs for one input
_DEVICE = "CPU"


@functools.cache
def core() -> Any:
    return openvino.Core()


def read(graph: BackboneGraph) -> Any:
    """The graph as an OpenVINO model that takes one input, and shares the weights' memory.

    Raises:
        RuntimeError: OpenVINO lacks one of its operations.
    """
    with temp_folders.for_block() as folder:
        file = folder / "backbone.pb"
        file.write_bytes(graph.graph_def(as_values=True).SerializeToString())
        model = core().read_model(file)
    weights = dict(zip(graph.weight_names, graph.weights, strict=True))
    parameters = {parameter.friendly_name.removesuffix(":0"): parameter for parameter in model.get_parameters()}
    values = parameters.pop(backbone_graph.INPUT)
    for name, parameter in parameters.items():
        weight = np.require(weights[name], requirements=["C", "W"])
        parameter.output(0).replace(openvino.op.Constant(weight, shared_memory=True).output(0))
    model = openvino.Model([model.output(f"{name}:0").get_node() for name in graph.output_names], [], [values])
    model.reshape([1, *(side or -1 for side in graph.values_shape)])
    passes = openvino.passes.Manager()
    passes.register_pass(openvino.passes.ConstantFolding())
    passes.run_passes(model)
    return model


class OpenVinoEngine(Engine):
    """A compiled model. Make one with `compile` or `load`."""

    def __init__(self, compiled: Any, precision: str, content: bytes | None = None) -> None:
        self.precision = precision
        self.title = f"OpenVINO in {precision}"
        self._compiled = compiled
        self._content = content
        self._lock = threading.Lock()
        self._queue = openvino.AsyncInferQueue(compiled)
        self._queue.set_callback(_deliver)

    @classmethod
    def compile(cls, model: Any, precision: str) -> Self:
        """`precision` is float32, bfloat16, or int8 for a model that is quantized already."""
        settings = _settings(precision, _cores()) | (openvino_snippets.DISABLED if model.is_dynamic() else {})
        return cls(core().compile_model(model, _DEVICE, settings), precision)

    @classmethod
    def load(cls, content: bytes, precision: str) -> Self:
        """From what `dump` gave on this kind of CPU."""
        return cls(_import(content, precision, _cores()), precision, content)

    def dump(self) -> bytes:
        """A model that OpenVINO has imported, it cannot export again."""
        return self._content or bytes(self._compiled.export_model().getvalue())

    def outputs(self, inputs: Iterable[np.ndarray], most: int | None = None) -> list[Row]:
        """For each input, the model's first outputs, or all of them."""
        rows: list[Row] = []
        with self._lock:
            for values in inputs:
                rows.append([None] * len(self._compiled.outputs[:most]))
                self._queue.start_async([values[None].astype(np.float32)], rows[-1])
            self._queue.wait_all()
        return rows

    def run(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        return _as_features(self.outputs(values, 1 + with_maps))

    def maps_of_each(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [feature_map for _, feature_map in self.outputs(inputs)]

    def run_soon(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        if 2 * len(values) > _cores():
            return self.run(values, with_maps)
        rows: list[Row] = [[None] * len(self._compiled.outputs[: 1 + with_maps]) for _ in values]
        with self._lock:
            for one, row in zip(values, rows, strict=True):
                self._request_on_all_cores.infer([one[None].astype(np.float32)], share_outputs=True)
                _deliver(self._request_on_all_cores, row)
        return _as_features(rows)

    @functools.cached_property
    def _request_on_all_cores(self) -> Any:
        return _import(self.dump(), self.precision, streams=1).create_infer_request()


def _deliver(request: Any, row: Row) -> None:
    row[:] = [request.get_output_tensor(number).data[0].copy() for number in range(len(row))]


def stacked(rows: Sequence[Row]) -> list[np.ndarray]:
    """Each output, with a row for every input."""
    return [np.stack(outputs) for outputs in zip(*rows, strict=True)]


def _as_features(rows: Sequence[Row]) -> FeatureArrays:
    pooled, *maps = stacked(rows)
    return FeatureArrays(pooled, maps[0] if maps else no_maps(len(pooled)))


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _import(content: bytes, precision: str, streams: int) -> Any:
    return core().import_model(io.BytesIO(content), _DEVICE, _settings(precision, streams))


def _settings(precision: str, streams: int) -> dict[str, object]:
    """Its threads are not pinned, as those of two processes would be pinned to the same cores."""
    as_written = {"EXECUTION_MODE_HINT": "ACCURACY"}  # by default, it takes bfloat16 wherever the CPU has it
    types = {"INFERENCE_PRECISION_HINT": "bf16"} if precision == "bfloat16" else as_written
    return {"NUM_STREAMS": streams, "INFERENCE_NUM_THREADS": _cores(), "ENABLE_CPU_PINNING": False, **types}
