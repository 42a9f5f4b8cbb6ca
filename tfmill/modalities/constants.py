"""What Transform found out about the training split, and the functions that apply it.

Transform's graph takes bytes, while training and TFLite need numbers. So the graph also puts out the constants that it
found, and the methods here apply them everywhere. A test holds the two equal.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from tfmill.modalities import user_graph


@dataclasses.dataclass(frozen=True)
class Constants:
    """The constants of a trained model's preprocessing. Inside Transform they are tensors, and elsewhere plain values.

    The field names are stored in Transform's result.

    Attributes:
        mean: Of each channel or mel band.
        deviation: Their standard deviations.
        alphabet: The characters of the training transcripts, in the order of their ids.
        own_graph: The user's `transform.preprocessing`, as `user_graph.cut` gives it.
        is_raw: Whether the network takes the values themselves, as a backbone with its own front end does.
    """

    mean: Any = 0.0
    deviation: Any = 1.0
    alphabet: Any = None
    own_graph: str | None = None
    is_raw: bool | None = None

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def raw(self) -> Self:
        """Those for a network that takes the values themselves: only the user's function is left."""
        return type(self)(own_graph=self.own_graph, is_raw=True)

    def preprocess(self, values: tf.Tensor) -> tf.Tensor:
        """Passes a batch of decoded inputs through the user's function, if there is one."""
        return user_graph.run(self.own_graph, values) if self.own_graph else values

    def normalize(self, values: tf.Tensor) -> tf.Tensor:
        return (tf.cast(values, tf.float32) - self.mean) / self.deviation

    def denormalize(self, values: tf.Tensor) -> tf.Tensor:
        return values * self.deviation + self.mean
