"""Images of one size as a network's input."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.modalities import augmentation
from tfmill.modalities.constants import Constants
from tfmill.modalities.image import image_augmentation, image_inputs, image_ops, saliency
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.image_preprocessing import pixels_of
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.modality import (
    FixedSizeModality,
    RawInput,
    RunSignature,
    Saliency,
    Signature,
    SignatureInput,
    TensorFunction,
)

_RAW_FEATURES_SIDE = 16  # pixels


class ImageModality(image_inputs.BaseImageModality[ImageSpec], FixedSizeModality[ImageSpec]):
    CAN_RESIZE: ClassVar = True
    TEST_TIME_AUGMENTATIONS: ClassVar = frozenset({"flip", "shift"})

    @property
    def values_shape(self) -> tuple[int, ...]:
        return self.spec.shape

    @property
    def network_shape(self) -> tuple[int, int, int]:
        return self.spec.shape

    def parse(self, records: list[bytes]) -> tf.Tensor:
        with tf.device("/CPU:0"):
            parsed = tf.io.parse_example(tf.constant(records), {"image": tf.io.FixedLenFeature([], tf.string)})
            return pixels_of(parsed["image"], self.spec)

    def read(self, raw: RawInput) -> np.ndarray:
        return self.fit_array(image_inputs.decode(raw, self.spec.decoding).pixels)

    def fit(self, pixels: tf.Tensor) -> tf.Tensor:
        """Brings a batch of uint8 images to the spec's shape, inside a graph."""
        pixels = image_ops.with_bands(pixels, self.spec.bands, self.spec.shape[2])
        return image_ops.fit(pixels, self.spec.shape, self.spec.fit)

    def fit_array(self, pixels: Pixels) -> Pixels:
        return image_ops.fit_array(pixels, self.spec.shape, self.spec.fit)

    def network_input(self, values: tf.Tensor, constants: Constants) -> tf.Tensor:
        return constants.normalize(constants.preprocess(values))

    def augmenter(self, names: Sequence[str], constants: Constants) -> TensorFunction:
        augmentations = [augmentation.lookup(name, image_augmentation.BUILT_IN) for name in names]

        def augment(images: tf.Tensor, noise: tf.Tensor, size: tf.TensorShape) -> tf.Tensor:
            is_resized = size != images.shape[1:3]
            for function in augmentations:
                images = function(images, noise)
            if is_resized:
                images = tf.image.resize(images, size)
            return self.network_input(images, constants)

        return augment

    def signature_inputs(self) -> dict[str, SignatureInput]:
        def from_files(image_bytes: tf.Tensor) -> tf.Tensor:
            fitted = tf.TensorSpec(self.spec.shape, tf.uint8)
            return image_inputs.map_files(image_bytes, self.spec.decoding, self.fit, fitted)

        def from_records(examples: tf.Tensor) -> tf.Tensor:
            return image_ops.from_records(examples, self.fit, tf.uint8)

        functions: dict[str, TensorFunction]
        functions = {"serving_default": from_files, "tensor": self.fit, "examples": from_records}
        return {name: SignatureInput(spec, functions[name]) for name, spec in image_inputs.input_specs().items()}

    def test_time_views(self, inputs: tf.Tensor, mirror: bool, shift: bool) -> list[tf.Tensor]:
        """The mirror image, and shifts by one pixel each way along the diagonal."""
        views = [tf.reverse(inputs, [2])] if mirror else []
        if shift:
            padded = tf.pad(inputs, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
            moved_up = padded[:, 2:, 2:]
            views += [padded[:, :-2, :-2], tf.reverse(moved_up, [2]) if mirror else moved_up]
        return views

    def feature_signature(self, body: TensorFunction, constants: Constants) -> Signature:
        """From float images in 0..1 to a vector for each."""

        def features(images: tf.Tensor) -> tf.Tensor:
            return body(self.network_input(images * 255, constants), training=False)

        return Signature(features, [tf.TensorSpec([None, *self.spec.shape], tf.float32, "images")])

    def raw_features(self, records: list[bytes]) -> np.ndarray:
        """The pixels at a low resolution. They are enough for digits and icons, and not for photos."""
        size = [min(side, _RAW_FEATURES_SIDE) for side in self.spec.shape[:2]]
        return np.reshape(tf.image.resize(self.parse(records), size, "area"), (len(records), -1))

    def saliency(self, model: RunSignature, values: np.ndarray, class_id: int, side: int = 0) -> Saliency:
        picture = saliency.enlarged(values, max(1, math.ceil(side / max(values.shape[:2]))))
        return Saliency(picture, saliency.overlay(picture, saliency.heat_map(model, values, class_id)))
