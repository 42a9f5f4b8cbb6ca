"""A task's part in Transform.

Transform's graph takes bytes, while training and TFLite need numbers. So the graph also puts out the constants
that it found, and one tensor function per task applies them everywhere; a test holds the two equal.
"""

import abc
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from tfmill.tasks import own_graph
from tfmill.tasks.layout import L, Part

Constants = Mapping[str, Any]
Tensors = dict[str, tf.Tensor]
CONSTANT = "constant_"
OWN = "own_graph"  # the constant that holds the user's function, if there is one
PREPARED = "prepared"  # in Transform, the input that holds its result


class Preprocessing(Part[L]):
    INPUT: ClassVar[str] = ""  # what the user's function calls the decoded input; empty if the task takes none
    SIZED_BY: ClassVar[tuple[str, ...]] = ()  # features whose value, or length, the examples of its batch must share

    @abc.abstractmethod
    def features(self) -> dict[str, tf.DType]:
        """The features of a record that `preprocessing_fn` reads, each a single value."""

    @abc.abstractmethod
    def analyze(self, inputs: Tensors) -> Tensors:
        """The constants, from tf.Transform's analyzers."""

    @abc.abstractmethod
    def apply(self, inputs: Tensors, constants: Constants) -> Tensors: ...

    @abc.abstractmethod
    def batched(self, serialized: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        """Records as batches of (inputs, labels), not normalized, for people who train by themselves."""

    def decoded(self, inputs: Tensors) -> tf.Tensor:
        """A batch as one float tensor, for the user's function."""
        raise NotImplementedError

    def rescaled(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        """Gives each channel of its result the mean and deviation of the pixels, which models and backbones expect."""
        (mean, deviation), (usual_mean, usual_deviation) = map(_channel_moments, (result, decoded))
        return (result - mean) * tf.math.divide_no_nan(usual_deviation, deviation) + usual_mean

    def spec(self) -> dict[str, tf.io.FixedLenFeature]:
        return {name: tf.io.FixedLenFeature([], dtype) for name, dtype in self.features().items()}

    def parse(self, serialized: tf.Tensor) -> Tensors:
        return dict(tf.io.parse_example(serialized, self.spec()))

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        constants = self.analyze(inputs)
        count = tf.shape(next(iter(inputs.values())))[0]
        repeated = {CONSTANT + name: tf.repeat(value[None], count, 0) for name, value in constants.items()}
        return self.apply(inputs, constants) | repeated


def pixel_sums(pixels: tf.Tensor) -> tf.Tensor:
    """For batch x pixels x channels: each image's count, sum and sum of squares, as batch x 3 x channels."""
    wide = tf.cast(tf.transpose(pixels, [0, 2, 1]), tf.int64)
    sums = tf.reduce_sum(wide, 2)
    return tf.stack([tf.fill(tf.shape(sums), tf.shape(wide, tf.int64)[2]), sums, tf.reduce_sum(wide * wide, 2)], 1)


def pixel_moments(sums: tf.Tensor) -> Tensors:
    """Whole numbers add up to the same in any order, so every Beam runner gets the same constants."""
    import tensorflow_transform as tft

    count, total, squares = tf.unstack(tf.cast(tft.sum(sums, reduce_instance_dims=False), tf.float64), 3)
    mean = total / count
    deviation = tf.sqrt(tf.maximum(squares / count - mean**2, 1.0))  # a constant channel must not divide by 0
    return {"mean": tf.cast(mean, tf.float32), "deviation": tf.cast(deviation, tf.float32)}


def _channel_moments(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    import tensorflow_transform as tft

    wide = tf.cast(tf.reshape(values, [tf.shape(values)[0], -1, values.shape[-1]]), tf.float64)
    sums = tf.stack([tf.reduce_sum(power, 1) for power in (tf.ones_like(wide), wide, wide * wide)], 1)
    count, total, squares = tf.unstack(tft.sum(sums, reduce_instance_dims=False), 3)
    variance = tf.maximum(squares / count - (total / count) ** 2, 0)
    return tf.cast(total / count, tf.float32), tf.cast(tf.sqrt(variance), tf.float32)


def prepared(values: tf.Tensor, constants: Constants) -> tf.Tensor:
    """A batch of decoded inputs, after the user's function if there is one."""
    return own_graph.run(constants[OWN], values) if OWN in constants else values


def as_input(pixels: tf.Tensor, constants: Constants) -> tf.Tensor:
    """What a network is given for these images."""
    return normalize(prepared(pixels, constants), constants)


def normalize(values: tf.Tensor, constants: Constants) -> tf.Tensor:
    return (tf.cast(values, tf.float32) - constants["mean"]) / constants["deviation"]
