"""A Keras model from the user's own function, named as `train.model = "file.py:function"`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.models import window_pooling
from tfmill.models.estimator import AnyData
from tfmill.models.gradient_descent import ModelConfig
from tfmill.models.head_config import HeadConfig
from tfmill.workarounds import keras_internals

_TRIAL_BATCH = 8


class Adapter(keras.Model):
    """A model that is called in another way than its own: `adapt` gets a function that runs it, and the inputs."""

    def __init__(self, inner: keras.Model, adapt: Callable[[Any, Any], tf.Tensor]) -> None:
        super().__init__(autocast=False)
        self.inner = inner
        self._adapt = adapt
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return self._adapt(lambda values: self.inner(values, training=training), inputs)


def build_and_try(reference: str, trial_input: tf.Tensor, **arguments: Any) -> tuple[keras.Model, np.ndarray]:
    """Calls the user's function with those of the arguments that it takes.

    Returns:
        The model, and its output for the trial input.
    """
    model = user_code.call(reference, **arguments)
    if not isinstance(model, keras.Model):
        raise InputError(
            f"{reference} must return a Keras 3 model, not {type(model).__module__}.{type(model).__name__}. "
            "Build it with `import keras`, since tf.keras is Keras 2 here."
        )
    try:
        return model, np.asarray(tf.cast(model(trial_input, training=False), tf.float32))
    except Exception as error:
        raise user_code.as_input_error(reference, error) from error


def configure(data: AnyData, head: HeadConfig) -> ModelConfig:
    reference = str(data.settings.model)
    batch_size = data.batch_size(64)
    return ModelConfig(
        title=reference,
        build=lambda: with_logits(reference, data.modality.network_shape, head),
        epochs=data.epochs(data.by_preset(2, 10, 30), batch_size, data.by_preset(150, 300, 600)),
        batch_size=batch_size,
        mixed_precision=False,
        test_time_augmentations=frozenset(),
        pooling=window_pooling.usual(head),
    )


def with_logits(reference: str, shape: tuple[int, ...], head: HeadConfig, grid: tuple[int, ...] = ()) -> keras.Model:
    """The user's model, made to give logits even if it ends in a softmax or a sigmoid.

    Args:
        reference: The user's function.
        shape: Of one input.
        head: The outputs that are expected. For two exclusive classes, a single output will do too.
        grid: The height and width of the output, if it is one for each pixel.
    """
    trial_input = tf.constant(np.random.default_rng(0).normal(size=(_TRIAL_BATCH, *shape)), tf.float32)
    model, outputs = build_and_try(reference, trial_input, input_shape=shape, num_classes=head.outputs)
    is_binary = head.is_exclusive and head.outputs == 2 and outputs.shape == (_TRIAL_BATCH, *grid, 1)
    if outputs.shape != (_TRIAL_BATCH, *grid, head.outputs) and not is_binary:
        raise InputError(
            f"The model of {reference} gives outputs of shape {outputs.shape[1:]} per example, and "
            f"{(*grid, head.outputs)} was expected: as many as num_classes."
        )
    ends_in_sigmoid = getattr(_last_layer(model), "activation", None) is keras.activations.sigmoid
    sums_to_one = outputs.min() >= 0 and np.allclose(outputs.sum(-1), 1, atol=0.02)
    ends_in_softmax = head.is_exclusive and not is_binary and sums_to_one

    def logits(values: tf.Tensor) -> tf.Tensor:
        if ends_in_softmax or ends_in_sigmoid:
            values = _logits_of(values, ends_in_sigmoid)
        return tf.concat([tf.zeros_like(values), values], -1) if is_binary else values

    return Adapter(model, lambda run, inputs: logits(run(inputs)))


def _logits_of(probabilities: tf.Tensor, is_sigmoid: bool) -> tf.Tensor:
    exact = keras_internals.logits_behind(probabilities)  # a logarithm would saturate
    if exact is not None:
        return exact
    clipped = tf.clip_by_value(tf.cast(probabilities, tf.float32), 1e-30, 1 - 1e-7)
    return tf.math.log(clipped) - tf.math.log1p(-clipped) if is_sigmoid else tf.math.log(clipped)


def _last_layer(model: keras.Layer) -> keras.Layer:
    return _last_layer(model.layers[-1]) if getattr(model, "layers", None) else model
