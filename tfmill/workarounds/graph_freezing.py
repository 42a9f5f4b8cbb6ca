"""Replaces a function's variables with constants, which TensorFlow 2.21 offers only in `tensorflow.python`."""

from typing import Any

from tensorflow.python.framework import convert_to_constants


def freeze(concrete_function: Any) -> Any:
    """A concrete function of the same inputs and outputs, whose graph holds the weights as constants."""
    return convert_to_constants.convert_variables_to_constants_v2(concrete_function)
