"""The signatures of a model that gives one answer for the whole of its input."""

import abc
import math
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.bounded_ops import in_pieces
from tfmill.store.results import Tuned
from tfmill.tasks.given import Given
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.inputs.layout import J
from tfmill.tasks.preprocessing import Constants, Tensors
from tfmill.tasks.serving import Convertible, Network, Request, Signature

_AT_ONCE = 2**21  # values in the network; tiny files are enlarged to its size, so a small request can hold many more
PIXELS = "pixels"  # a constant that a learner may add: a backbone's input size


class Answering(Convertible[J]):
    def __init__(self, layout: J) -> None:
        super().__init__(layout)
        self.input = input_of(layout)
        self.INPUT, self.INPUT_TYPE = self.input.NAME, self.input.DTYPE

    @abc.abstractmethod
    def judge(self, network: Network, seen: tf.Tensor, constants: Constants, tuned: Tuned) -> tf.Tensor:
        """From the network's input to a row of floats for each example."""

    @abc.abstractmethod
    def outputs(self, judged: tf.Tensor) -> Tensors:
        """What the signatures answer, given those rows."""

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        def answering(to_values: Network) -> Callable[[tf.Tensor], Tensors]:
            run = self.piecewise(lambda seen: self.judge(network, seen, constants, tuned), to_values, constants)
            return lambda given: self.outputs(run(given))

        entrances = self.input.entrances().items()
        return {name: Signature(answering(one.to_values), [one.spec], autograph=False) for name, one in entrances}

    def piecewise(self, function: Network, to_values: Network, constants: Constants) -> Network:
        """Runs a function of the network's input on a few of a request's examples at a time."""
        at_once = _AT_ONCE // max(math.prod(self.input.shape[:2]), constants.get(PIXELS, 0))

        def piece(part: tf.Tensor) -> tf.Tensor:
            values = tf.ensure_shape(to_values(part), [None, *self.input.shape])
            return function(self.input.for_network(values, constants))

        return lambda given: in_pieces(piece, given, at_once, tf.float32)

    def requests(self, record: bytes) -> dict[str, Feed]:
        return self.input.requests(record)

    def pixels(self, record: bytes) -> np.ndarray:
        return np.asarray(self.input.parse([record]))

    def question(self, given: Given, out: Path | None) -> Request:
        return Request({self.INPUT: self.input.read(given)[None]}, lambda outputs: self.answers(outputs, ())[0])

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        return lambda values: self.judge(network, self.input.for_network(values, constants), constants, tuned)

    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]:
        return (None, *self.input.shape)

    def backbone(self, network: keras.Model, constants: Constants) -> Signature | None:
        body = getattr(network, "body", network)

        def features(images: tf.Tensor) -> tf.Tensor:
            return body(self.input.for_network(images * 255, constants), training=False)

        spec = tf.TensorSpec(self.portable_shape({}), tf.float32, "images")
        return Signature(features, [spec], autograph=False) if self.layout.picture_bits() else None
