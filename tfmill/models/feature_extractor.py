"""A backbone with its way of looking: as a graph for the SavedModel, and as features of records."""

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfmill.io import temp_folders
from tfmill.models.backbones import hub, loading
from tfmill.models.backbones.backbone import Backbone, Features
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph, Shape
from tfmill.models.estimator import AnyData
from tfmill.models.extraction import Extraction, Method
from tfmill.models.feature_cache import StoredFeatures
from tfmill.models.window_pooling import Pooling, peaks
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples

MOST_MAP_VALUES = 2**29  # that are held in memory, of two bytes each


def load_backbone(data: AnyData) -> Backbone:
    """A fresh copy of the backbone that the run's model names."""
    weights = data.resolved.weights or hub.named(str(data.settings.model))
    return loading.load(loading.locate(weights), data.spec.input)


def quantization_params(backbone: Backbone) -> PostprocessParams:
    """What an int8 export needs to know about a model on this backbone."""
    return PostprocessParams(weights_only=True) if backbone.has_outlier_activations else PostprocessParams()


class FeatureExtractor:
    """A backbone that looks at inputs of one shape in one size.

    Args:
        backbone: The pretrained network.
        values_shape: Of one input, as records store it; None where a side is free.
        size: The height and width at which the backbone sees it.
        dense: Whether the feature map is for predictions at each pixel.
    """

    def __init__(self, backbone: Backbone, values_shape: Shape, size: tuple[int, int], dense: bool = False) -> None:
        self.backbone = backbone
        self.size = size
        self._values_shape = values_shape
        self._dense = dense
        self._extractions: dict[bool, Extraction] = {}  # by whether they keep the maps

    def __call__(self, values: tf.Tensor) -> Features:
        """The features of a batch of float values, such as pixels in 0..255."""
        return self.backbone(values, self.size, self._dense)

    @functools.cached_property
    def graph(self) -> Any:
        """The same as one graph, which extraction and the signatures share: tracing a backbone takes seconds."""
        with tf.init_scope():
            function = tf.function(self.__call__, autograph=False)
            return function.get_concrete_function(tf.TensorSpec([None, *self._values_shape]))

    @property
    def map_shape(self) -> tuple[int, ...] | None:
        """The rows, columns and depth of an input's feature map, if the backbone gives one."""
        feature_map = self.graph.structured_outputs.map
        return None if feature_map is None else tuple(feature_map.shape[1:])

    def most_maps(self) -> int:
        """How many inputs' feature maps fit in memory."""
        return MOST_MAP_VALUES // math.prod(self.map_shape or ())

    def extract(
        self, data: AnyData, examples: Examples, with_maps: bool, has_time: Callable[[], bool], pooling: Pooling = peaks
    ) -> StoredFeatures:
        """The features of the examples, or of as many of the first as there is time for.

        Each is computed once, and kept in the work folder by the example's content.
        """
        if with_maps not in self._extractions:
            fastest = choice.requested(is_exact=data.settings.precision == "float32")
            method = Method(data.modality, data.constants, with_maps, fastest, pooling)
            root = data.cache or temp_folders.until_exit()
            self._extractions[with_maps] = Extraction(BackboneGraph.of_function(self.graph), method, root, data.workers)
            self._extractions[with_maps].announce_kept(examples)
        return self._extractions[with_maps].features(examples, has_time if data.settings.minutes else None)
