"""An image as a model's input."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.io.savedmodel.session import Feed
from tfmill.modalities import blocks
from tfmill.modalities.image import image_codec, image_ops
from tfmill.store.records import Examples
from tfmill.tasks import given
from tfmill.tasks.inputs import augment, facts
from tfmill.tasks.inputs.base import Entrance, Input
from tfmill.tasks.inputs.pictured import Pictured
from tfmill.tasks.inputs.preprocessing import parse
from tfmill.tasks.preprocessing import Constants, as_input

SHOWN = 320  # pixels, in the report


class Picture(Input[Pictured]):
    NAME: ClassVar = "pixels"
    DTYPE: ClassVar = tf.uint8
    FILE_INPUT: ClassVar = "image_bytes"
    SAMPLE_FILE: ClassVar = "picture.jpg"

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def parse(self, records: list[bytes]) -> tf.Tensor:
        return parse(records, self.layout)

    def for_network(self, values: tf.Tensor, constants: Constants) -> tf.Tensor:
        return as_input(values, constants)

    def augmenter(self, names: Sequence[str], constants: Constants) -> Callable[..., tf.Tensor]:
        augmentations = [augment.named(name) for name in names]

        def augmented(images: tf.Tensor, noise: tf.Tensor, size: tf.TensorShape) -> tf.Tensor:
            is_shrunk = size != images.shape[1:3]
            for augmentation in augmentations:
                images = augmentation(images, noise)
            return as_input(tf.image.resize(images, size) if is_shrunk else images, constants)

        return augmented

    def usual_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        return suggested

    def fit(self, pixels: tf.Tensor) -> tf.Tensor:
        return image_ops.fit(pixels, self.layout.shape, self.layout.fit)

    def entrances(self) -> dict[str, Entrance]:
        def from_files(image_bytes: tf.Tensor) -> tf.Tensor:
            def one(data: tf.Tensor) -> tf.Tensor:
                return self.fit(image_ops.decode(data, self.layout.bits)[None])[0]

            spec = tf.TensorSpec(self.shape, tf.uint8)
            return tf.map_fn(one, image_bytes, fn_output_signature=spec, parallel_iterations=1)

        def from_records(examples: tf.Tensor) -> tf.Tensor:
            return image_ops.from_records(examples, self.fit, tf.uint8)

        return {
            "serving_default": Entrance(tf.TensorSpec([None], tf.string, self.FILE_INPUT), from_files),
            "tensor": Entrance(tf.TensorSpec([None] * 4, tf.uint8, self.NAME), self.fit),
            "examples": Entrance(tf.TensorSpec([None], tf.string, "examples"), from_records),
        }

    def requests(self, record: bytes) -> dict[str, Feed]:
        pixels = self.layout.pixels(record)
        return {
            "serving_default": {self.FILE_INPUT: [image_codec.encode_png(pixels)]},
            "tensor": {self.NAME: pixels[None]},
            "examples": {"examples": [record]},
        }

    def read(self, one: given.Given, /) -> np.ndarray:
        return image_ops.fit_array(given.picture(one, self.layout.bits).pixels, self.layout.shape, self.layout.fit)

    def card(self, record: bytes, caption: list[str]) -> blocks.Card:
        return blocks.Card(caption, [blocks.picture(self.layout.pixels(record), SHOWN)])

    def facts(self, examples: Examples) -> dict[str, Mapping[str, float]]:
        return facts.of_pictures(examples, "source_")
