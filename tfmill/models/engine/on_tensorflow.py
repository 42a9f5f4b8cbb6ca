"""The engine for GPUs, and for graphs that OpenVINO cannot read: TensorFlow itself, in float32."""

import math
import queue
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.base import counted
from tfmill.models.engine import backbone_graph
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.engine.contract import Engine, FeatureArrays, no_maps

_VALUES_AT_ONCE = {"CPU": 2**20, "GPU": 2**23}
_LARGEST_BATCH = {"CPU": 8, "GPU": 32}


class TensorFlowEngine(Engine):
    """Each device has a copy of the weights, and takes the next piece of a batch as soon as it is free.

    Args:
        graph: The backbone.
        devices: Logical devices of one kind.
    """

    def __init__(self, graph: BackboneGraph, devices: Sequence[tf.config.LogicalDevice]) -> None:
        kind = devices[0].device_type
        self.title = f"TensorFlow on {counted(len(devices), f'{kind}s')}"
        values = math.prod(side or _VALUES_AT_ONCE[kind] for side in graph.values_shape)  # of a free size, one fits
        self._piece_size = int(np.clip(_VALUES_AT_ONCE[kind] // values, 1, _LARGEST_BATCH[kind]))
        self._count = len(devices)
        self._free: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for device in devices:
            self._free.put(_function_on(device.name, graph))

    def run(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        pieces = [values[start : start + self._piece_size] for start in range(0, len(values), self._piece_size)]
        with ThreadPoolExecutor(self._count) as pool:
            features = list(pool.map(lambda piece: self._run_piece(piece, with_maps), pieces))
        return FeatureArrays(*map(np.concatenate, zip(*features, strict=True)))

    def maps_of_each(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        with ThreadPoolExecutor(self._count) as pool:
            return list(pool.map(lambda values: self._run_piece(values[None], with_maps=True).maps[0], inputs))

    def _run_piece(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        count = len(values)
        whole = np.resize(values, (self._piece_size, *values.shape[1:]))  # lest the size of a piece alter a sum
        function = self._free.get()
        try:
            pooled, *maps = function(whole.astype(np.float32))
            return FeatureArrays(
                pooled.numpy()[:count], maps[0].numpy()[:count] if with_maps and maps else no_maps(count)
            )
        finally:
            self._free.put(function)


def _function_on(device: str, graph: BackboneGraph) -> Any:
    graph_def = graph.graph_def(as_values=False)
    handles = {
        node.name for node in graph_def.node if node.op == "Placeholder" and node.attr["dtype"].type == tf.resource
    }
    with tf.device(device):
        weights = {
            name: tf.Variable(weight, trainable=False) if name in handles else tf.constant(weight)
            for name, weight in zip(graph.weight_names, graph.weights, strict=True)
        }

    @tf.function(input_signature=[tf.TensorSpec([None, *graph.values_shape])], autograph=False)
    def function(values: tf.Tensor) -> Any:
        inputs = {name: tf.identity(weight.handle if name in handles else weight) for name, weight in weights.items()}
        outputs = [f"{name}:0" for name in graph.output_names]
        return tf.graph_util.import_graph_def(graph_def, inputs | {backbone_graph.INPUT: values}, outputs)

    def on_device(values: np.ndarray) -> Any:
        with tf.device(device):
            return function(values)

    return on_device
