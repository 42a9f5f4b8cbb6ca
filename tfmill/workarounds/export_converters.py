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


class _Erfc:
    @classmethod
    def version_9(cls, graph: Any, node: Any, **unused: object) -> None:
        """erfc(x) = 1 - erf(x). tf2onnx takes the first opset that it applies to from the method's name."""
        erf = graph.make_node("Erf", node.input).output[0]
        one = graph.make_const(f"{node.name}/one", np.ones((), np.float32)).output[0]
        node.type = "Sub"
        graph.replace_inputs(node, [one, erf])
