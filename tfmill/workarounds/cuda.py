"""What must be in place before TensorFlow first looks for a GPU."""

import contextlib
import ctypes
import glob
import os
import sys

from tfmill.base import pci

_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's
_NVIDIA_VENDOR_ID = "0x10de"
_DISPLAY_CONTROLLER = "0x03"  # how a GPU's PCI class begins


def prepare() -> None:
    """Sets CUDA up for TensorFlow, which must not have been imported yet."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or the first process takes all of a GPU's memory
    if any(map(os.path.exists, _DRIVERS)):
        _preload_cusolver()


def _preload_cusolver() -> None:
    """TensorFlow 2.21 knows the folders of pip's other CUDA libraries but not cuSOLVER's, and so finds no GPU.

    Once the library is loaded, the system finds it by its name.
    """
    candidates = (os.path.join(folder, "nvidia/cusolver/lib/libcusolver.so.11") for folder in sys.path)
    if library := next(filter(os.path.exists, candidates), None):
        with contextlib.suppress(OSError):  # the Trainer warns of a GPU that TensorFlow cannot see
            ctypes.CDLL(library)


def has_nvidia_gpu() -> bool:
    """Whether the machine has an NVIDIA GPU that CUDA_VISIBLE_DEVICES does not hide, even without a driver."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    if glob.glob("/dev/nvidia[0-9]*"):
        return True
    device_classes = pci.device_attributes(_NVIDIA_VENDOR_ID, "class")
    return any(device_class.startswith(_DISPLAY_CONTROLLER) for device_class in device_classes)
