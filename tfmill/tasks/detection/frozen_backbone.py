"""A detector's backbone while it is frozen, on the fastest engine."""

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.modalities.image.grid_spec import CELL
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.estimator import AnyData
from tfmill.models.feature_extractor import FeatureExtractor, load_backbone
from tfmill.tasks.detection.tiling import Tiling


def tile_extractor(data: AnyData) -> FeatureExtractor:
    """A fresh copy of the backbone, which gives a cell of its map for each cell of a tile."""
    tiling = Tiling(data.spec.input.shape)
    backbone = load_backbone(data)
    rows, columns = tiling.grid
    size = (rows * backbone.stride, columns * backbone.stride) if backbone.stride else backbone.size
    return FeatureExtractor(backbone, (*tiling.tile_size, data.spec.input.shape[2]), size, dense=True)


class FrozenBackbone:
    """It has the weights of the detector's own, which a warm start may have changed."""

    def __init__(self, data: AnyData, extractor: FeatureExtractor, detector: keras.Model) -> None:
        extractor.backbone.layer.set_weights(detector.body.backbone.get_weights())
        fastest = choice.requested(is_exact=data.settings.precision == "float32")
        self._engine = choice.obtain(BackboneGraph.of_function(extractor.graph), data.modality, fastest)
        self._tiling = Tiling(data.spec.input.shape)
        events.listener().add(f"The frozen backbone runs on {self._engine.title}.")

    def of_tiles(self, values: np.ndarray) -> np.ndarray:
        return self._engine.run(values, with_maps=True).maps

    def of_image(self, values: np.ndarray, padding: np.ndarray) -> np.ndarray:
        """The joined map of one stored image, which is filled up to whole cells with the `padding` colour."""
        height, width, channels = values.shape
        padded = np.full((1, height + -height % CELL, width + -width % CELL, channels), padding, np.float32)
        padded[0, :height, :width] = values
        with tf.device("/CPU:0"):
            return np.asarray(self._tiling.join(self.of_tiles(np.asarray(self._tiling.cut(padded)))))
