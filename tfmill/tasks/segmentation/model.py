"""A segmentation model's signatures and predictions."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import Unreadable, limits
from tfmill.config.settings import Train
from tfmill.data.record_spec import RecordSpec
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.image import image_inputs, image_ops, mask_codec
from tfmill.modalities.image.image_modality import ImageModality
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.modality import RawInput, Signature, TensorFunction
from tfmill.modalities.preprocessing import Tensors
from tfmill.models import model_selection
from tfmill.models.dense.pyramid import PyramidNetwork
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.models.model_selection import Suggestion
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.model import Model, PortableSpec, Request
from tfmill.tasks.prediction import Prediction
from tfmill.tasks.segmentation import masks, sizing
from tfmill.tasks.segmentation.target import SegmentationTarget

_PIXELS_AT_ONCE = 2**19  # in the network
_MOST_LOGITS = 2**28  # in one response
_SAME = 0.999  # the fraction of its pixels in which a mask must agree with another


class SegmentationModel(Model[ImageSpec, SegmentationTarget]):
    """It gives a mask at the image's own size, as `mask` or as a PNG file, and `logits` at the stored size."""

    FROM_SCRATCH: ClassVar = "unet"
    WRITES_FILES: ClassVar = True
    HAS_BACKBONE_VIEWS: ClassVar = True

    def __init__(self, spec: RecordSpec[ImageSpec, SegmentationTarget]) -> None:
        super().__init__(spec)
        self.modality = ImageModality(spec.input)

    def estimator(self) -> Estimator:
        from tfmill.tasks.segmentation.estimator import SegmentationEstimator

        return SegmentationEstimator()

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        return model_selection.resolve(self._suggest(settings), self.FROM_SCRATCH, self.spec, settings, served)

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        height, width, _ = self.spec.input.shape
        logits_shape = [None, height, width, len(self.target.classes)]
        most_images = max(1, _MOST_LOGITS // (height * width * len(self.target.classes)))
        network = self._logits_of_values(fitted, saves_memory=True)

        def within_limit(request: tf.Tensor) -> tf.Tensor:
            refusal = f"Send at most {most_images:,} images at once."
            return checked(request, tf.shape(request)[0] <= most_images, refusal)

        @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8)], autograph=False)
        def logits_of(pixels: tf.Tensor) -> tf.Tensor:
            def one_piece(part: tf.Tensor) -> tf.Tensor:
                logits = network(tf.cast(self.modality.fit(part), tf.float32))
                return tf.debugging.check_numerics(logits, "The model's output")

            logits = in_pieces(one_piece, within_limit(pixels), _PIXELS_AT_ONCE // (height * width), tf.float32)
            return tf.ensure_shape(logits, logits_shape)

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            def mask_file_of(pixels: tf.Tensor) -> tf.Tensor:
                return _mask_file(logits_of(pixels)[0], tf.shape(pixels)[1:3])[None]

            return {
                "mask_bytes": image_inputs.map_files(image_bytes, self.spec.input.decoding, mask_file_of, tf.string)
            }

        def from_pixels(pixels: tf.Tensor) -> Tensors:
            logits = logits_of(pixels)
            size = tf.shape(pixels)[1:3]
            mask = _each(lambda of_image: masks.from_logits(of_image, size), logits, tf.uint8)
            return {"mask": tf.ensure_shape(mask, [None] * 3), "logits": logits}

        def from_records(examples: tf.Tensor) -> Tensors:
            logits = image_ops.from_records(within_limit(examples), logits_of, tf.float32)
            logits = tf.ensure_shape(logits, logits_shape)
            mask_files = _each(lambda pair: _mask_file(*pair), (logits, _mask_sizes(examples)), tf.string)
            return {"mask_bytes": mask_files, "logits": logits}

        return image_inputs.signatures(from_files, from_pixels, from_records)

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        """A record's mask has the original's size, and the other signatures were given the stored image."""
        if "logits" in other:
            return all(_same_masks(from_record, other))
        other_mask = mask_codec.decode(other["mask_bytes"][0])
        mask = masks.in_outputs({"logits": from_record["logits"]}, 0, other_mask.shape)
        return bool(np.mean(mask == other_mask) >= _SAME)

    def request(self, raw: RawInput, out: Path | None) -> Request:
        pixels = image_inputs.decode(raw, self.spec.input.decoding).pixels
        size = pixels.shape[:2]
        if math.prod(size) > limits.SERVED_PIXELS:
            raise Unreadable(masks.TOO_LARGE)
        feed = {"pixels": self.modality.fit_array(pixels)[None]}
        return Request(feed, lambda outputs: self._prediction(masks.in_outputs(outputs, 0, size), out))

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        return [
            self._prediction(mask_codec.decode(png), out.with_name(f"{out.name}.png"))
            for png, out in zip(outputs["mask_bytes"], outs, strict=True)
        ]

    def output_file(self, input_file: str, out: Path) -> Path:
        return image_inputs.png_named_like(out)

    def portable(self, params: PostprocessParams) -> PortableSpec:
        shape = (None, *self.spec.input.shape)
        return PortableSpec("logits", shape, self._logits_of_values, lambda output: {"logits": output}, _same_masks)

    def _logits_of_values(self, fitted: FittedModel, saves_memory: bool = False) -> TensorFunction:
        options = {"saves_memory": saves_memory} if isinstance(fitted.network, PyramidNetwork) else {}

        def logits(pixels: tf.Tensor) -> tf.Tensor:
            return tf.cast(fitted.infer(self.modality.network_input(pixels, fitted.constants), **options), tf.float32)

        return logits

    def _suggest(self, settings: Train) -> Suggestion:
        height, width, _ = self.spec.input.shape
        if max(height, width) < sizing.SMALLEST_FOR_BACKBONE:
            return Suggestion(self.FROM_SCRATCH, f"images of {width}x{height} are too small for a pretrained model")
        if settings.preset == "best":
            return Suggestion(model_selection.LARGER_BACKBONES["image"], "the preset best takes the larger backbone")
        backbone = model_selection.DEFAULT_BACKBONES[self.spec.input.FEATURE]
        return Suggestion(backbone, "a decoder learns far sooner on its features than from scratch")

    def _prediction(self, mask: mask_codec.Ids, out: Path | None) -> Prediction:
        fractions = {
            name: float(np.count_nonzero(mask == class_id) / mask.size)
            for class_id, name in enumerate(self.target.classes)
        }
        if not out:
            return {"mask": mask, "shares": fractions}
        with files.atomic_write(out) as partial:
            partial.write_bytes(mask_codec.encode(mask))
        return {"output": str(out), "shares": fractions}


def _each(function: TensorFunction, values: object, dtype: tf.DType) -> tf.Tensor:
    """One example at a time, which bounds the memory."""
    return tf.map_fn(function, values, fn_output_signature=dtype, parallel_iterations=1)


def _mask_file(logits: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.io.encode_png(masks.from_logits(logits, size)[..., None])


def _mask_sizes(records: tf.Tensor) -> tf.Tensor:
    """Each record's height and width: those of its full mask if it has one, and else those of its image."""
    names = ("mask_height", "mask_width", "height", "width")
    parsed = tf.io.parse_example(records, dict.fromkeys(names, tf.io.FixedLenFeature([], tf.int64, 0)))
    mask_sizes, image_sizes = tf.split(tf.stack([parsed[name] for name in names], 1), 2, 1)
    return tf.where(mask_sizes > 0, mask_sizes, image_sizes)


def _same_masks(first: Outputs, second: Outputs) -> list[bool]:
    is_same_class = first["logits"].argmax(-1) == second["logits"].argmax(-1)
    is_tie = np.abs(first["logits"] - second["logits"]).max(-1) < 1e-3
    return list((is_same_class | is_tie).mean((1, 2)) >= _SAME)
