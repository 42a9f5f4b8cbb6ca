"""A multi-label model's signatures. Each tag's threshold is moved to one half, so exports hold it too."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import text
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.models.head_config import HeadConfig
from tfmill.models.view_averaging import Averager
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel
from tfmill.tasks.model import PortableSpec, ValidationRequest
from tfmill.tasks.multilabel import thresholds
from tfmill.tasks.multilabel.target import MultiLabelTarget
from tfmill.tasks.pooled.model import PooledModel, highest_folds
from tfmill.tasks.prediction import Prediction

_MOST_TO_TUNE = 5000  # examples, for the thresholds


class MultiLabelModel(PooledModel[MultiLabelTarget]):
    """Its signatures give `labels`, as one text, and `probabilities`."""

    HAS_MARGINS: ClassVar = True

    @property
    def head(self) -> HeadConfig:
        return HeadConfig(len(self.target.classes), learning_rate_factor=0.25)

    def estimator(self) -> Estimator:
        from tfmill.tasks.multilabel.estimator import MultiLabelEstimator

        return MultiLabelEstimator(self.target, self.head)

    def validation_request(self, offered: Examples, resolved: ResolvedModel) -> ValidationRequest:
        is_cross_validated = resolved.weights is not None
        if is_cross_validated or self.target.class_counts(offered).max() < thresholds.FEWEST:
            return ValidationRequest()
        return ValidationRequest(highest_folds(offered, _MOST_TO_TUNE))

    def postprocess(self, fitted: FittedModel, inputs: tf.Tensor) -> tf.Tensor:
        logits = Averager(fitted, self.modality).logits(inputs)
        return tf.sigmoid(logits - np.array(fitted.params.thresholds or 0, np.float32))

    def outputs(self, rows: tf.Tensor) -> Tensors:
        probabilities = tf.ensure_shape(rows, [None, self.head.outputs])
        tags = [f"{text.quoted_tag(tag)}, " for tag in self.target.classes]
        joined = tf.strings.reduce_join(tf.where(probabilities >= 0.5, tags, ""), 1)
        return {"labels": tf.strings.regex_replace(joined, ", $", ""), "probabilities": probabilities}

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(from_record["probabilities"], other["probabilities"], atol=1e-4))

    def margins(self, outputs: Outputs) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(outputs["probabilities"]) - np.log1p(-outputs["probabilities"]))

    def predictions(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        predictions = []
        for row in outputs["probabilities"].tolist():
            probabilities = dict(zip(self.target.classes, row, strict=True))
            labels = [tag for tag, probability in probabilities.items() if probability >= 0.5]
            predictions.append(Prediction(labels=labels, probabilities=probabilities))
        return predictions

    def portable(self, params: PostprocessParams) -> PortableSpec:
        return PortableSpec(
            "probabilities",
            (None, *self.modality.values_shape),
            self._from_values(self.postprocess),
            lambda output: {"probabilities": output},
            _same_tags,
        )


def _same_tags(first: Outputs, second: Outputs) -> list[bool]:
    is_same_side = (first["probabilities"] >= 0.5) == (second["probabilities"] >= 0.5)
    is_tie = np.abs(first["probabilities"] - second["probabilities"]) < 1e-4
    return list((is_same_side | is_tie).all(1))
