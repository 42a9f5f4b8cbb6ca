"""What the converters to TF.js and ONNX need in order to work here. Each is imported only when it is used."""

import sys
import types
from typing import Any

import numpy as np

_UNUSED_BY_TFJS = ("tensorflow_decision_forests", "tensorflow_hub", "tensorflowjs.converters.jax_conversion")


def import_tfjs_converter() -> Any:
    """The module of tensorflowjs that converts SavedModels.

    tensorflowjs 4.22 imports libraries for kinds of models that we do not convert, and they do not install beside TFX.
    Empty modules stand in for them during the import.
    """
    stubs = {name: types.ModuleType(name) for name in _UNUSED_BY_TFJS if name not in sys.modules}
    for stub in stubs.values():
        stub.__dict__["convert_jax"] = None  # the one name that it imports from any of them
    sys.modules.update(stubs)
    try:
        from tensorflowjs.converters import tf_saved_model_conversion_v2
    finally:
        for name in stubs:
            del sys.modules[name]
    return tf_saved_model_conversion_v2


def register_onnx_erfc() -> None:
    """Teaches tf2onnx 1.17 the operation `Erfc`, which is part of Keras's GELU. ONNX has only `Erf`."""
    from tf2onnx import handler

    handler.tf_op("Erfc")(_Erfc)


def register_onnx_squeeze_folding() -> None:
    """Teaches tf2onnx 1.17 to fold `Squeeze` of a constant. Without it, unstacked weights are not plain weights."""
    from tf2onnx.optimizer import const_fold_optimizer

    const_fold_optimizer._register_func("Squeeze")(_fold_squeeze)


def optimize_onnx_in_place(graph: Any) -> Any:
    """Runs tf2onnx's optimizers on its graph, which is left unusable if one of them raises an error.

    After each of its passes, tf2onnx 1.17 writes every node's attributes to the node's proto again, and protobuf frees
    none of the earlier copies. Constants are left out of that here: they become initializers without their protos.
    """
    from tf2onnx import optimizer

    def update_proto(external_tensor_storage: Any = None) -> None:
        for node in graph.get_nodes():
            if not node.is_const():
                node.update_proto(external_tensor_storage)

    graph.update_proto = update_proto
    return optimizer.optimize_graph(graph, catch_errors=False)


def _fold_squeeze(node: Any, graph: Any) -> list[np.ndarray]:
    """From opset 13 on, the axes are an optional second input."""
    values, *axes = (operand.get_tensor_value(as_list=False) for operand in node.inputs if operand)
    return [np.squeeze(values, tuple(axes[0]) if axes else None)]


class _Erfc:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **unused: object) -> None:
        """erfc(x) = 1 - erf(x). tf2onnx takes the first opset that it applies to from the method's name."""
        erf = graph.make_node("Erf", node.input).output[0]
        one = graph.make_const(f"{node.name}/one", np.ones((), np.float32)).output[0]
        node.type = "Sub"
        graph.replace_inputs(node, [one, erf])
