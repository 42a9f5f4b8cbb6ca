"""Saves a frozen backbone's weights as a checkpoint file of their own, which has the same bytes in every model."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfmill.models.estimator import FittedModel
from tfmill.models.linear_probe import TransferModel
from tfmill.models.transfer import BackboneBody


def save_options(fitted: FittedModel) -> tf.saved_model.SaveOptions:
    """Returns the options that put a frozen backbone, if the model has one, into `store.sharing.FROZEN_WEIGHTS`."""
    body = getattr(fitted.network, "body", None)
    is_probe = isinstance(fitted, TransferModel) and fitted.is_frozen
    if isinstance(body, BackboneBody) and (is_probe or not body.trainable):
        return tf.saved_model.SaveOptions(experimental_sharding_callback=_FrozenLast(body.weights))
    return tf.saved_model.SaveOptions()


class _FrozenLast(tf.train.experimental.ShardingCallback):
    """A shard's file holds only its tensors' values. Their names, which vary with the head, are in the index."""

    description = "The frozen backbone's weights follow the others, in a shard of their own."

    def __init__(self, frozen: Sequence[keras.Variable]) -> None:
        self._frozen_ids = frozenset(id(weight.value) for weight in frozen)

    def __call__(self, shardable_tensors: Sequence[tf.train.experimental.ShardableTensor]) -> list[dict[str, Any]]:
        others: dict[str, Any] = {}
        frozen: dict[str, Any] = {}
        for entry in shardable_tensors:
            shard = frozen if id(entry.trackable) in self._frozen_ids else others
            shard.setdefault(entry.checkpoint_key, {})[entry.slice_spec] = entry.tensor
        return [shard for shard in (others, frozen) if shard]
