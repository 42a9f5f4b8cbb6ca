"""`transform.preprocessing`: the user's tf.Transform function, run before the modality's own."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tfmill.base import InputError
from tfmill.config import shipping, user_code
from tfmill.modalities import user_graph
from tfmill.modalities.preprocessing import USER_RESULT, Preprocessing, Tensors

_ROUNDS = 4  # of six calls each, all of which a random function is unlikely to survive


class WithUserFunction:
    """A `preprocessing_fn`. Beam's workers trace it too, so it holds a recipe that may carry the user's files."""

    def __init__(self, preprocessing: Preprocessing[Any], packed_recipe: str) -> None:
        self._preprocessing = preprocessing
        self._packed_recipe = packed_recipe
        self.failure: InputError | None = None  # tracing rewrites the message of one that passes through it

    def preprocessing_fn(self, inputs: Tensors) -> Tensors:
        decoded = tf.identity(self._preprocessing.decode(inputs), user_graph.INPUT_NODE)
        result = self._call_user_function(decoded)
        # One NaN in training makes every result NaN, which is refused. A later one, as of a blank image, becomes 0.
        finite = tf.where(tf.abs(result) < np.inf, self._preprocessing.rescale(result, decoded), 0)
        nan_if_any = tft.sum(result * 0)
        prepared = tf.identity(finite + nan_if_any, user_graph.OUTPUT_NODE)
        return self._preprocessing.preprocessing_fn(inputs | {USER_RESULT: prepared})

    @tf.autograph.experimental.do_not_convert
    def _call_user_function(self, decoded: tf.Tensor) -> tf.Tensor:
        reference = str(shipping.unpack(self._packed_recipe).transform.preprocessing)
        try:
            return _checked_call(reference, user_code.load(reference), self._preprocessing.spec.FEATURE, decoded)
        except InputError as error:
            self.failure = error
            raise


def check_deterministic(graph: str, batch: tf.Tensor) -> None:
    """Raises `UnusableFunction` unless a batch's first example gets one finite result alone and among others."""
    example = batch[:1]
    alone = user_graph.run(graph, example).numpy()
    if not np.isfinite(alone).all():
        raise user_graph.UnusableFunction("gives NaN or infinity on the training data")
    others = [tf.reverse(example, [1]) * factor for factor in (0.5, 3, -1)] * _ROUNDS
    as_first = (user_graph.run(graph, tf.concat([example, other], 0))[:1] for other in others)
    as_last = (user_graph.run(graph, tf.concat([other, example], 0))[1:] for other in others)
    tolerance = 1e-3 * np.abs(alone).max()
    if not all(np.allclose(alone, result, atol=tolerance) for result in itertools.chain(as_first, as_last)):
        raise user_graph.UnusableFunction(
            "gives one example different results, so training and serving would differ. Random changes belong in "
            "train.augment, and a figure over many examples comes from an analyzer such as tft.mean"
        )


def _checked_call(reference: str, function: Callable[[Tensors], Any], name: str, decoded: tf.Tensor) -> tf.Tensor:
    try:
        outputs = function({name: decoded})
    except Exception as error:
        given = f'It is given {{"{name}": {decoded.shape}}}.'
        raise InputError(*user_code.as_input_error(reference, error).args, given) from error
    if not isinstance(outputs, Mapping) or set(outputs) != {name} or not isinstance(outputs[name], tf.Tensor):
        got = f"the keys {', '.join(map(str, outputs))}" if isinstance(outputs, Mapping) else type(outputs).__name__
        raise InputError(f'{reference} must return {{"{name}": a dense tensor}} and nothing else, not {got}.')
    result = outputs[name]
    if not result.shape.is_compatible_with(decoded.shape) or result.dtype == tf.string:
        shapes = f"{decoded.shape}, not {result.dtype.name} of {result.shape}"
        raise InputError(f"{reference} must return numbers in the shape that it is given, {shapes}.")
    return tf.ensure_shape(tf.cast(result, tf.float32), decoded.shape)
