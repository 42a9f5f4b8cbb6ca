"""A model from the user's own function."""

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.tasks.inputs.layout import Joined
from tfmill.tasks.learner import Context, ModelConfig
from tfmill.tasks.own_model import Adapted, build_own


def design(context: Context[Joined]) -> ModelConfig:
    batch_size = context.batch_size(64)
    return ModelConfig(
        title=str(context.settings.model),
        build=lambda: network(str(context.settings.model), context.layout),
        epochs=context.epochs(context.by_preset(2, 10, 30), batch_size, context.by_preset(150, 300, 600)),
        batch_size=batch_size,
        mixed_precision=False,
        single_view=True,
    )


def network(reference: str, layout: Joined, sides: tuple[int, ...] = ()) -> keras.Model:
    """It gives logits, for the whole input or for each of so many pixels."""
    classes = layout.outputs
    trial = tf.constant(np.random.default_rng(0).normal(size=(8, *layout.shape)), tf.float32)
    model, outputs = build_own(reference, trial, input_shape=layout.shape, num_classes=classes)
    is_single = layout.IS_EXCLUSIVE and classes == 2 and outputs.shape == (8, *sides, 1)
    if outputs.shape != (8, *sides, classes) and not is_single:
        raise InputError(
            f"The model of {reference} gives outputs of shape {outputs.shape[1:]} per image, and {(*sides, classes)} "
            "was expected: as many as num_classes."
        )
    ends_in_sigmoid = getattr(_last_layer(model), "activation", None) is keras.activations.sigmoid
    is_softmax = (
        layout.IS_EXCLUSIVE and not is_single and outputs.min() >= 0 and np.allclose(outputs.sum(-1), 1, atol=0.02)
    )

    def logits(values: tf.Tensor) -> tf.Tensor:
        if is_softmax or ends_in_sigmoid:
            # Keras keeps what went into its softmax and sigmoid, which is exact where a logarithm would saturate.
            inner = getattr(values, "_keras_logits", None)
            chances = tf.clip_by_value(tf.cast(values, tf.float32), 1e-30, 1 - 1e-7)
            undone = tf.math.log(chances) - (tf.math.log1p(-chances) if ends_in_sigmoid else 0)
            values = undone if inner is None else inner
        return tf.concat([tf.zeros_like(values), values], -1) if is_single else values

    return Adapted(model, lambda run, pictures: logits(run(pictures)))


def _last_layer(model: keras.Layer) -> keras.Layer:
    return _last_layer(model.layers[-1]) if getattr(model, "layers", None) else model
