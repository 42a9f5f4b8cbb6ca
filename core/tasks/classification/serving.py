"""A classifier's signatures."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.core.base import files
from tfmill.core.formats import picture_ops, pictures
from tfmill.core.formats.bounded_ops import in_pieces
from tfmill.core.formats.served import Outputs
from tfmill.core.store.results import Tuned
from tfmill.core.tasks.classification import heat
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.given import Given, picture
from tfmill.core.tasks.preprocessing import Constants, Tensors, as_input
from tfmill.core.tasks.serving import (
    Answer,
    Convertible,
    Explaining,
    Model,
    Network,
    Question,
    Signature,
    for_pictures,
    plain,
)

_AT_ONCE = 2**21  # pixels in the network; tiny files are enlarged to its size, so a small request can hold many more
_CLOSE = 0.2  # between the two largest probabilities
_SHOWN = 256  # pixels, to which a small picture's heat map is enlarged
FAMILIAR, PIXELS = "familiar", "pixels"  # constants that a learner may add: a Familiar, and a backbone's input size


class Signatures(Convertible[Classes], Explaining[Classes]):
    OUTPUT: ClassVar = "probabilities"
    QUANTIZATION_LOSS: ClassVar = dict.fromkeys(("accuracy", "balanced_accuracy", "macro_f1", "pr_auc"), 0.01)

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        layout, familiar = self.layout, constants.get(FAMILIAR)
        at_once = _AT_ONCE // max(math.prod(layout.shape[:2]), constants.get(PIXELS, 0))

        def fit(pixels: tf.Tensor) -> tf.Tensor:
            return picture_ops.fit(pixels, layout.shape, layout.fit)

        def judged(pixels: tf.Tensor) -> tf.Tensor:
            """The probabilities, and in one more column whether the answer is unsure."""
            found = in_full(network, as_input(pixels, constants), tuned, with_features=bool(familiar))
            first, second = tf.unstack(tf.math.top_k(chances := _calibrated(found["logits"], tuned), 2).values, 2, 1)
            is_unsure = (first - second < _CLOSE) | (familiar.is_strange(found["features"]) if familiar else False)
            return tf.concat([chances, tf.cast(is_unsure, tf.float32)[:, None]], 1)

        def piecewise(function: Network, to_pixels: Network, given: tf.Tensor) -> tf.Tensor:
            def piece(part: tf.Tensor) -> tf.Tensor:
                return function(tf.ensure_shape(to_pixels(part), [None, *layout.shape]))

            return in_pieces(piece, given, at_once, tf.float32)

        def answering(to_pixels: Network) -> Callable[[tf.Tensor], Tensors]:
            def answer(given: tf.Tensor) -> Tensors:
                found = tf.ensure_shape(piecewise(judged, to_pixels, given), [None, len(layout.classes) + 1])
                label = tf.gather(tf.constant(layout.classes), tf.argmax(found[:, :-1], -1))
                return {"label": label, "probabilities": found[:, :-1], "unsure": found[:, -1] > 0}

            return answer

        def evidence(pixels: tf.Tensor) -> Tensors:
            def piece(part: tf.Tensor) -> tf.Tensor:
                found = network(as_input(part, constants), in_full=True)
                said = tf.one_hot(tf.argmax(shifted(found["logits"], tuned), -1), len(layout.classes))
                return tf.reduce_sum(found["evidence"] * (said - 1 / len(layout.classes))[:, None, None], -1)

            return {"evidence": tf.ensure_shape(piecewise(piece, fit, pixels), [None] * 3)}

        def from_files(image_bytes: tf.Tensor) -> tf.Tensor:
            def one(data: tf.Tensor) -> tf.Tensor:
                return fit(picture_ops.decode(data, layout.bits)[None])[0]

            spec = tf.TensorSpec(layout.shape, tf.uint8)
            return tf.map_fn(one, image_bytes, fn_output_signature=spec, parallel_iterations=1)

        def from_records(examples: tf.Tensor) -> tf.Tensor:
            return picture_ops.from_records(examples, fit, tf.uint8)

        usual = for_pictures(*map(answering, (from_files, fit, from_records)))
        usual |= {"evidence": Signature(evidence, usual["tensor"].inputs)} if tuned.get("evidence") else {}
        return {name: signature._replace(autograph=False) for name, signature in usual.items()}

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(one["probabilities"], other["probabilities"], atol=1e-4))

    def question(self, given: Given, out: Path | None) -> Question:
        pixels = picture_ops.fit_array(picture(given, self.layout.bits).pixels, self.layout.shape, self.layout.fit)
        return Question({"pixels": pixels[None]}, lambda outputs: self.answers(outputs, ())[0])

    def answers(self, outputs: Outputs, outs: Sequence[Path]) -> list[Answer]:
        def named(label: str, probabilities: list[float], **more: object) -> Answer:
            by_class = dict(zip(self.layout.classes, probabilities, strict=True))
            return {"label": label, "probability": by_class[label], "probabilities": by_class, **more}

        return [named(**one) for one in plain(outputs)]

    def explain(self, model: Model, file: str, out: Path) -> Answer:
        asked = self.question(file, None)
        answer, (pixels,) = asked.answer(model("tensor", asked.feed)), asked.feed["pixels"]
        warmth = heat.of(model, pixels, self.layout.ids[str(answer["label"])])
        times = math.ceil(_SHOWN / max(pixels.shape[:2]))
        large = pictures.with_channels(pixels.repeat(times, 0).repeat(times, 1), 3)
        with files.replacing(out) as partial:
            partial.write_bytes(pictures.encode_png(np.concatenate([large, heat.over(large, warmth)], 1)))
        return answer

    def backbone(self, network: keras.Model, constants: Constants) -> Signature:
        body = getattr(network, "body", network)

        def features(images: tf.Tensor) -> tf.Tensor:
            return body(as_input(images * 255, constants), training=False)

        return Signature(features, [tf.TensorSpec(self.portable_shape({}), tf.float32, "images")], autograph=False)

    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]:
        return (None, *self.layout.shape)

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        return lambda pixels: probabilities(network, as_input(pixels, constants), tuned)

    def from_portable(self, output: np.ndarray) -> Outputs:
        labels = [self.layout.classes[at].encode() for at in output.argmax(1)]
        return {"probabilities": output, "label": np.array(labels, object)}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        is_tie = np.abs(one["probabilities"] - other["probabilities"]).max(1) < 1e-4
        return list((one["label"] == other["label"]) | is_tie)


def in_full(network: Network, images: tf.Tensor, tuned: Tuned, with_features: bool) -> Tensors:
    """The mean logits of the views, and if asked for, the features of the first."""
    each = [
        network(view, in_full=True) if with_features else {"logits": network(view)} for view in _views(images, tuned)
    ]
    return each[0] | {"logits": tf.add_n([tf.cast(one["logits"], tf.float32) for one in each]) / len(each)}


def shifted(logits: Any, tuned: Tuned) -> Any:
    """With a tuned threshold moved to one half, so that the larger probability wins."""
    threshold = tuned.get("threshold")  # AutoGraph cannot read := in a condition
    return logits - [0.0, math.log(threshold / (1 - threshold))] if isinstance(threshold, float) else logits


def probabilities(network: Network, images: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    return _calibrated(in_full(network, images, tuned, with_features=False)["logits"], tuned)


def _calibrated(logits: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    return tf.nn.softmax(shifted(logits, tuned) / tuned.get("temperature", 1.0))


def _views(images: tf.Tensor, tuned: Tuned) -> list[tf.Tensor]:
    def mirrored(view: tf.Tensor) -> tf.Tensor:
        return tf.reverse(view, [2]) if tuned.get("mirror") else view

    views = [images, mirrored(images)] if tuned.get("mirror") else [images]
    if tuned.get("shift"):  # by one pixel, along the diagonal
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [padded[:, :-2, :-2], mirrored(padded[:, 2:, 2:])]
    return views
