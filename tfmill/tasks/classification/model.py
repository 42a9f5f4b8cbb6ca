"""A classifier's signatures and predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config.search_space import Range
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec
from tfmill.modalities.modality import RunSignature, Signature
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import AnyData, Estimator, FittedModel
from tfmill.models.head_config import HeadConfig
from tfmill.models.view_averaging import Averager
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import LabelIssues, ResolvedModel
from tfmill.tasks.classification import postprocessing
from tfmill.tasks.classification.target import ClassificationTarget
from tfmill.tasks.model import PortableSpec, ValidationRequest
from tfmill.tasks.pooled.model import PooledModel, highest_folds
from tfmill.tasks.prediction import Prediction, by_row

_UNSURE_MARGIN = 0.2  # between the two largest probabilities
_SALIENCY_SIDE = 256  # pixels, to which a small image's map is enlarged
_MOST_TO_CALIBRATE = 1500  # examples, which settle one number well enough


class ClassificationModel(PooledModel[ClassificationTarget]):
    """Its signatures give `label`, `probabilities` and `unsure`."""

    HAS_MARGINS: ClassVar = True
    CHECKS_LABELS: ClassVar = True
    SEARCH_SPACES: ClassVar = PooledModel.SEARCH_SPACES | {
        "fast": {
            "learning_rate": Range(0.01, 0.5),
            "loss": ["smoothed_crossentropy", "lightly_smoothed_crossentropy", "crossentropy", "focal"],
        },
        "forest": {"preset": ["quick", "standard", "best"], "balance": ["none", "weights"]},
    }

    @property
    def head(self) -> HeadConfig:
        return HeadConfig(len(self.target.classes), is_exclusive=True)

    def estimator(self) -> Estimator:
        from tfmill.tasks.classification.estimator import ClassificationEstimator

        return ClassificationEstimator(self.target, self.head)

    def validation_request(self, offered: Examples, resolved: ResolvedModel) -> ValidationRequest:
        from tfmill.tasks.classification import calibration

        if resolved.weights:  # a linear probe cross-validates
            return ValidationRequest()
        counts = self.target.class_counts(offered)
        if len(counts) == 2 and counts.min() >= calibration.FEWEST_FOR_THRESHOLD:
            return ValidationRequest(offered, tunes_for_metric=True)
        examples = highest_folds(offered, _MOST_TO_CALIBRATE)
        return ValidationRequest(examples if len(examples) >= 1.5 * calibration.FEWEST_FOR_TEMPERATURE else None)

    def label_issues(self, data: AnyData) -> LabelIssues:
        from tfmill.tasks.classification import label_issues

        return label_issues.without_training(data)

    def postprocess(self, fitted: FittedModel, inputs: tf.Tensor) -> tf.Tensor:
        """The probabilities, and in one more column whether the prediction is unsure."""
        detector = fitted.outlier_detector
        view_weight = postprocessing.view_weight(fitted.params)
        averaged = Averager(fitted, self.modality).run(inputs, detector is not None, view_weight)
        probabilities = postprocessing.probabilities(averaged.logits, fitted.params)
        first, second = tf.unstack(tf.math.top_k(probabilities, 2).values, 2, 1)
        is_unsure = first - second < _UNSURE_MARGIN
        if detector:
            is_unsure |= detector.is_outlier(averaged.features)
        return tf.concat([probabilities, tf.cast(is_unsure, tf.float32)[:, None]], 1)

    def outputs(self, rows: tf.Tensor) -> Tensors:
        rows = tf.ensure_shape(rows, [None, self.head.outputs + 1])
        probabilities = rows[:, :-1]
        label = tf.gather(tf.constant(self.target.classes), tf.argmax(probabilities, -1))
        return {"label": label, "probabilities": probabilities, "unsure": rows[:, -1] > 0}

    def signatures(self, fitted: FittedModel) -> dict[str, Signature]:
        signatures = super().signatures(fitted)
        if fitted.params.evidence:
            signatures["evidence"] = self._class_activation_signature(fitted)
        return signatures

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(from_record["probabilities"], other["probabilities"], atol=1e-4))

    def margins(self, outputs: Outputs) -> np.ndarray:
        """Of each class against the likeliest of the others."""
        logs = np.log(np.maximum(outputs["probabilities"], np.finfo(np.float32).tiny))
        second, first = np.partition(logs, -2, 1)[:, -2:].T[..., None]
        return np.asarray(logs - np.where(logs == first, second, first))

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        predictions = []
        rows: list[Any] = by_row(outputs)
        for row in rows:
            probabilities = dict(zip(self.target.classes, row["probabilities"], strict=True))
            label = row["label"]
            prediction = Prediction(label=label, probability=probabilities[label], probabilities=probabilities)
            if "unsure" in row:  # an exported file does not tell
                prediction["unsure"] = row["unsure"]
            predictions.append(prediction)
        return predictions

    def explain(self, model: RunSignature, file: str, out: Path) -> Prediction:
        request = self.request(file, None)
        prediction = request.to_prediction(model("tensor", request.feed))
        (values,) = request.feed[self.modality.TENSOR_NAME]
        found = self.modality.saliency(model, values, self.target.ids[prediction["label"]], _SALIENCY_SIDE)
        if found is None:
            raise InputError(f"Predictions for {self.spec.input.NOUN} cannot be explained.")
        with files.atomic_write(out) as partial:
            partial.write_bytes(image_codec.encode_png(np.concatenate([found.input, found.heat_map], 1)))
        if found.span:
            prediction["start"], prediction["end"] = (round(seconds, 2) for seconds in found.span)
        return prediction

    def portable(self, params: PostprocessParams) -> PortableSpec:
        def probabilities(fitted: FittedModel, inputs: tf.Tensor) -> tf.Tensor:
            logits = Averager(fitted, self.modality).logits(inputs, postprocessing.view_weight(fitted.params))
            return postprocessing.probabilities(logits, fitted.params)

        def to_outputs(output: np.ndarray) -> Outputs:
            labels = [self.target.classes[class_id].encode() for class_id in output.argmax(1)]
            return {"probabilities": output, "label": np.array(labels, object)}

        shape = (None, *self.modality.values_shape)
        return PortableSpec("probabilities", shape, self._from_values(probabilities), to_outputs, _same_classes)

    def _class_activation_signature(self, fitted: FittedModel) -> Signature:
        """Gives each cell's evidence for the predicted class, against the mean of all classes."""
        classes = self.head.outputs
        spec, to_values = self.modality.signature_inputs()["tensor"]

        def class_activation_map(inputs: tf.Tensor) -> tf.Tensor:
            activations = fitted.infer(inputs, with_activations=True)
            predicted = tf.argmax(postprocessing.with_threshold(activations.logits, fitted.params), -1)
            contrast = tf.one_hot(predicted, classes) - 1 / classes
            return tf.reduce_sum(activations.class_maps * contrast[:, None, None], -1)

        def evidence(pixels: tf.Tensor) -> Tensors:
            maps = self._piecewise(class_activation_map, to_values, fitted)(pixels)
            return {"evidence": tf.ensure_shape(maps, [None] * 3)}

        return Signature(evidence, [spec])


def _same_classes(first: Outputs, second: Outputs) -> list[bool]:
    is_tie = np.abs(first["probabilities"] - second["probabilities"]).max(1) < 1e-4
    return list((first["label"] == second["label"]) | is_tie)
