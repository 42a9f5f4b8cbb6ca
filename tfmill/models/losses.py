"""Finds the loss that `train.loss` names, if it is Keras's or the user's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tfmill.config import user_code

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # from targets and outputs to one loss for each example


class ExternalLoss(NamedTuple):
    """A loss, and the form in which it wants a classifier's targets and outputs."""

    per_example: Loss
    takes_logits: bool = False
    takes_ids: bool = False


def lookup(name: str) -> ExternalLoss:
    """For a Keras loss's name, or a reference to the user's function, `keras.losses.Loss` or factory of one."""
    loss: Any = user_code.callable_or_factory(name) if user_code.is_reference(name) else keras.losses.get(name)
    per_example = getattr(loss, "call", loss)  # calling the object itself would average over the batch
    if not isinstance(loss, keras.losses.Loss):
        return ExternalLoss(per_example)
    return ExternalLoss(per_example, loss.get_config().get("from_logits", False), loss.name.startswith("sparse"))
