"""Runs a network with a head over records, before it is saved."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.modalities.modality import FixedSizeModality
from tfmill.modalities.windows import Values
from tfmill.models.estimator import FittedModel
from tfmill.models.layers import NetworkWithHead
from tfmill.models.rows import Rows
from tfmill.models.view_averaging import Averager
from tfmill.store.records import Examples

_PIXELS_AT_ONCE = 2**19
_LARGEST_BATCH = 256


class LabelledOutputs(NamedTuple):
    """A network's outputs for some examples, with their labels."""

    labels: np.ndarray
    logits: np.ndarray
    features: Rows  # without columns if the network shows none
    first_logits: np.ndarray | None = None  # without test-time augmentation


class NetworkRunner:
    """Traces the network once, however often it is called."""

    def __init__(self, fitted: FittedModel, modality: FixedSizeModality[Any]) -> None:
        self._modality = modality
        pixels = fitted.backbone_pixels or math.prod(modality.values_shape[:2])
        self._batch_size = int(np.clip(_PIXELS_AT_ONCE // pixels, 1, _LARGEST_BATCH))
        averager = Averager(fitted, modality)
        has_features = isinstance(fitted.network, NetworkWithHead)

        @tf.function(autograph=False)
        def run(values: Values) -> tuple[tf.Tensor, ...]:
            averaged = averager.run(modality.network_input(values, fitted.constants), has_features)
            features = averaged.features if has_features else averaged.logits[:, :0]
            return averaged.logits, tf.cast(features, tf.float32), averaged.first_logits

        self._function = run
        self._graph: Any = None

    def __call__(self, examples: Examples, labels: np.ndarray) -> LabelledOutputs:
        batches = (self._run(self._modality.parse(batch.read())) for batch in examples.batches(self._batch_size))
        return LabelledOutputs(labels, *map(np.concatenate, zip(*batches, strict=True)))

    def _run(self, values: Values) -> Any:
        if self._graph is None:
            self._graph = self._function.get_concrete_function(tf.nest.map_structure(_of_any_batch_size, values))
        return self._graph(values)


def _of_any_batch_size(tensor: tf.Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *tensor.shape[1:]] if tensor.shape.rank else [], tensor.dtype)
