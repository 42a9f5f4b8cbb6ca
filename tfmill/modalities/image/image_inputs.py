"""What the two image modalities share: reading what users hand in, the signatures' inputs, and synthetic images."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.base import InputError, Unreadable
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.image import image_codec, image_ops
from tfmill.modalities.image.decoding import Decoding
from tfmill.modalities.image.image_spec import BaseImageSpec
from tfmill.modalities.image.raw_images import RawImages, white_of
from tfmill.modalities.modality import SYNTHETIC_INPUTS, Modality, RawInput, Signature, Spec, TensorFunction, strings

Endpoint = Callable[[tf.Tensor], dict[str, tf.Tensor]]


class BaseImageModality(Modality[Spec]):
    TENSOR_NAME = "pixels"
    DTYPE = tf.uint8

    def requests(self, record: bytes) -> dict[str, Feed]:
        pixels = self.spec.values(record)
        requests: dict[str, Feed] = {"tensor": {self.TENSOR_NAME: pixels[None]}, "examples": {"examples": [record]}}
        if not cast(BaseImageSpec, self.spec).decoding.takes_plain_files:  # a record's pixels are then no whole file
            return requests
        return {"serving_default": {BaseImageSpec.FILE_INPUT: [image_codec.encode_png(pixels)]}} | requests

    def synthetic_inputs(self, shape: tuple[int | None, ...]) -> Iterator[np.ndarray]:
        """Patches of colour with some grain. Sides that are free are odd and even in turn."""
        random = np.random.default_rng(0)
        for number in range(SYNTHETIC_INPUTS):
            height, width, channels = (side or 40 + number // 8 + axis for axis, side in enumerate(shape[1:]))
            patches = random.integers(0, 256, (2 + number % 7, 2 + number % 5, channels), np.uint8)
            smooth = image_codec.resized(patches, (height, width), Image.Resampling.BICUBIC)
            grain = random.normal(0, number % 4 * 8, smooth.shape)
            yield (smooth + grain).clip(0, 255).astype(np.uint8)[None]


def input_specs() -> dict[str, tf.TensorSpec]:
    """What each of the three signatures takes."""
    return {
        "serving_default": strings(BaseImageSpec.FILE_INPUT),
        "tensor": tf.TensorSpec([None] * 4, tf.uint8, BaseImageModality.TENSOR_NAME),
        "examples": strings("examples"),
    }


def signatures(from_files: Endpoint, from_pixels: Endpoint, from_records: Endpoint) -> dict[str, Signature]:
    """The three signatures of a model whose output depends on the size at which an image arrives."""
    functions = (from_files, from_pixels, from_records)
    return {
        name: Signature(function, [spec])
        for (name, spec), function in zip(input_specs().items(), functions, strict=True)
    }


def map_files(
    files: tf.Tensor, decoding: Decoding, function: TensorFunction, output: tf.TensorSpec | tf.DType
) -> tf.Tensor:
    """Decodes one file at a time, which bounds the memory, and applies `function` to it as a batch of one."""

    def one_file(content: tf.Tensor) -> tf.Tensor:
        return function(image_ops.decode(content, decoding)[None])[0]

    return tf.map_fn(one_file, files, fn_output_signature=output, parallel_iterations=1)


def png_named_like(file: Path) -> Path:
    """The PNG file beside it with its name. Only an image's suffix is replaced."""
    has_image_suffix = image_codec.suffix(file.name) in image_codec.SUFFIXES
    return file.with_name(f"{file.stem if has_image_suffix else file.name}.png")


def decode(raw: RawInput, decoding: Decoding, keep_alpha: bool = False) -> image_codec.DecodedImage:
    """Reads what a user hands to `predict` by the rules of conversion."""
    if isinstance(raw, str):
        return image_codec.read(raw, decoding, keep_alpha)
    if isinstance(raw, bytes):
        return image_codec.decode(raw, decoding, keep_alpha)
    if isinstance(raw, tuple):
        raise Unreadable("this model takes images, and this is a waveform with its rate")
    if isinstance(raw, Image.Image):
        if not raw.width * raw.height:
            raise Unreadable("the image is empty")
        return image_codec.from_image(raw, decoding, keep_alpha)
    return _from_array(raw, decoding)


def _from_array(array: np.ndarray, decoding: Decoding) -> image_codec.DecodedImage:
    has_channels = array.ndim == 3 and (decoding.file_bands > 4 or min(array.shape[0], array.shape[2]) <= 4)
    if not array.size or not (array.ndim == 2 or has_channels):
        raise Unreadable(f"an array of the shape {array.shape} is not one image")
    white = _white_of(array, decoding)
    channels_first = array.ndim == 3 and _has_channels_first(array.shape, decoding)
    sample = RawImages(array.shape, array.dtype.str, channels_first, white).sample(array.tobytes(), decoding)
    return image_codec.DecodedImage(sample.values, "", image_codec.Lost())


def _white_of(array: np.ndarray, decoding: Decoding) -> float:
    """Where the model has a rule for such values, that counts, and not how bright this one array is."""
    is_scaled_by_range = decoding.value_ranges and array.dtype.kind in "iuf" and array.dtype != np.uint8
    if is_scaled_by_range or (array.dtype == np.uint16 and decoding.bits < 16):
        return 65535
    try:
        return white_of("the array", array[None])
    except InputError as error:
        raise Unreadable(str(error)) from error


def _has_channels_first(shape: tuple[int, ...], decoding: Decoding) -> bool:
    if decoding.file_bands <= 4 and min(shape[0], shape[2]) <= 4:
        return shape[2] > 4
    expected = (decoding.file_bands, len(decoding.bands))
    return shape[2] not in expected and (shape[0] in expected or shape[0] < shape[2])
