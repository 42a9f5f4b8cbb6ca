"""A pretrained backbone with a linear head, as one Keras network."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tfmill.modalities.constants import Constants
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.layers import Activations, NetworkWithHead
from tfmill.models.multiple_instance import logsumexp_pool
from tfmill.models.ridge import Linear


class BackboneBody(keras.Layer):
    """Undoes the data's own normalization, since the backbone has its own, and extracts the features."""

    def __init__(self, extractor: FeatureExtractor, constants: Constants) -> None:
        super().__init__(autocast=False)
        self.backbone = extractor.backbone.layer
        self.stage_depths = extractor.backbone.stage_depths
        self._untracked: Callable[[], tuple[FeatureExtractor, Constants]] = lambda: (extractor, constants)  # by Keras
        self.built = True

    @property
    def graph(self) -> Any:
        """The concrete function through which it calls the backbone outside training."""
        return self._untracked()[0].graph

    def call(self, inputs: tf.Tensor, training: bool = False, with_map: bool = False) -> Any:
        """The pooled features, or `with_map`, all the `Features`."""
        extractor, constants = self._untracked()
        extract = extractor if training else extractor.graph
        features = extract(inputs if constants.is_raw else constants.denormalize(inputs))
        return features if with_map else features.pooled


def backbone_function(network: keras.Model) -> Any:
    """The concrete function of a network's pretrained backbone, or None if it has none."""
    return next((layer.graph for layer in network.layers if isinstance(layer, BackboneBody)), None)


class TransferNetwork(NetworkWithHead):
    """The head starts from a fitted linear probe.

    Args:
        body: The backbone.
        head: Has a row for each pooled feature; with `by_cell`, for each feature of a cell of the map.
        by_cell: Whether the logits are pooled from those of the cells (multiple-instance pooling).
    """

    def __init__(self, body: BackboneBody, head: Linear, by_cell: bool) -> None:
        dense = keras.layers.Dense(
            len(head.bias),
            kernel_initializer=keras.initializers.Constant(head.kernel),
            bias_initializer=keras.initializers.Constant(head.bias),
            dtype="float32",
        )
        super().__init__(body, dense, len(head.kernel), dtype="float32")
        self._by_cell = by_cell

    def _activations(self, inputs: tf.Tensor, training: bool) -> Activations:
        pooled, feature_map = self.body(inputs, training=training, with_map=True)
        if feature_map is None:
            return Activations(self.head(pooled), pooled)
        _, rows, columns, depth = feature_map.shape
        cell_logits = tf.reshape(feature_map, [-1, depth]) @ self.head.kernel[:depth]
        outputs = cell_logits.shape[-1]
        class_maps = tf.reshape(cell_logits, [-1, rows, columns, outputs])
        if self._by_cell:
            logits = logsumexp_pool(tf.reshape(cell_logits, [-1, rows * columns, outputs])) + self.head.bias
        else:
            logits = self.head(pooled)
        return Activations(logits, pooled, class_maps)
