"""Environment variables that must be set before TensorFlow is imported."""

import os
import platform

from tfmill.workarounds import cuda


def prepare() -> None:
    """Sets the variables that the user has not set."""
    # TensorFlow 2.21 turns oneDNN on only for the newest CPUs. With just AVX2, it speeds convolutions up by half.
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    cuda.prepare()
