"""A task's part in the pushed model: its signatures, and how files are fed to them."""

import abc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from tfmill.components.served import Outputs
from tfmill.components.tasks.layout import L, Part
from tfmill.components.tasks.preprocessing import Constants, Tensors

Network = Callable[[Any], tf.Tensor]
Model = Callable[[str, Mapping[str, Any]], Outputs]  # runs a signature


class Signature(NamedTuple):
    function: Callable[..., Tensors]
    inputs: list[tf.TensorSpec]


def strings(name: str) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None], tf.string, name)]


class Serving(Part[L]):
    @abc.abstractmethod
    def signatures(self, network: Network, constants: Constants, tuned: Mapping[str, Any]) -> dict[str, Signature]:
        """serving_default, tensor and examples."""

    @abc.abstractmethod
    def requests(self, record: bytes) -> dict[str, dict[str, Any]]:
        """One record as a request to each signature."""

    @abc.abstractmethod
    def agree(self, one: Outputs, other: Outputs) -> bool:
        """Whether two signatures gave the same answer to `requests`."""

    @abc.abstractmethod
    def predict(self, model: Model, file: str, out: Path | None) -> dict[str, Any]:
        """Reads the file as ingest does. `out` is where an answer that is a file goes."""
