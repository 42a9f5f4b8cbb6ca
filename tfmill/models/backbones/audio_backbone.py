"""What the backbones for audio share: each gives a vector for every 20 ms, from several depths of its encoder."""

import abc
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.models.backbones.backbone import Backbone, Features, FrontEnd
from tfmill.models.backbones.blocks import PretrainedLayer
from tfmill.store.results import IN_FLOATS

RATE = 16_000  # at which they were trained
DENSE_STAGES = 2  # in the map: the last block, and an earlier one
_POOLED_STAGES = 4
_SIZE_OF_A_SECOND = (100, 80)  # as a spectrogram


class CtcHead(NamedTuple):
    """The last layer of a speech recognizer, for the first stage of its dense map."""

    symbols: list[str]  # in the order of the outputs: a character each, or a longer name for a special token
    blank: int
    kernel: np.ndarray
    bias: np.ndarray


class AudioEncoder(PretrainedLayer, abc.ABC):
    depth: int  # the number of its blocks

    @abc.abstractmethod
    def call(self, inputs: tf.Tensor, depths: Sequence[int]) -> list[tf.Tensor]:
        """The normalized outputs after so many blocks, each as batch x frames x width."""


class AudioBackbone(Backbone):
    """Its pooled features are each stage's mean, deviation and extremes over time. Its map has a row for each frame.

    Args:
        layer: The encoder.
        front_end: From waveforms to the encoder's input.
        seconds: The length of the longest window that it gets.
        head: The one that it came with, if it transcribes.
    """

    TAKES_IMAGES = False
    has_outlier_activations = True
    fine_tuning_rate = 3e-5

    def __init__(self, layer: AudioEncoder, front_end: FrontEnd, seconds: float, head: CtcHead | None = None) -> None:
        frames, bands = _SIZE_OF_A_SECOND
        super().__init__(layer, front_end, (round(frames * seconds), bands))
        self.head = head
        # The last blocks are specialized in what it was trained for, and those before them tell more of the sounds.
        self._dense_depths = [layer.depth, max(1, layer.depth * 2 // 3)]
        deepest = min(layer.depth, max(_POOLED_STAGES, layer.depth // 2))
        self._pooled_depths = sorted({math.ceil(deepest * (at + 1) / _POOLED_STAGES) for at in range(_POOLED_STAGES)})

    def __call__(self, values: tf.Tensor, size: tuple[int, int], dense: bool = False) -> Features:
        with tf.name_scope(IN_FLOATS):
            inputs = self.front_end(values, size)
        return self.features(inputs, dense)

    def features(self, inputs: tf.Tensor, dense: bool) -> Features:
        stages = self.layer(inputs, depths=self._dense_depths if dense else self._pooled_depths)
        frames = tf.cast(tf.concat(stages, -1), tf.float32)
        mean = tf.reduce_mean(frames, 1)
        if dense:
            return Features(mean, tf.expand_dims(frames, 2))
        deviation = tf.sqrt(tf.reduce_mean(tf.square(frames - tf.expand_dims(mean, 1)), 1) + 1e-6)
        # Troughs are negated, so that the peaks over a long clip's windows keep the deepest.
        return Features(tf.concat([mean, deviation, tf.reduce_max(frames, 1), -tf.reduce_min(frames, 1)], 1), None)
