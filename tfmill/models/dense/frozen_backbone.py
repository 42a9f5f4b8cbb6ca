"""A backbone that takes tiles, while it is frozen: on the fastest engine."""

import numpy as np
import tensorflow as tf

from tfmill.base import InputError, events
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.dense.tiling import Tiling
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.estimator import AnyData
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone

_KEPT_VALUES = 2**28  # of the maps of held-out images, of two bytes each


def tile_extractor(data: AnyData) -> FeatureExtractor:
    """A fresh copy of the backbone. If it takes any size, it gives a cell of its map for each cell of a tile."""
    tiling = Tiling(data.spec.input.shape)
    backbone = load_backbone(data)
    rows, columns = tiling.grid
    size = (rows * backbone.stride, columns * backbone.stride) if backbone.stride else backbone.size
    extractor = FeatureExtractor(backbone, (*tiling.tile_size, data.spec.input.shape[2]), size, dense=True)
    if not extractor.map_shape:
        raise InputError(f"{data.settings.model} gives one vector for an image, and {data.spec.task} needs a grid.")
    return extractor


class FrozenBackbone:
    """Gives the same maps as `Tiling.map_of`, as far as the engine's precision allows."""

    def __init__(self, data: AnyData, extractor: FeatureExtractor, fastest: str = "int8") -> None:
        fastest = choice.requested(data.settings.precision == "float32", fastest)
        self._engine = choice.obtain(BackboneGraph.of_function(extractor.graph), data.modality, fastest)
        self._tiling = Tiling(data.spec.input.shape)
        self._padding = np.asarray(data.constants.mean)  # which normalizing makes 0, as the network's own is
        self._maps: dict[int, np.ndarray] = {}
        events.listener().add(f"The frozen backbone runs on {self._engine.title}.")

    def of_tiles(self, values: np.ndarray) -> np.ndarray:
        with tf.device("/CPU:0"):
            return np.asarray(self._tiling.on_grid(self._engine.run(values, with_maps=True).maps))

    def of_images(self, values: np.ndarray) -> np.ndarray:
        """The joined maps of a batch of images of whole cells."""
        with tf.device("/CPU:0"):
            return np.asarray(self._tiling.join(self.of_tiles(np.asarray(self._tiling.cut(values)))))

    def of_image(self, digest: int, values: np.ndarray) -> np.ndarray:
        """The joined map of one stored image, as a batch. The first ones are kept, for the next epoch."""
        if digest in self._maps:
            return self._maps[digest].astype(np.float32)
        height, width, channels = values.shape
        padded = np.full((1, height + -height % CELL, width + -width % CELL, channels), self._padding, np.float32)
        padded[0, :height, :width] = values
        joined = self.of_images(padded).astype(np.float16)
        if (len(self._maps) + 1) * joined.size <= _KEPT_VALUES:
            self._maps[digest] = joined
        return joined.astype(np.float32)
