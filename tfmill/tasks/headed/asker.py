"""Asks a network that is in training about examples."""

import functools
import math
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.models import transfer
from tfmill.models.layers import Headed
from tfmill.store.records import Examples
from tfmill.store.results import Tuned
from tfmill.tasks.headed import views
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.learner import Context

_PIXELS_AT_ONCE = 2**19


class Answers(NamedTuple):
    labels: np.ndarray
    logits: np.ndarray
    features: np.ndarray  # without columns if the network shows none
    first: np.ndarray | None = None  # the logits of the first view alone


class Asker:
    def __init__(self, network: keras.Model, context: Context[Any], tuned: Tuned, pixels: int = 0) -> None:
        """`pixels` is how many the network makes of an image, if it enlarges them."""
        given = self._input = input_of(context.layout)
        self._at_once = int(np.clip(_PIXELS_AT_ONCE // (pixels or math.prod(given.shape[:2])), 1, 256))
        has_features = isinstance(network, Headed | transfer.Network)

        @tf.function(input_signature=[tf.TensorSpec([None, *given.shape], given.DTYPE)], autograph=False)
        def ask(values: tf.Tensor) -> tuple[tf.Tensor, ...]:
            seen = given.for_network(values, context.constants)
            found = views.in_full(functools.partial(network, training=False), seen, tuned, has_features)
            return found["logits"], tf.cast(found.get("features", found["logits"][:, :0]), tf.float32), found["first"]

        self._ask = ask

    def __call__(self, examples: Examples, labels: np.ndarray) -> Answers:
        parts = (self._ask(self._input.parse(part.read())) for part in examples.batches(self._at_once))
        return Answers(labels, *map(np.concatenate, zip(*parts, strict=True)))
