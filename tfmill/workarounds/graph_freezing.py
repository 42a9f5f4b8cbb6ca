"""Replaces a function's variables with constants, which TensorFlow 2.21 offers only in `tensorflow.python`."""

from typing import Any

import tensorflow as tf
from tensorflow.python.framework import convert_to_constants


def freeze(concrete_function: Any) -> Any:
    """A concrete function of the same inputs and outputs, whose graph holds the weights as constants."""
    return convert_to_constants.convert_variables_to_constants_v2(concrete_function)


def frozen_graph_def(concrete_function: Any) -> tf.compat.v1.GraphDef:
    """The graph that `freeze` starts from. Making a function of it would copy the weights several more times."""
    data = convert_to_constants._FunctionConverterDataInEager(
        concrete_function, lower_control_flow=True, aggressive_inlining=False
    )
    graph_def, _ = convert_to_constants._replace_variables_by_constants(data)
    return graph_def
