"""Builds and tries a Keras model from the user's own function, for any task."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config import user_code


def build_own(reference: str, trial: tf.Tensor, **offered: Any) -> tuple[keras.Model, np.ndarray]:
    """The model, and what it gives for the trial input."""
    model = user_code.call(reference, **offered)
    if not isinstance(model, keras.Model):
        raise InputError(
            f"{reference} must return a Keras 3 model, not {type(model).__module__}.{type(model).__name__}. "
            "Build it with `import keras`, since tf.keras is Keras 2 here."
        )
    try:
        return model, np.asarray(tf.cast(model(trial, training=False), tf.float32))
    except Exception as error:
        raise user_code.blame(reference, error) from error


class Adapted(keras.Model):
    """A model that is called in another way than its own: `adapt` gets a function that runs it, and the inputs."""

    def __init__(self, inner: keras.Model, adapt: Callable[[Any, Any], tf.Tensor]) -> None:
        super().__init__(autocast=False)
        self.inner, self._adapt = inner, adapt
        self.built = True

    def call(self, inputs: Any, training: bool = False) -> tf.Tensor:
        return self._adapt(lambda given: self.inner(given, training=training), inputs)
