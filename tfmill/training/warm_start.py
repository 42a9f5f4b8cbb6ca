"""Starts from the serving model's weights."""

from pathlib import Path

import keras
import tensorflow as tf

from tfmill.base import events
from tfmill.io.savedmodel import session
from tfmill.training import saving


def apply(network: keras.Model, version: Path) -> bool:
    """Takes all weights that fit. Only the last few, the head, may differ: they do when the classes changed."""
    with session.loading(version) as path:
        loaded = tf.saved_model.load(path)
    old, new = getattr(loaded, saving.WEIGHTS), network.weights
    fits = [tuple(ours.shape) == tuple(theirs.shape) for ours, theirs in zip(new, old, strict=False)]
    if len(old) != len(new) or not all(fits[:-2]) or not any(fits):
        events.listener().warn(f"Version {version.name} has another architecture, so training starts afresh.")
        return False
    for ours, theirs, does_fit in zip(new, old, fits, strict=True):
        if does_fit:
            ours.assign(theirs.numpy())
    events.listener().add(f"Starting from version {version.name}{'' if all(fits) else ', with a fresh head'}.")
    return True
