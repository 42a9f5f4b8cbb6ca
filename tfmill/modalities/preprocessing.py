"""A modality's share of the Transform step, and of `tfmill.dataset`."""

import abc
import copy
from typing import ClassVar, Generic, Self, TypeVar

import tensorflow as tf

from tfmill.modalities.constants import Constants
from tfmill.modalities.label_feature import LabelFeature
from tfmill.modalities.power_sums import PowerSums
from tfmill.modalities.spec import InputSpec

Tensors = dict[str, tf.Tensor]
Spec = TypeVar("Spec", bound=InputSpec)
CONSTANT_PREFIX = "constant_"  # of the outputs of Transform's graph that hold the constants
USER_RESULT = "prepared"  # the input of `preprocessing_fn` that holds the result of the user's function


class Preprocessing(abc.ABC, Generic[Spec]):
    """The tf.Transform functions for one kind of input and its label.

    Attributes:
        total_sums: The total of `InputSpec.power_sums` over the training split, if conversion has provided it.
    """

    SIZE_FEATURES: ClassVar[tuple[str, ...]] = ()  # whose value, or length, a batch for the user's function shares
    total_sums: PowerSums | None = None

    def __init__(self, spec: Spec, label: LabelFeature) -> None:
        self.spec = spec
        self.label = label

    @abc.abstractmethod
    def decode(self, inputs: Tensors) -> tf.Tensor:
        """A batch of parsed records as one float tensor, which is what the user's function gets."""

    @abc.abstractmethod
    def analyze(self, inputs: Tensors) -> Constants:
        """Finds the mean and the standard deviation from `total_sums`, or with tf.Transform's analyzers."""

    @abc.abstractmethod
    def apply(self, inputs: Tensors, constants: Constants) -> Tensors:
        """The normalized inputs and their labels."""

    @abc.abstractmethod
    def batches(self, records: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        """Serialized records as batches of inputs and labels, not normalized, for people who train by themselves."""

    def with_total_sums(self, total_sums: PowerSums | None) -> Self:
        """Returns a copy that knows these sums, and so may analyze without reading the inputs."""
        informed = copy.copy(self)
        informed.total_sums = total_sums
        return informed

    def rescale(self, result: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
        """Brings the result of the user's function to the scale that models expect, if `analyze` does not."""
        return result

    def features(self) -> dict[str, tf.DType]:
        """The features of a record that `preprocessing_fn` reads, each a single value."""
        features = {self.spec.FEATURE: tf.string, self.label.name: tf.as_dtype(self.label.dtype)}
        return features | dict.fromkeys(self.label.large_features, tf.string)

    def feature_spec(self) -> dict[str, tf.io.FixedLenFeature]:
        return {name: tf.io.FixedLenFeature([], dtype) for name, dtype in self.features().items()}

    def parse(self, records: tf.Tensor) -> Tensors:
        return dict(tf.io.parse_example(records, self.feature_spec()))

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        """The function that tf.Transform traces. Beside the examples, it puts out the constants for each of them."""
        constants = self.label.analyze(inputs[self.label.name], self.analyze(inputs))
        count = tf.shape(inputs[self.spec.FEATURE])[0]
        outputs = self.apply(inputs, constants)
        for name, value in constants.to_dict().items():
            outputs[CONSTANT_PREFIX + name] = tf.repeat(value[None], count, 0)
        return outputs

    def labels(self, inputs: Tensors, constants: Constants) -> tf.Tensor:
        return self.label.transform(inputs[self.label.name], constants)


class FixedSizePreprocessing(Preprocessing[Spec]):
    """For inputs that are all stored at one size."""

    @abc.abstractmethod
    def stored_values(self, stored: tf.Tensor) -> tf.Tensor:
        """A batch of the input's feature as pixels or samples."""

    def decode(self, inputs: Tensors) -> tf.Tensor:
        return tf.cast(self.stored_values(inputs[self.spec.FEATURE]), tf.float32)

    def after_user_function(self, inputs: Tensors) -> tf.Tensor:
        return inputs[USER_RESULT] if USER_RESULT in inputs else self.decode(inputs)

    def batches(self, records: tf.data.Dataset, batch_size: int) -> tf.data.Dataset:
        def inputs_and_labels(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parsed = self.parse(batch)
            return self.stored_values(parsed[self.spec.FEATURE]), self.label.decode(parsed[self.label.name])

        return records.batch(batch_size).map(inputs_and_labels, num_parallel_calls=tf.data.AUTOTUNE)


def power_sums(values: tf.Tensor) -> tf.Tensor:
    """Each example's count, sum and sum of squares: from batch x positions x channels to batch x 3 x channels."""
    wide = tf.cast(tf.transpose(values, [0, 2, 1]), tf.int64)
    sums = tf.reduce_sum(wide, 2)
    counts = tf.fill(tf.shape(sums), tf.shape(wide, tf.int64)[2])
    return tf.stack([counts, sums, tf.reduce_sum(wide * wide, 2)], 1)


def moments(sums: tf.Tensor) -> Constants:
    """The mean and standard deviation of each channel over the whole split, from each example's `power_sums`.

    Whole numbers add up to the same in any order, so every Beam runner gets the same constants.
    """
    import tensorflow_transform as tft

    return moments_of_total(tft.sum(sums, reduce_instance_dims=False))


def moments_of_total(total_sums: tf.Tensor | PowerSums) -> Constants:
    """The same from sums that have been added up already: 3 x channels."""
    count, total, squares = tf.unstack(tf.cast(total_sums, tf.float64), 3)
    mean = total / count
    deviation = tf.sqrt(tf.maximum(squares / count - mean**2, 1.0))  # a constant channel must not divide by 0
    return Constants(tf.cast(mean, tf.float32), tf.cast(deviation, tf.float32))
