"""How a record's target passes through Transform and `tfmill.dataset`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tensorflow as tf

    from tfmill.modalities.constants import Constants


@dataclass(frozen=True)
class LabelFeature:
    """A label that is used as it is stored. A subclass decodes one that is not.

    Attributes:
        dtype: The feature's type, as TensorFlow names it.
        name: The feature's name in a record.
        large_features: The target's other features of bytes, which the statistics must not count as words.
    """

    dtype: str
    name: str = "label"
    large_features: tuple[str, ...] = ()

    def decode(self, stored: tf.Tensor) -> tf.Tensor:
        """Turns the stored feature into numbers to train on."""
        return stored

    def analyze(self, stored: tf.Tensor, constants: Constants) -> Constants:
        """Adds to the constants what tf.Transform's analyzers find out about the labels."""
        return constants

    def transform(self, stored: tf.Tensor, constants: Constants) -> tf.Tensor:
        """The labels as Transform's graph puts them out."""
        return self.decode(stored)
