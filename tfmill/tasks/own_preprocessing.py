"""`transform.preprocessing`: the user's tf.Transform function, as a part of the task's."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tfmill.base import InputError
from tfmill.config import shipping, user_code
from tfmill.tasks import own_graph
from tfmill.tasks.preprocessing import PREPARED, Preprocessing, Tensors

_ROUNDS = 4  # of six calls each, all of which a coin is unlikely to survive


class Extended:
    """A `preprocessing_fn`. Beam's workers trace it too, so it holds a recipe that may carry the user's files."""

    def __init__(self, preprocessing: Preprocessing[Any], packed_recipe: str) -> None:
        if not preprocessing.INPUT:
            raise InputError("This task does not take transform.preprocessing.")
        self._preprocessing, self._packed = preprocessing, packed_recipe
        self.failure: InputError | None = None  # tracing rewrites the message of one that passes through it

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        decoded = tf.identity(self._preprocessing.decoded(inputs), own_graph.DECODED)
        result = self._call(decoded)
        # One NaN in training makes every result NaN, which is refused. A later one, as of a blank image, becomes 0.
        finite = tf.where(tf.abs(result) < np.inf, self._preprocessing.rescaled(result, decoded), 0) + tft.sum(
            result * 0
        )
        prepared = tf.identity(finite, own_graph.PREPARED)
        return self._preprocessing.preprocessing_fn(inputs | {PREPARED: prepared})

    @tf.autograph.experimental.do_not_convert
    def _call(self, decoded: tf.Tensor) -> tf.Tensor:
        reference = str(shipping.unpack(self._packed).transform.preprocessing)
        try:
            return _checked(reference, user_code.load(reference), self._preprocessing.INPUT, decoded)
        except InputError as error:
            self.failure = error
            raise


def _checked(reference: str, function: Callable[[Tensors], Any], name: str, decoded: tf.Tensor) -> tf.Tensor:
    try:
        outputs = function({name: decoded})
    except Exception as error:
        raise InputError(
            *user_code.blame(reference, error).args, f'It is given {{"{name}": {decoded.shape}}}.'
        ) from error
    if not isinstance(outputs, Mapping) or set(outputs) != {name} or not isinstance(outputs[name], tf.Tensor):
        given = f"the keys {', '.join(map(str, outputs))}" if isinstance(outputs, Mapping) else type(outputs).__name__
        raise InputError(f'{reference} must return {{"{name}": a dense tensor}} and nothing else, not {given}.')
    if not outputs[name].shape.is_compatible_with(decoded.shape) or outputs[name].dtype == tf.string:
        shapes = f"{decoded.shape}, not {outputs[name].dtype.name} of {outputs[name].shape}"
        raise InputError(f"{reference} must return numbers in the shape that it is given, {shapes}.")
    return tf.ensure_shape(tf.cast(outputs[name], tf.float32), decoded.shape)


def rehearse(graph: str, one: tf.Tensor) -> None:
    """Raises Uncut unless an example, a batch of one, gets the same finite result alone and among others."""
    alone = own_graph.run(graph, one).numpy()
    if not np.isfinite(alone).all():
        raise own_graph.Uncut("gives NaN or infinity on the training data")
    others = [tf.reverse(one, [1]) * factor for factor in (0.5, 3, -1)] * _ROUNDS
    first = (own_graph.run(graph, tf.concat([one, other], 0))[:1] for other in others)
    last = (own_graph.run(graph, tf.concat([other, one], 0))[1:] for other in others)
    if not all(np.allclose(alone, among, atol=1e-3 * np.abs(alone).max()) for among in itertools.chain(first, last)):
        raise own_graph.Uncut(
            "gives one example different results, so training and serving would differ. Random changes belong in "
            "train.augment, and a figure over many examples comes from an analyzer such as tft.mean"
        )
