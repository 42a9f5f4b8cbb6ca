"""Augmented views with a frozen backbone's features, computed once and kept in a temporary file.

The backbone takes several times as long over a view as a training step does, so each is trained on more than once.
"""

import os
import pickle
import tempfile
import weakref
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

LabelT = TypeVar("LabelT")
_LEVELS = 127


class FeatureMap(NamedTuple):
    """A backbone's map of one view. Each channel is kept in 8 bits, against its largest value there."""

    levels: np.ndarray  # rows x columns x depth
    steps: np.ndarray  # each channel's value of one level


class View(NamedTuple, Generic[LabelT]):
    """One tile of an augmented image, with what is to be predicted of it."""

    pixels: np.ndarray  # height x width x channels
    label: LabelT
    features: FeatureMap | None = None


class ViewCache(Generic[LabelT]):
    """Memory holds only where each view starts. Several threads may read at once.

    Args:
        pixel_type: In which the views' pixels are kept.
    """

    def __init__(self, pixel_type: str) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._pixel_type = pixel_type
        self._offsets = [0]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def add(self, views: Sequence[View[LabelT]], maps: np.ndarray) -> None:
        for view, feature_map in zip(views, maps, strict=True):
            steps = np.abs(feature_map).max((0, 1)) / _LEVELS + 1e-12
            features = FeatureMap(np.rint(feature_map / steps).astype(np.int8), steps)
            pickle.dump(View(view.pixels.astype(self._pixel_type), view.label, features), self._file)
            self._offsets.append(self._file.tell())
        self._file.flush()

    def read(self, number: int) -> View[LabelT]:
        start, end = self._offsets[number : number + 2]
        view: View[LabelT] = pickle.loads(os.pread(self._file.fileno(), end - start, start))
        return view
