"""What a classifier's signatures need beyond its weights, from answers on examples that did not shape those."""

import functools
import math
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.core.formats.records import Examples
from tfmill.core.store.results import Tuned
from tfmill.core.tasks.classification import calibration, serving, threshold
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import transfer
from tfmill.core.tasks.classification.models.heads import Labelled
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.layers import Headed
from tfmill.core.tasks.learner import Context
from tfmill.core.tasks.preprocessing import as_input

_PIXELS_AT_ONCE = 2**19


class Answers(NamedTuple):
    labels: np.ndarray
    logits: np.ndarray
    features: np.ndarray  # without columns if the network shows none


class Asker:
    def __init__(self, network: keras.Model, context: Context[Classes], tuned: Tuned, pixels: int = 0) -> None:
        """`pixels` is how many the network makes of a picture, if it enlarges them."""
        layout = self._layout = context.layout
        self._at_once = int(np.clip(_PIXELS_AT_ONCE // (pixels or math.prod(layout.shape[:2])), 1, 256))

        has_features = isinstance(network, Headed | transfer.Network)

        @tf.function(input_signature=[tf.TensorSpec([None, *layout.shape], tf.uint8)], autograph=False)
        def ask(given: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            images = as_input(given, context.constants)
            found = serving.in_full(functools.partial(network, training=False), images, tuned, has_features)
            return found["logits"], tf.cast(found.get("features", found["logits"][:, :0]), tf.float32)

        self._ask = ask

    def __call__(self, examples: Examples) -> Answers:
        parts = (self._ask(parse(part.read(), self._layout)) for part in examples.batches(self._at_once))
        return Answers(examples.column("label"), *map(np.concatenate, zip(*parts, strict=True)))


def decided(answers: Answers, metric: str | None) -> Tuned:
    """The threshold and the temperature, each if there are enough answers for it. No metric, no threshold."""
    labels, logits, tuned = answers.labels, answers.logits, Tuned()
    if metric and logits.shape[1] == 2 and np.bincount(labels, minlength=2).min() >= threshold.FEWEST:
        tuned["threshold"] = threshold.tune(special.softmax(logits, 1)[:, 1], labels, metric)
    if len(labels) >= calibration.FEWEST:
        tuned["temperature"] = calibration.temperature(serving.shifted(logits, tuned), labels)
    return tuned


def gain(ours: np.ndarray, theirs: np.ndarray, data: Labelled) -> tuple[float, float]:
    """How much better our logits score than theirs, and the standard error of that, counting a family once."""
    each = data.weights() * ((ours.argmax(1) == data.labels).astype(int) - (theirs.argmax(1) == data.labels))
    return float(each.sum()), float(np.linalg.norm(np.bincount(data.families, each)))
