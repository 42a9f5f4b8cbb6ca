"""A tagger's signatures. Each tag's threshold is moved to one half, so every format holds it."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfmill.base import text
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.results import Tuned
from tfmill.tasks.headed import views
from tfmill.tasks.headed.serving import Answering
from tfmill.tasks.multilabel.layout import OfTags
from tfmill.tasks.preprocessing import Constants, Tensors
from tfmill.tasks.serving import Network, Prediction

THRESHOLDS = "thresholds"  # in `tuned`: the logit from which each tag is given


class Signatures(Answering[OfTags]):
    OUTPUT: ClassVar = "probabilities"
    QUANTIZATION_LOSS = MappingProxyType({"macro_f1": 0.01, "map": 0.01})

    def judge(self, network: Network, seen: tf.Tensor, constants: Constants, tuned: Tuned) -> tf.Tensor:
        return tf.sigmoid(views.logits(network, seen, tuned) - np.array(tuned.get(THRESHOLDS, 0), np.float32))

    def outputs(self, judged: tf.Tensor) -> Tensors:
        judged = tf.ensure_shape(judged, [None, self.layout.outputs])
        tags = [f"{text.quoted_tag(tag)}, " for tag in self.layout.classes]
        given = tf.strings.reduce_join(tf.where(judged >= 0.5, tags, ""), 1)
        return {"labels": tf.strings.regex_replace(given, ", $", ""), "probabilities": judged}

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(one["probabilities"], other["probabilities"], atol=1e-4))

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        each = (dict(zip(self.layout.classes, row, strict=True)) for row in outputs["probabilities"].tolist())
        return [{"labels": [tag for tag in one if one[tag] >= 0.5], "probabilities": one} for one in each]

    def from_portable(self, output: np.ndarray) -> Outputs:
        return {"probabilities": output}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        ours, theirs = one["probabilities"], other["probabilities"]
        return list((((ours >= 0.5) == (theirs >= 0.5)) | (np.abs(ours - theirs) < 1e-4)).all(1))
