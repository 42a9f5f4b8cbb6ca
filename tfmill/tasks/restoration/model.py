"""A restoration model's signatures and predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec, image_inputs
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.pair_modality import ImagePairModality
from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.modalities.modality import RawInput, Signature, TensorFunction
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.model import Model, PortableSpec, Request
from tfmill.tasks.prediction import Prediction
from tfmill.tasks.restoration.target import RestorationTarget


class RestorationModel(Model[ImagePairSpec, RestorationTarget]):
    """Its signatures give the restored image, as `pixels` or as a PNG file."""

    WRITES_FILES: ClassVar = True

    def estimator(self) -> Estimator:
        from tfmill.models.gradient_descent import GradientDescent
        from tfmill.tasks.restoration import networks, objective

        return GradientDescent(networks.configure, objective.RestorationObjective)

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        modality = ImagePairModality(self.spec.input)
        return modality.signatures(modality.image_to_image(fitted.infer, fitted.constants, fitted.params.size))

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return _is_same_image(_first_image(from_record), _first_image(other))

    def request(self, raw: RawInput, out: Path | None) -> Request:
        """The restored image keeps the input's channels and its alpha, where the model allows that."""
        spec = self.spec.input
        image = image_inputs.decode(raw, spec.decoding, keep_alpha=True)
        colour, alpha = np.split(image.pixels, [1 if image.pixels.shape[-1] < 3 else 3], -1)
        keeps_channels = spec.channels == spec.target_channels
        by_channel = keeps_channels and spec.channels == 1  # a grey model restores each channel by itself

        def to_prediction(outputs: Outputs) -> Prediction:
            restored = np.moveaxis(outputs["pixels"][..., 0], 0, -1) if by_channel else outputs["pixels"][0]
            if keeps_channels:
                restored = image_codec.with_channels(restored, colour.shape[-1])
            if alpha.size:
                resized_alpha = image_codec.resized(alpha, restored.shape[:2], Image.Resampling.BICUBIC)
                restored = np.dstack([restored, resized_alpha])
            return {"output": str(image_codec.save(restored, image.format, out))} if out else {"pixels": restored}

        if by_channel:
            return Request({"pixels": np.moveaxis(colour, -1, 0)[..., None]}, to_prediction)
        return Request({"pixels": image_codec.with_channels(colour, spec.channels)[None]}, to_prediction)

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        predictions = []
        for out, content in zip(outs, outputs["image_bytes"], strict=True):
            file = out.with_name(f"{out.name}.png")
            with files.atomic_write(file) as partial:
                partial.write_bytes(content)
            predictions.append(Prediction(output=str(file)))
        return predictions

    def output_file(self, input_file: str, out: Path) -> Path:
        return image_codec.name_to_save(input_file, out)

    def portable(self, params: PostprocessParams) -> PortableSpec:
        height, width = params.size or (None, None)
        return PortableSpec("restored", (None, height, width, self.spec.input.channels), _whole, _outputs, _same_images)


def _whole(fitted: FittedModel) -> TensorFunction:
    """The network on whole images, without tiles."""
    constants = fitted.constants

    def restore(pixels: tf.Tensor) -> tf.Tensor:
        restored = fitted.infer(constants.normalize(constants.preprocess(pixels)))
        return tf.clip_by_value(constants.denormalize(restored), 0, 255)

    return restore


def _outputs(restored: np.ndarray) -> Outputs:
    pixels = np.rint(restored).clip(0, 255).astype(np.uint8)
    return {"pixels": pixels, "image_bytes": np.array([image_codec.encode_png(image) for image in pixels], object)}


def _same_images(first: Outputs, second: Outputs) -> list[bool]:
    return [
        _is_same_image(image_codec.decode(first_file).pixels, image_codec.decode(second_file).pixels)
        for first_file, second_file in zip(first["image_bytes"], second["image_bytes"], strict=True)
    ]


def _first_image(outputs: Outputs) -> Pixels:
    return np.asarray(
        outputs["pixels"][0] if "pixels" in outputs else image_codec.decode(outputs["image_bytes"][0]).pixels
    )


def _is_same_image(first: Pixels, second: Pixels) -> bool:
    """Up to rounding."""
    return bool(np.abs(first.astype(np.int16) - second).max() <= 1)
