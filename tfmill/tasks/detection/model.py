"""A detector's signatures and predictions."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.config.settings import Train
from tfmill.data.record_spec import RecordSpec
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.bounded_ops import in_pieces
from tfmill.modalities.image import fitting, image_inputs, image_ops
from tfmill.modalities.image.image_modality import ImageModality
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.modality import RawInput, Signature, TensorFunction
from tfmill.modalities.preprocessing import Tensors
from tfmill.models import model_selection
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.models.model_selection import Suggestion
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel
from tfmill.store.versions import Version
from tfmill.tasks.detection import coco_output, decoding, drawing, geometry
from tfmill.tasks.detection.geometry import Detections
from tfmill.tasks.detection.target import DetectionTarget
from tfmill.tasks.model import Model, PortableSpec, Request, ValidationRequest
from tfmill.tasks.pooled.model import highest_folds
from tfmill.tasks.prediction import Detection, Prediction

_PIXELS_AT_ONCE = 2**19  # in the network
_MOST_VALIDATED = 150  # images
_MOST_VALIDATED_PIXELS = 2**25
_SAME_BOX = 0.9  # the IoU
_SAME_SCORE = 0.01


class DetectionModel(Model[ImageSpec, DetectionTarget]):
    """Its boxes are in pixels of the image that a signature is given."""

    FROM_SCRATCH: ClassVar = "convnet"
    HAS_BACKBONE_VIEWS: ClassVar = True
    MAY_WRITE_FILES: ClassVar = True
    SUMMARY_FILE: ClassVar = "predictions.coco.json"

    def __init__(self, spec: RecordSpec[ImageSpec, DetectionTarget]) -> None:
        super().__init__(spec)
        self.modality = ImageModality(spec.input)
        self._pixel_count = math.prod(spec.input.shape[:2])

    def estimator(self) -> Estimator:
        from tfmill.tasks.detection.estimator import DetectionEstimator

        return DetectionEstimator()

    def resolve(self, examples: int, settings: Train, served: Version | None) -> ResolvedModel:
        backbone = model_selection.DEFAULT_BACKBONES[self.spec.input.FEATURE]
        suggestion = Suggestion(backbone, "a detector learns far sooner on its features than from scratch")
        return model_selection.resolve(suggestion, self.FROM_SCRATCH, self.spec, settings, served)

    def validation_request(self, offered: Examples, resolved: ResolvedModel) -> ValidationRequest:
        """For the score threshold."""
        return ValidationRequest(validation_part(offered, self.spec.input))

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        detect = self._candidates_of_values(fitted, saves_memory=True)

        @tf.function(input_signature=[tf.TensorSpec([None] * 4, tf.uint8)], autograph=False)
        def candidates_of(pixels: tf.Tensor) -> tf.Tensor:
            def one_piece(part: tf.Tensor) -> tf.Tensor:
                return detect(tf.cast(self.modality.fit(part), tf.float32))

            rows = in_pieces(one_piece, pixels, _PIXELS_AT_ONCE // self._pixel_count, tf.float32)
            rows = tf.ensure_shape(rows, [None, None, decoding.COLUMNS])
            return self._in_pixels_of(tf.debugging.check_numerics(rows, "The model's output"), tf.shape(pixels)[1:3])

        def from_files(image_bytes: tf.Tensor) -> Tensors:
            of_image = tf.TensorSpec([None, decoding.COLUMNS])
            return self._detections(
                image_inputs.map_files(image_bytes, self.spec.input.decoding, candidates_of, of_image)
            )

        def with_candidates(rows: tf.Tensor) -> Tensors:
            return self._detections(rows) | {"candidates": _trimmed(rows, rows[..., 4] > 0)}

        return image_inputs.signatures(
            from_files,
            lambda pixels: with_candidates(candidates_of(pixels)),
            lambda examples: with_candidates(image_ops.from_records(examples, candidates_of, tf.float32)),
        )

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return all(_same_detections(from_record, other))

    def request(self, raw: RawInput, out: Path | None) -> Request:
        pixels = image_inputs.decode(raw, self.spec.input.decoding).pixels
        size = pixels.shape[:2]

        def to_prediction(outputs: Outputs) -> Prediction:
            frame = fitting.frame(size, self.spec.input.shape, self.spec.input.fit)
            found = Detections.of_rows(outputs["candidates"][0]).detected().within(frame)
            boxes = geometry.from_fractions(geometry.to_fractions(found.boxes, frame), geometry.whole(size))
            found = found._replace(boxes=boxes)
            prediction = self._prediction(found)
            if out:
                self._draw(raw, found, out)
                prediction.update({"height": size[0], "width": size[1], "output": str(out)})
            return prediction

        return Request({"pixels": fitting.fit(pixels, self.spec.input.shape, self.spec.input.fit)[None]}, to_prediction)

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        return [self._prediction(Detections.of_rows(rows).detected()) for rows in outputs["candidates"]]

    def output_file(self, input_file: str, out: Path) -> Path:
        """Its name differs from the input's, so that the COCO file never leads a tool to a drawn image."""
        return out.with_name(f"{out.name}.boxes.jpg")

    def summary(self, predictions: Sequence[Prediction]) -> bytes:
        return coco_output.encode(predictions, self.target.classes)

    def portable(self, params: PostprocessParams) -> PortableSpec:
        return PortableSpec(
            "candidates",
            (None, *self.spec.input.shape),
            lambda fitted: self._candidates_of_values(fitted, saves_memory=False),
            lambda output: {"candidates": output},
            _same_detections,
            stable_part=_best_scores,
        )

    def _candidates_of_values(self, fitted: FittedModel, saves_memory: bool) -> TensorFunction:
        def candidates(pixels: tf.Tensor) -> tf.Tensor:
            dense = fitted.infer(self.modality.network_input(pixels, fitted.constants), saves_memory=saves_memory)
            params = fitted.params
            return decoding.candidates(dense, self.spec.input.shape, params.candidates, params.threshold or 0)

        return candidates

    def _in_pixels_of(self, rows: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """Takes candidates from the stored size to that of the image which was fitted to it."""
        frame = tf.cast(image_ops.frame(size, self.spec.input.shape, self.spec.input.fit), tf.float32)
        fractions = (rows[..., :4] - tf.tile(frame[:2], [2])) / tf.tile(frame[2:] - frame[:2], [2])
        boxes = tf.clip_by_value(fractions, 0, 1) * tf.tile(tf.cast(size[::-1], tf.float32), [2])
        is_shown = tf.reduce_all(boxes[..., 2:] > boxes[..., :2], -1) & (rows[..., 4] > 0)  # and not in the padding
        return decoding.without(tf.concat([boxes, rows[..., 4:]], -1), ~is_shown)

    def _detections(self, rows: tf.Tensor) -> Tensors:
        """The candidates that reach the threshold. An image that has fewer than another is filled up with zeros."""
        rows = _trimmed(rows * rows[..., 6:], rows[..., 6] > 0)
        class_ids = tf.cast(rows[..., 5] + rows[..., 6] - 1, tf.int32)  # -1 in the rows that fill up
        return {
            "boxes": rows[..., :4],
            "scores": rows[..., 4],
            "class_ids": class_ids,
            "labels": tf.gather(["", *self.target.classes], class_ids + 1),
            "count": tf.cast(tf.reduce_sum(rows[..., 6], 1), tf.int32),
        }

    def _prediction(self, found: Detections) -> Prediction:
        boxes = found.boxes.astype(np.float64).round(2).tolist()
        detections = [
            Detection(label=self.target.classes[class_id], score=round(score, 4), box=box)
            for class_id, score, box in zip(found.classes, found.scores.tolist(), boxes, strict=True)
        ]
        return {"detections": detections}

    def _draw(self, raw: RawInput, found: Detections, out: Path) -> None:
        """The image is decoded again, as hundreds may be waiting for the model."""
        pixels = image_inputs.decode(raw, self.spec.input.decoding).pixels
        names = (self.target.classes[class_id] for class_id in found.classes)
        captions = [f"{name} {score:.2f}" for name, score in zip(names, found.scores, strict=True)]
        with files.atomic_write(out) as partial, partial.open("wb") as stream:
            drawing.draw(pixels, found.boxes, found.classes, captions).save(stream, "JPEG", quality=90)


def validation_part(examples: Examples, spec: ImageSpec) -> Examples:
    """As many of the examples as are worth scoring after each epoch."""
    return highest_folds(
        examples, int(np.clip(_MOST_VALIDATED_PIXELS // math.prod(spec.shape[:2]), 1, _MOST_VALIDATED))
    )


def _trimmed(rows: tf.Tensor, is_used: tf.Tensor) -> tf.Tensor:
    """Without the last rows that no image of the batch uses, but with one at least."""
    counts = tf.reduce_sum(tf.cast(is_used, tf.int32), 1)
    return rows[:, : tf.maximum(tf.reduce_max(counts), 1)]


def _same_detections(first: Outputs, second: Outputs) -> list[bool]:
    """For each image, whether each has all that the other detects. A score next to the threshold may cross it."""
    pairs = zip(_found_in(first), _found_in(second), strict=True)
    are_same = [_are_among(one.detected(), other) and _are_among(other.detected(), one) for one, other in pairs]
    if "candidates" not in first.keys() & second.keys():
        return are_same
    score_gaps = _best_scores(first["candidates"]) - _best_scores(second["candidates"])  # in case nothing is detected
    return list(are_same & (np.abs(score_gaps) <= _SAME_SCORE))


def _best_scores(candidates: np.ndarray) -> np.ndarray:
    """Other columns and rows say less of a file's precision, as rows with nearly equal scores may change places."""
    return candidates[:, 0, 4]


def _found_in(outputs: Outputs) -> list[Detections]:
    if "candidates" in outputs:
        return list(map(Detections.of_rows, outputs["candidates"]))
    columns = np.stack([outputs["scores"], outputs["class_ids"], outputs["scores"] > 0], -1)
    return list(map(Detections.of_rows, np.concatenate([outputs["boxes"], columns], -1)))


def _are_among(some: Detections, others: Detections) -> bool:
    is_same = geometry.iou(some.boxes, others.boxes) >= _SAME_BOX
    is_same &= some.classes[:, None] == others.classes
    is_same &= np.abs(some.scores[:, None] - others.scores) <= _SAME_SCORE
    return bool(is_same.any(1).all())
