"""TensorFlow's private names that setting up the hardware needs. TensorFlow 2.21 has no public way to either."""

from tensorflow.python.framework import config
from tensorflow.python.util import _pywrap_util_port


def set_op_determinism(is_on: bool) -> None:
    """The public API can turn it on, and not off again."""
    if is_on:
        config.enable_op_determinism()
    else:
        config.disable_op_determinism()


def uses_onednn() -> bool:
    """Whether oneDNN's kernels are in use, which was settled as TensorFlow was imported."""
    return bool(_pywrap_util_port.IsMklEnabled())
