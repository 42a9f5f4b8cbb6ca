"""What must be in place before TensorFlow first looks for a GPU."""

import contextlib
import ctypes
import glob
import os
import sys

from tfmill.base import pci

_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's


def prepare() -> None:
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or the first process takes all of a GPU's memory
    if any(map(os.path.exists, _DRIVERS)):
        load_solver()


def load_solver() -> None:
    """TensorFlow 2.21 knows the folders of pip's other CUDA libraries and not this one's, and so finds no GPU.

    Once it is loaded, the system finds it by its name.
    """
    pattern = "nvidia/cusolver/lib/libcusolver.so.11"
    if found := next(filter(os.path.exists, (os.path.join(folder, pattern) for folder in sys.path)), None):
        with contextlib.suppress(OSError):  # the Trainer warns of a GPU that TensorFlow cannot see
            ctypes.CDLL(found)


def has_card() -> bool:
    """Whether the machine has an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide, even without a driver."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return bool(glob.glob("/dev/nvidia[0-9]*")) or any(kind.startswith("0x03") for kind in pci.of("0x10de", "class"))
