"""A regression model's signatures and predictions, which are in the unit of the labels."""

import numpy as np
import tensorflow as tf

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import Estimator, FittedModel
from tfmill.models.head_config import HeadConfig
from tfmill.models.view_averaging import Averager
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.tasks.model import PortableSpec
from tfmill.tasks.pooled.model import PooledModel
from tfmill.tasks.regression.target import RegressionTarget

_SAME = 1e-3  # spreads, within which two predictions count as the same


class RegressionModel(PooledModel[RegressionTarget]):
    """Its signatures give `value`."""

    @property
    def head(self) -> HeadConfig:
        return HeadConfig(1, learning_rate_factor=0.01, measures=True)

    def estimator(self) -> Estimator:
        from tfmill.tasks.regression.estimator import RegressionEstimator

        return RegressionEstimator(self.target, self.head)

    def postprocess(self, fitted: FittedModel, inputs: tf.Tensor) -> tf.Tensor:
        """On the network's own scale."""
        scaled = Averager(fitted, self.modality).logits(inputs)
        return tf.clip_by_value(scaled, *fitted.params.bounds) if fitted.params.bounds else scaled

    def outputs(self, rows: tf.Tensor) -> Tensors:
        """In 64 bits, for values such as dates, which are large and differ little."""
        scaled = tf.cast(tf.ensure_shape(rows, [None, 1])[:, 0], tf.float64)
        return {"value": self.target.unscaled(scaled, tf.exp)}

    def agree(self, from_record: Outputs, other: Outputs) -> bool:
        return all(self._same_values(from_record, other))

    def portable(self, params: PostprocessParams) -> PortableSpec:
        return PortableSpec(
            "value",
            (None, *self.modality.values_shape),
            self._from_values(lambda fitted, inputs: self.target.unscaled(self.postprocess(fitted, inputs), tf.exp)),
            lambda output: {"value": output[:, 0].astype(np.float64)},
            self._same_values,
        )

    def _same_values(self, first: Outputs, second: Outputs) -> list[bool]:
        values = first["value"]
        rounding_in_32_bits = np.minimum(np.spacing(np.abs(values, dtype=np.float32)), self.target.spread / 100)
        allowed = _SAME * (self.target.spread + np.abs(values - self.target.median)) + rounding_in_32_bits
        return list(np.abs(values - second["value"]) <= allowed)
