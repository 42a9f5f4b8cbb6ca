"""An anomaly detector's signatures and predictions."""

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
from tfmill.modalities.image import image_inputs, image_ops
from tfmill.modalities.image.grid_spec import CELL
from tfmill.modalities.image.image_modality import ImageModality
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.modality import RawInput, Signature, TensorFunction
from tfmill.modalities.preprocessing import Tensors
from tfmill.models import model_selection
from tfmill.models.estimator import AnyData, Estimator, FittedModel
from tfmill.models.model_selection import Suggestion
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.results import LabelIssues, ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.anomaly import heat_maps
from tfmill.tasks.anomaly.target import AnomalyTarget
from tfmill.tasks.model import Model, PortableSpec, Request
from tfmill.tasks.prediction import Prediction

_PIXELS_AT_ONCE = 2**19  # in the network
_SAME_HEAT = 0.01
_TOO_LARGE = f"a heat map can have at most {limits.SERVED_PIXELS:,} pixels"


class AnomalyModel(Model[ImageSpec, AnomalyTarget]):
    """An image is anomalous if its `score` is over 1. That is the highest `heat` of its cells."""

    FROM_SCRATCH: ClassVar = "pixels"
    HAS_BACKBONE_VIEWS: ClassVar = True
    MAY_WRITE_FILES: ClassVar = True
    HAS_MARGINS: ClassVar = True
    CHECKS_LABELS: ClassVar = True
    LOWEST_PRECISION: ClassVar = "bfloat16"  # the noise of int8 would add to every distance
    CAN_BE_SEARCHED: ClassVar = False

    def __init__(self, spec: RecordSpec[ImageSpec, AnomalyTarget]) -> None:
        super().__init__(spec)
        self.modality = ImageModality(spec.input)

    def estimator(self) -> Estimator:
        from tfmill.tasks.anomaly.estimator import AnomalyEstimator

        return AnomalyEstimator()

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        backbone = model_selection.DEFAULT_BACKBONES[self.spec.input.FEATURE]
        suggestion = Suggestion(backbone, "its features tell a defect from a change of light or place")
        return model_selection.resolve(suggestion, self.FROM_SCRATCH, self.spec, settings, served)

    def label_issues(self, data: AnyData) -> LabelIssues:
        if len(data.train) > limits.LABEL_CHECK_EXAMPLES:
            return LabelIssues(note=f"Over {limits.LABEL_CHECK_EXAMPLES:,} good images are screened only in a run.")
        return self.estimator().fit(data).label_issues

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        height, width, _ = self.spec.input.shape
        heat_shape = [None, height // CELL, width // CELL]
        network = self._heat_of_values(fitted, saves_memory=True)

        @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8)], autograph=False)
        def heat_of(pixels: tf.Tensor) -> tf.Tensor:
            def one_piece(part: tf.Tensor) -> tf.Tensor:
                return network(tf.cast(self.modality.fit(part), tf.float32))

            heat = in_pieces(one_piece, pixels, _PIXELS_AT_ONCE // (height * width), tf.float32)
            return tf.ensure_shape(tf.debugging.check_numerics(heat, "The model's output"), heat_shape)

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            def one_file(content: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                pixels = image_ops.decode(content, self.spec.input.decoding)
                heat = heat_of(pixels[None])[0]
                return tf.reduce_max(heat), _heat_map_file(heat, tf.shape(pixels)[:2])

            types = (tf.float32, tf.string)
            score, heat_map = tf.map_fn(one_file, image_bytes, fn_output_signature=types, parallel_iterations=1)
            return {"score": score, "anomalous": score > 1, "heat_map_bytes": heat_map}

        def with_verdicts(heat: tf.Tensor) -> Tensors:
            score = tf.reduce_max(heat, [1, 2])
            return {"score": score, "anomalous": score > 1, "heat": heat}

        def from_records(examples: tf.Tensor) -> Tensors:
            heat = tf.ensure_shape(image_ops.from_records(examples, heat_of, tf.float32), heat_shape)
            return with_verdicts(heat) | {"false_alarms": tf.fill(tf.shape(heat)[:1], fitted.params.false_alarms)}

        return image_inputs.signatures(from_files, lambda pixels: with_verdicts(heat_of(pixels)), from_records)

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return all(_same_predictions(from_record, other))

    def request(self, raw: RawInput, out: Path | None) -> Request:
        pixels = image_inputs.decode(raw, self.spec.input.decoding).pixels
        size = pixels.shape[:2]
        if out and math.prod(size) > limits.SERVED_PIXELS:
            raise Unreadable(_TOO_LARGE)

        def attachments(outputs: Outputs) -> dict[str, bytes]:
            return {"heat_map_bytes": heat_maps.as_file(outputs["heat"][0], size)}

        def to_prediction(outputs: Outputs) -> Prediction:
            (prediction,) = self.predictions(outputs, ())
            if out:
                with files.atomic_write(out) as partial:
                    partial.write_bytes(heat_maps.as_file(outputs["heat"][0], size))
                prediction["output"] = str(out)
            return prediction

        return Request({"pixels": self.modality.fit_array(pixels)[None]}, to_prediction, attachments)

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        return [{"anomalous": score > 1, "score": score} for score in outputs["score"].tolist()]

    def margins(self, outputs: Outputs) -> np.ndarray:
        """They are no odds. Halving them has the scores within some percent of the threshold computed exactly."""
        return np.asarray(np.log(np.maximum(outputs["score"], _SAME_HEAT))[:, None] / 2)

    def output_file(self, input_file: str, out: Path) -> Path:
        return image_inputs.png_named_like(out)

    def portable(self, params: PostprocessParams) -> PortableSpec:
        def to_outputs(heat: np.ndarray) -> Outputs:
            return {"heat": heat, "score": heat.max((1, 2))}

        return PortableSpec("heat", (None, *self.spec.input.shape), self._heat_of_values, to_outputs, _same_predictions)

    def _heat_of_values(self, fitted: FittedModel, saves_memory: bool = False) -> TensorFunction:
        return lambda pixels: fitted.infer(
            self.modality.network_input(pixels, fitted.constants), saves_memory=saves_memory
        )


def _heat_map_file(heat: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    size = checked(size, tf.reduce_prod(tf.cast(size, tf.float64)) <= limits.SERVED_PIXELS, _TOO_LARGE)
    levels = tf.image.resize(tf.minimum(heat * heat_maps.THRESHOLD_LEVEL, 255)[..., None], size)
    return tf.io.encode_png(tf.cast(tf.round(levels), tf.uint8))


def _same_predictions(first: Outputs, second: Outputs) -> list[bool]:
    """A score next to the threshold may cross it."""
    name = "heat" if "heat" in first.keys() & second.keys() else "score"
    is_close = np.isclose(first[name], second[name], rtol=_SAME_HEAT, atol=_SAME_HEAT)
    return [bool(of_image.all()) for of_image in is_close]
