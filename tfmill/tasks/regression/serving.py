"""A regressor's signatures. They answer in the unit of the labels."""

from typing import ClassVar, cast

import numpy as np
import tensorflow as tf

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.results import Tuned
from tfmill.tasks.headed import views
from tfmill.tasks.headed.serving import Answering
from tfmill.tasks.preprocessing import Constants, Tensors
from tfmill.tasks.regression.layout import KNEE, OfNumbers
from tfmill.tasks.serving import Network

BOUNDS = "bounds"  # in `tuned`: of the network's answers, on its own scale
_CLOSE = 1e-3  # spreads


class Signatures(Answering[OfNumbers]):
    OUTPUT: ClassVar = "value"

    def __init__(self, layout: OfNumbers) -> None:
        super().__init__(layout)
        self.QUANTIZATION_LOSS = {"mae": layout.spread / 100, "rmse": layout.spread / 100, "r2": 0.01}

    def judge(self, network: Network, seen: tf.Tensor, constants: Constants, tuned: Tuned) -> tf.Tensor:
        return tf.clip_by_value(views.logits(network, seen, tuned), *cast(list[float], tuned[BOUNDS]))

    def outputs(self, judged: tf.Tensor) -> Tensors:
        """In 64 bits, for values such as dates, which are large and differ little."""
        scaled = tf.cast(tf.ensure_shape(judged, [None, 1])[:, 0], tf.float64)
        return {"value": self.layout.unscaled(tf.exp(scaled / KNEE))}

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        scaled = super().portable(network, constants, tuned)
        return lambda values: self.layout.unscaled(tf.exp(scaled(values) / KNEE))

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return all(self.same_answers(one, other))

    def from_portable(self, output: np.ndarray) -> Outputs:
        return {"value": output[:, 0].astype(np.float64)}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        allowed = _CLOSE * (self.layout.spread + np.abs(one["value"] - self.layout.median))
        allowed += np.minimum(np.spacing(np.abs(one["value"], dtype=np.float32)), self.layout.spread / 100)  # 32 bits
        return list(np.abs(one["value"] - other["value"]) <= allowed)
