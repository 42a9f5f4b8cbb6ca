"""Augmented views with a frozen backbone's features, computed once and kept in a temporary file.

The backbone takes several times as long over a view as a training step does, so each is trained on more than once.
"""

import os
import tempfile
import weakref
from collections.abc import Sequence

import numpy as np

from tfmill.tasks.detection.geometry import Objects
from tfmill.tasks.detection.views import View

_LEVELS = 127


class ViewCache:
    """Several threads may read it at once.

    Args:
        pixel_type: In which the views' pixels are kept.
    """

    def __init__(self, pixel_type: str) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._pixel_type = pixel_type
        self._record = np.dtype([])
        self._objects: list[Objects] = []

    def __len__(self) -> int:
        return len(self._objects)

    def add(self, views: Sequence[View], maps: np.ndarray) -> None:
        """Each channel of a map is kept in 8 bits, against its largest value there."""
        fields = [
            ("pixels", self._pixel_type, views[0].pixels.shape),
            ("features", np.int8, maps.shape[1:]),
            ("steps", np.float32, maps.shape[-1:]),
        ]
        self._record = np.dtype(fields)
        records = np.empty(len(views), self._record)
        records["pixels"] = [view.pixels for view in views]
        records["steps"] = np.abs(maps).max((1, 2)) / _LEVELS + 1e-12
        records["features"] = np.rint(maps / records["steps"][:, None, None])
        records.tofile(self._file)
        self._objects += [view.objects for view in views]

    def read(self, numbers: Sequence[int] | np.ndarray) -> tuple[dict[str, np.ndarray], list[Objects]]:
        """The views' `pixels`, their `features` in whole `steps`, and their objects."""
        size = self._record.itemsize
        content = b"".join(os.pread(self._file.fileno(), size, int(number) * size) for number in numbers)
        records = np.frombuffer(content, self._record)
        arrays = {name: np.ascontiguousarray(records[name]) for name in ("pixels", "features", "steps")}
        return arrays, [self._objects[number] for number in numbers]
