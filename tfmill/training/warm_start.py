"""Starts training from the weights of a pushed version."""

from pathlib import Path

import keras
import tensorflow as tf

from tfmill.base import events
from tfmill.io.savedmodel import session
from tfmill.training import saving

_HEAD_WEIGHTS = 2  # a kernel and a bias


def apply(network: keras.Model, version: Path, untrained: int = 0) -> bool:
    """Copies all weights that fit, and says whether any did. Only the head may differ, as when the classes changed.

    The version's last `untrained` weights are those of a frozen part, which the network is trained without.
    """
    with session.loading(version) as path:
        loaded = tf.saved_model.load(path)
    saved_weights = getattr(loaded, saving.WEIGHTS)
    pairs = list(zip(network.weights, saved_weights, strict=False))
    fits = [tuple(weight.shape) == tuple(saved.shape) for weight, saved in pairs]
    if len(saved_weights) != len(network.weights) + untrained or not all(fits[:-_HEAD_WEIGHTS]) or not any(fits):
        events.listener().warn(f"Version {version.name} has another architecture, so training starts afresh.")
        return False
    for (weight, saved), does_fit in zip(pairs, fits, strict=True):
        if does_fit:
            weight.assign(saved.numpy())
    events.listener().add(f"Starting from version {version.name}{'' if all(fits) else ', with a fresh head'}.")
    return True
