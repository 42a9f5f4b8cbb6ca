"""The engine contract."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class FeatureArrays(NamedTuple):
    """What an engine makes of a batch, in float32."""

    pooled: np.ndarray  # batch x width
    maps: np.ndarray  # batch x rows x columns x depth; without rows if they are not asked for, or there are none


class Engine(abc.ABC):
    """Runs one `BackboneGraph`. Several threads may call it.

    Attributes:
        title: Says where it runs and in what precision, as in "OpenVINO in int8".
    """

    title: str

    @abc.abstractmethod
    def run(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        """The features of a batch, at the highest throughput. An input's do not depend on the rest of its batch."""

    @abc.abstractmethod
    def maps_of_each(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The maps of inputs that differ in size, for a graph with a free side."""

    def run_soon(self, values: np.ndarray, with_maps: bool) -> FeatureArrays:
        """The same for a caller that waits, so that even a single input gets all the cores."""
        return self.run(values, with_maps)


def no_maps(count: int) -> np.ndarray:
    """What stands for the maps of a batch where there are none."""
    return np.zeros((count, 0, 0, 0), np.float32)
