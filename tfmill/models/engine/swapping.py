"""A SavedModel with its backbone swapped for a Python function. Its own graph still decodes, and still has the head."""

import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tfmill.io import temp_folders
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import Feed, SavedModelSession
from tfmill.models.engine import backbone_graph
from tfmill.models.engine.contract import FeatureArrays
from tfmill.store import versions

RunBackbone = Callable[[np.ndarray], FeatureArrays]


class SwappedSession:
    """A second session of a SavedModel that `has_backbone`. Use it in a `with` block to free it."""

    def __init__(self, saved: SavedModelSession) -> None:
        self._lock = threading.Lock()
        self._backbone: RunBackbone | None = None
        model = saved_model_pb2.SavedModel(saved_model_schema_version=1, meta_graphs=[saved.meta_graph])
        name = backbone_graph.function_name(saved.meta_graph)
        function = next(each for each in model.meta_graphs[0].graph_def.library.function if each.signature.name == name)
        self._callback = self._trace_callback(len(function.signature.output_arg))  # which keeps it registered
        _replace_body(function, self._callback)
        with temp_folders.for_block() as folder:
            for entry in saved.local_folder.iterdir():
                if entry.is_dir():
                    (folder / entry.name).symlink_to(entry)
            (folder / versions.GRAPH).write_bytes(model.SerializeToString())
            self._session = SavedModelSession(folder)

    def run(self, signature: str, feed: Feed, backbone: RunBackbone) -> Outputs:
        """Runs a signature, which calls `backbone` with one piece of the batch after another."""
        with self._lock:
            self._backbone = backbone
            try:
                return self._session(signature, feed)
            finally:
                self._backbone = None

    def _trace_callback(self, outputs: int) -> Any:
        def call(values: np.ndarray) -> list[np.ndarray]:
            assert self._backbone
            return list(self._backbone(values)[:outputs])

        function = tf.function(
            lambda values: tf.numpy_function(call, [values], [tf.float32] * outputs), autograph=False
        )
        return function.get_concrete_function(tf.TensorSpec(None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._session.__exit__()


def _replace_body(function: Any, callback: Any) -> None:
    for field in ("node_def", "ret", "control_ret"):
        function.ClearField(field)
    function.signature.ClearField("control_output")
    function.node_def.extend(node for node in callback.function_def.node_def if node.op == "PyFunc")
    (node,) = function.node_def
    node.input[:] = [function.signature.input_arg[0].name]
    for number, output in enumerate(function.signature.output_arg):
        function.ret[output.name] = f"{node.name}:output:{number}"
