"""Cuts a large image into overlapping tiles for the backbone, and joins their feature maps again.

A transformer's cost grows with the square of its input's area, and it was never trained on large inputs. Only the
backbone sees tiles. The rest of the network runs over the joined map, so there is nothing to merge at the seams.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image.grid_spec import CELL, MOST_CELLS
from tfmill.models.layers import resize
from tfmill.models.transfer import BackboneBody

_LONGEST_TILE = 30  # cells
_MARGIN = 2  # cells at a tile's inner edges, which have little context and are taken from its neighbour
_TILES_AT_ONCE = 4


class _Axis(NamedTuple):
    """The tiles along one side of the image, in cells."""

    length: int
    tile: int
    starts: list[int]

    @classmethod
    def of(cls, length: int, longest_tile: int) -> Self:
        if length <= longest_tile:
            return cls(length, length, [0])
        inner = length - 2 * _MARGIN
        count = math.ceil(inner / (longest_tile - 2 * _MARGIN))
        tile = math.ceil(inner / count) + 2 * _MARGIN
        return cls(length, tile, np.linspace(0, length - tile, count).round().astype(int).tolist())

    def kept(self) -> list[slice]:
        """The part of each tile that goes into the joined map. Neighbours meet in the middle of their overlap."""
        seams = [(start + self.tile + following) // 2 for start, following in itertools.pairwise(self.starts)]
        parts = itertools.pairwise([0, *seams, self.length])
        return [slice(first - start, end - start) for start, (first, end) in zip(self.starts, parts, strict=True)]


class Tiling:
    """The tiles of images of one height and width. An image of moderate size is a single tile.

    Attributes:
        count: Of the tiles in an image.
        grid: The rows and columns of cells in a tile.
        tile_size: Its height and width in pixels.
    """

    def __init__(self, size: Sequence[int]) -> None:
        lengths = [math.ceil(side / CELL) for side in size[:2]]
        longest_tile = _LONGEST_TILE if math.prod(lengths) > MOST_CELLS else max(lengths)
        self._rows, self._columns = (_Axis.of(length, longest_tile) for length in lengths)
        self.count = len(self._rows.starts) * len(self._columns.starts)
        self.grid = (self._rows.tile, self._columns.tile)
        self.tile_size = (self._rows.tile * CELL, self._columns.tile * CELL)

    def map_of(self, body: BackboneBody, images: tf.Tensor, training: bool, saves_memory: bool) -> tf.Tensor:
        """A backbone's joined map of normalized images.

        Args:
            body: The backbone, which takes one tile.
            images: A batch, padded to whole cells.
            training: Whether the backbone is being trained.
            saves_memory: Whether it gets a few tiles at a time, in a loop that not every format can hold.
        """

        def of_tiles(tiles: tf.Tensor) -> tf.Tensor:
            return self.on_grid(body(tiles, training=training, with_map=True).map)

        if not saves_memory or self.count == 1:
            return self.join(of_tiles(self.cut(images)))
        maps = in_pieces(of_tiles, self.cut(images), _TILES_AT_ONCE, tf.float32)
        return self.join(tf.ensure_shape(maps, [None, *self.grid, body.graph.structured_outputs.map.shape[-1]]))

    def on_grid(self, maps: tf.Tensor) -> tf.Tensor:
        """A backbone that takes only one size has other cells than a tile has."""
        return resize(maps, self.grid)

    def cut(self, images: tf.Tensor) -> tf.Tensor:
        """From a batch of images, padded to whole cells, to one of all their first tiles, second tiles and so on."""
        if self.count == 1:
            return images
        height, width = self.tile_size
        corners = itertools.product(self._rows.starts, self._columns.starts)
        return tf.concat([images[:, CELL * top :, CELL * left :][:, :height, :width] for top, left in corners], 0)

    def join(self, maps: tf.Tensor) -> tf.Tensor:
        """From a feature map for each tile of `cut` to one for each image."""
        if self.count == 1:
            return maps
        of_tiles = iter(tf.split(maps, self.count))
        strips = [
            tf.concat([next(of_tiles)[:, rows, columns] for columns in self._columns.kept()], 2)
            for rows in self._rows.kept()
        ]
        return tf.concat(strips, 1)
