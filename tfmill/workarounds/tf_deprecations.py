"""Silences TensorFlow's deprecation warnings, for which it has no public switch.

TensorFlow 2.21 warns of `tf.compat.v1.saved_model.load`. That is the only public loader that runs a
SavedModel in a Session, as TF Serving does.
"""

import contextlib
from collections.abc import Iterator

from tensorflow.python.util import deprecation


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Hides the deprecation warnings of the block."""
    with deprecation.silence():
        yield
