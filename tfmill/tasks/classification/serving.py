"""A classifier's signatures."""

import math
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, cast

import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec
from tfmill.store.results import Tuned
from tfmill.tasks.classification import heat
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.headed import views
from tfmill.tasks.headed.serving import Answering
from tfmill.tasks.preprocessing import Constants, Tensors
from tfmill.tasks.serving import Explaining, Model, Network, Prediction, Signature, plain

_CLOSE = 0.2  # between the two largest probabilities
_SHOWN = 256  # pixels, to which a small image's heat map is enlarged
FAMILIAR = "familiar"  # a constant that the learner may add
FADING = "views_fade"


class Signatures(Answering[OfClasses], Explaining[OfClasses]):
    OUTPUT: ClassVar = "probabilities"
    QUANTIZATION_LOSS = MappingProxyType(dict.fromkeys(("accuracy", "balanced_accuracy", "macro_f1", "pr_auc"), 0.01))

    def judge(self, network: Network, seen: tf.Tensor, constants: Constants, tuned: Tuned) -> tf.Tensor:
        """The probabilities, and in one more column whether the answer is unsure."""
        familiar = constants.get(FAMILIAR)
        found = views.in_full(network, seen, tuned, with_features=bool(familiar), doubt=doubt(tuned))
        first, second = tf.unstack(tf.math.top_k(chances := _calibrated(found["logits"], tuned), 2).values, 2, 1)
        is_unsure = (first - second < _CLOSE) | (familiar.is_strange(found["features"]) if familiar else False)
        return tf.concat([chances, tf.cast(is_unsure, tf.float32)[:, None]], 1)

    def outputs(self, judged: tf.Tensor) -> Tensors:
        judged = tf.ensure_shape(judged, [None, self.layout.outputs + 1])
        label = tf.gather(tf.constant(self.layout.classes), tf.argmax(judged[:, :-1], -1))
        return {"label": label, "probabilities": judged[:, :-1], "unsure": judged[:, -1] > 0}

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        usual, classes = super().signatures(network, constants, tuned), self.layout.outputs

        def piece(seen: tf.Tensor) -> tf.Tensor:
            found = network(seen, in_full=True)
            said = tf.one_hot(tf.argmax(shifted(found["logits"], tuned), -1), classes)
            return tf.reduce_sum(found["evidence"] * (said - 1 / classes)[:, None, None], -1)

        def evidence(pixels: tf.Tensor) -> Tensors:
            run = self.piecewise(piece, self.input.entrances()["tensor"].to_values, constants)
            return {"evidence": tf.ensure_shape(run(pixels), [None] * 3)}

        return usual | ({"evidence": usual["tensor"]._replace(function=evidence)} if tuned.get("evidence") else {})

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(one["probabilities"], other["probabilities"], atol=1e-4))

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Prediction]:
        def named(label: str, probabilities: list[float], **more: object) -> Prediction:
            by_class = dict(zip(self.layout.classes, probabilities, strict=True))
            return {"label": label, "probability": by_class[label], "probabilities": by_class, **more}

        return [named(**one) for one in plain(outputs)]

    def explain(self, model: Model, file: str, out: Path) -> Prediction:
        if not self.layout.picture_bits():
            raise InputError("Only answers about images can be explained, and this model takes sound.")
        asked = self.question(file, None)
        answer, (pixels,) = asked.answer(model("tensor", asked.feed)), asked.feed["pixels"]
        warmth = heat.of(model, pixels, self.layout.ids[str(answer["label"])])
        times = math.ceil(_SHOWN / max(pixels.shape[:2]))
        large = image_codec.with_channels(pixels.repeat(times, 0).repeat(times, 1), 3)
        with files.replacing(out) as partial:
            partial.write_bytes(image_codec.encode_png(np.concatenate([large, heat.over(large, warmth)], 1)))
        return answer

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        return lambda values: probabilities(network, self.input.for_network(values, constants), tuned)

    def from_portable(self, output: np.ndarray) -> Outputs:
        labels = [self.layout.classes[at].encode() for at in output.argmax(1)]
        return {"probabilities": output, "label": np.array(labels, object)}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        is_tie = np.abs(one["probabilities"] - other["probabilities"]).max(1) < 1e-4
        return list((one["label"] == other["label"]) | is_tie)


def shifted(logits: Any, tuned: Tuned) -> Any:
    """With a tuned threshold moved to one half, so that the larger probability wins."""
    threshold = tuned.get("threshold")  # AutoGraph cannot read := in a condition
    return logits - [0.0, math.log(threshold / (1 - threshold))] if isinstance(threshold, float) else logits


def confidence(logits: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    """The probability of the answer, before calibration, as a column."""
    return tf.reduce_max(tf.nn.softmax(shifted(logits, tuned)), 1, keepdims=True)


def doubt(tuned: Tuned) -> views.Doubt | None:
    """The other views fade out between two confidences, so that a rounding error cannot make an answer jump."""
    if FADING not in tuned:
        return None
    low, high = cast(list[float], tuned[FADING])
    return lambda logits: tf.minimum(tf.nn.relu((high - confidence(logits, tuned)) / (high - low)), 1.0)


def probabilities(network: Network, images: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    return _calibrated(views.logits(network, images, tuned, doubt(tuned)), tuned)


def _calibrated(logits: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    return tf.nn.softmax(shifted(logits, tuned) / tuned.get("temperature", 1.0))
