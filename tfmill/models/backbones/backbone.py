"""The backbone contract: a pretrained network that owns its front end, and gives pooled features and a feature map."""

import abc
from typing import Any, ClassVar, NamedTuple, Protocol

import keras
import tensorflow as tf

from tfmill.models.layers import resize


class Features(NamedTuple):
    """What a backbone makes of a batch."""

    pooled: tf.Tensor  # batch x width; it starts with the mean of the map, if there is one
    map: tf.Tensor | None  # batch x rows x columns x depth; for audio, a row is a frame


class FrontEnd(Protocol):
    def __call__(self, values: tf.Tensor, size: tuple[int, int], /) -> tf.Tensor:
        """From a batch of float values, as records store them, to the input of a backbone's layer."""


class ImageFrontEnd(NamedTuple):
    """Brings images to the size, channels and scale that a network was trained with."""

    channels: int
    scale: Any  # for pixels in 0..255; a number, or one for each channel
    offset: Any

    def __call__(self, pixels: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
        pixels = resize(pixels, size)
        if pixels.shape[-1] != self.channels:
            pixels = tf.tile(pixels, [1, 1, 1, 3]) if self.channels == 3 else tf.image.rgb_to_grayscale(pixels)
        return pixels * self.scale + self.offset


class Backbone(abc.ABC):
    """A family of pretrained networks implements `features`, and sets the attributes that differ.

    Attributes:
        layer: Holds the weights.
        front_end: From a modality's float values to the layer's input.
        size: The height and width that it was trained at. For audio, those of a window as a spectrogram.
        stride: Pixels from one cell of its map to the next; 0 if it takes only `size`.
        works_at_any_size: Whether it also does well on fewer pixels than `size`.
        has_outlier_activations: Whether a few activations dwarf the rest, so that int8 must spare them all.
        fine_tuning_rate: The learning rate at which it is fine-tuned.
        stage_depths: A dense map joins stages of equal width. For each, how far into the network it lies, up to 1.

    Example:
        backbone = loading.load(folder)
        features = backbone(pixels, size=backbone.size)
        features.pooled.shape  # (batch, width)
    """

    TAKES_IMAGES: ClassVar[bool] = True
    stride = 0
    works_at_any_size = False
    has_outlier_activations = False
    fine_tuning_rate = 1e-4
    stage_depths: tuple[float, ...] = (1,)

    def __init__(self, layer: keras.Layer, front_end: FrontEnd, size: tuple[int, int]) -> None:
        self.layer = layer
        self.front_end = front_end
        self.size = size

    @abc.abstractmethod
    def features(self, inputs: tf.Tensor, dense: bool) -> Features:
        """Runs the layer on the front end's output.

        Args:
            inputs: A batch.
            dense: Whether the map is for predictions at each pixel or frame. It may then join several depths.
        """

    def __call__(self, values: tf.Tensor, size: tuple[int, int], dense: bool = False) -> Features:
        """The features of a batch of float values as records store them, which are looked at in the given size."""
        return self.features(self.front_end(values, size), dense)


class LayerBackbone(Backbone):
    """Any layer that gives a feature map, a sequence of tokens, or a vector."""

    def features(self, inputs: tf.Tensor, dense: bool) -> Features:
        # Batch norm keeps the statistics that it came with: small batches of little data would spoil them.
        output = tf.cast(tf.nest.flatten(self.layer(inputs, training=False))[0], tf.float32)
        if output.shape.rank == 4:
            return Features(tf.concat([tf.reduce_mean(output, [1, 2]), tf.reduce_max(output, [1, 2])], 1), output)
        if output.shape.rank == 3:
            return Features(tf.concat([tf.reduce_mean(output, 1), output[:, 0]], 1), None)
        return Features(output, None)
