"""What the steps are made of. Nothing here imports TFX; docs/architecture.md has the order of the folders."""

import os
import platform

from tfmill.core.base import cuda

# TensorFlow turns oneDNN on only for the newest CPUs. On those with just AVX2 it speeds convolutions up by half, too.
if platform.machine() == "x86_64":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
cuda.prepare()
