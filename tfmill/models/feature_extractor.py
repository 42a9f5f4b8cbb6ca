"""Runs any frozen backbone over records, through the one feature cache."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfmill.base import counted, events
from tfmill.io import temp_folders
from tfmill.models.backbones import hub, loading
from tfmill.models.backbones.backbone import Backbone, Features
from tfmill.models.estimator import AnyData
from tfmill.models.feature_cache import FeatureArrays, FeatureCache
from tfmill.store import code, reuse
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples

MOST_MAP_VALUES = 2**29  # that are held in memory, of two bytes each
_PIXELS_AT_ONCE = 2**18
_LARGEST_BATCH = 16
_EXAMPLES_PER_FILE = 64  # which is also the most that an interrupted run loses


def load_backbone(data: AnyData) -> Backbone:
    """A fresh copy of the backbone that the run's model names."""
    return loading.load(loading.locate(data.resolved.weights or hub.named(str(data.settings.model))))


def quantization_params(backbone: Backbone) -> PostprocessParams:
    """What an int8 export needs to know about a model on this backbone."""
    return PostprocessParams(weights_only=True) if backbone.has_outlier_activations else PostprocessParams()


class FeatureExtractor:
    """A backbone that looks at inputs of one shape in one size.

    Args:
        backbone: The pretrained network.
        values_shape: Of one input, as records store it.
        size: The height and width at which the backbone sees it.
        dense: Whether the feature map is for predictions at each pixel.
    """

    def __init__(
        self, backbone: Backbone, values_shape: tuple[int, ...], size: tuple[int, int], dense: bool = False
    ) -> None:
        self.backbone = backbone
        self.size = size
        self._values_shape = values_shape
        self._dense = dense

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
        self, data: AnyData, examples: Examples, with_maps: bool, has_time: Callable[[], bool]
    ) -> FeatureArrays:
        """The features of the examples, or of as many of the first as there is time for.

        Each is computed once, and kept in the work folder by the example's content.
        """
        digests = examples.column("digest").tolist()
        cache = FeatureCache((data.cache or temp_folders.until_exit()) / self._cache_key(data, with_maps), digests)
        missing = sum(digest not in cache for digest in set(digests))
        if len(cache):
            kept = counted(len(cache), data.spec.input.NOUN)
            events.listener().add(f"Features are kept for {kept}, which leaves {missing:,} to extract.")
        batch_size = int(np.clip(_PIXELS_AT_ONCE // math.prod(self.size), 1, _LARGEST_BATCH))
        done = 0
        with events.listener().progress("Frozen backbone", missing) as advance:
            while done < len(digests) and (not done or has_time()):
                rows = range(done, min(done + _EXAMPLES_PER_FILE, len(digests)))
                new_rows = {digests[row]: row for row in rows if digests[row] not in cache}
                for batch in examples.take(list(new_rows.values())).batches(batch_size, 2**30):
                    cache.add(batch.column("digest").tolist(), self._compute(data, batch, batch_size, with_maps))
                    advance(len(batch))
                cache.flush(fewest=_EXAMPLES_PER_FILE // 2)
                done = rows.stop
        cache.flush()
        return cache.stacked(digests[:done])

    def _compute(self, data: AnyData, batch: Examples, batch_size: int, with_maps: bool) -> FeatureArrays:
        values = np.asarray(data.modality.parse(batch.read()))
        values = np.resize(values, (batch_size, *self._values_shape))  # always a whole batch, lest its size alter a sum
        pooled, maps = self.graph(data.constants.preprocess(tf.cast(values, tf.float32)))
        cells = np.reshape(maps, (batch_size, -1, maps.shape[-1])) if with_maps else np.zeros((batch_size, 0, 0))
        arrays = (np.clip(array[: len(batch)], -6e4, 6e4).astype(np.float16) for array in (pooled.numpy(), cells))
        return FeatureArrays(*arrays)

    def _cache_key(self, data: AnyData, with_maps: bool) -> str:
        """All that an example's features depend on, apart from the example."""
        weights = data.resolved.weights
        return reuse.key(
            code.digest([__name__]),
            repr(data.spec.input),
            data.constants.own_graph,
            weights.to_dict() if weights else data.settings.model,
            self.size,
            with_maps,
            self._dense,
        )
