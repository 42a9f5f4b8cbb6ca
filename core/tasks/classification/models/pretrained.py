"""Transfer learning: a head is fitted on the frozen backbone's features, and then all is fine-tuned."""

import warnings
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tfmill.core.base import events
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import backbones
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.layers import Headed
from tfmill.core.tasks.learner import Context, Design
from tfmill.core.tasks.preprocessing import Constants, normalize

_MOST_FOR_THE_HEAD = 10_000


def design(context: Context[Classes]) -> Design:
    name, layout, batch_size = str(context.settings.model), context.layout, context.batch_size(32)

    def build() -> keras.Model:
        body = Body(backbones.load(context.settings.model_folder or name), context.constants)
        width = body(tf.zeros((1, *layout.shape))).shape[-1]
        return Headed(body, keras.layers.Dense(len(layout.classes), dtype="float32"), width)

    return Design(
        f"{name}, pretrained",
        build,
        context.epochs(context.by_preset(1, 3, 10), batch_size, context.by_preset(10, 40, 120)),
        batch_size,
        learning_rate=1e-4,
        augment=("flip", "shift"),
        initialize=lambda network: _fit_head(network, context),
        mixed_precision=not context.settings.model_folder,  # a SavedModel's types are fixed
        pretrained=True,
        single_view=True,
    )


class Body(keras.Layer):
    """Undoes our normalization, and gives the backbone the size, channels and scaling that it was trained with."""

    def __init__(self, backbone: backbones.Backbone, constants: Constants) -> None:
        super().__init__(autocast=False)
        self.backbone = backbone.layer
        # In a function, out of the reach of Keras's tracking.
        self._expects: Callable[[], tuple[backbones.Backbone, Constants]] = lambda: (backbone, constants)

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        backbone, constants = self._expects()
        pixels = images * constants["deviation"] + constants["mean"]
        if pixels.shape[-1] != backbone.channels:
            pixels = tf.tile(pixels, [1, 1, 1, 3]) if backbone.channels == 3 else tf.image.rgb_to_grayscale(pixels)
        # Its batch norm keeps the statistics it came with: small batches of little data would spoil them.
        found = self.backbone(tf.image.resize(pixels, backbone.size) * backbone.scale + backbone.offset, training=False)
        found = tf.cast(tf.nest.flatten(found)[0], tf.float32)
        return tf.reduce_mean(found, list(range(1, found.shape.rank - 1)))


def _fit_head(network: Headed, context: Context[Classes]) -> None:
    from sklearn.linear_model import LogisticRegression

    examples, parts = context.train.sample(_MOST_FOR_THE_HEAD, 2**62), []
    extract = tf.function(network.body, input_signature=[tf.TensorSpec([None, *context.layout.shape])], autograph=False)
    with events.listener().progress("Frozen backbone", len(examples)) as advance:
        for part in examples.batches(32):
            parts.append(extract(normalize(parse(part.read(), context.layout), context.constants)))
            advance(len(part))
    values = np.concatenate(parts)
    mean, deviation = values.mean(0), values.std(0) + 0.1 * values.std() + 1e-12
    with warnings.catch_warnings(action="ignore"):  # fine-tuning finishes what it has not
        weighted = None if context.settings.balance == "none" else "balanced"
        fitted = LogisticRegression(C=0.02, max_iter=200, class_weight=weighted)
        fitted.fit((values - mean) / deviation, examples.column("label"))
    classes = fitted.classes_[-len(fitted.coef_) :]  # of two classes, only the second has weights
    kernel, bias = np.zeros(network.head.kernel.shape, np.float32), np.full(network.head.bias.shape, -10, np.float32)
    bias[fitted.classes_] = 0
    kernel[:, classes] = (fitted.coef_ / deviation).T
    bias[classes] = fitted.intercept_ - mean @ kernel[:, classes]
    network.head.set_weights([kernel, bias])
    events.listener().add(f"Fitted the head on the frozen backbone's {len(mean):,} features; now fine-tuning.")
