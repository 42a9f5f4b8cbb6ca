"""A classifier's signatures."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.core.formats import picture_ops, pictures
from tfmill.core.formats.bounded_ops import in_pieces
from tfmill.core.formats.served import Outputs
from tfmill.core.store.results import Tuned
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.preprocessing import Constants, Tensors, normalize
from tfmill.core.tasks.serving import Answer, Convertible, Model, Network, Signature, for_pictures

_AT_ONCE = 2**21  # pixels in the network; tiny files are enlarged to its size, so a small request can hold many more


class Signatures(Convertible[Classes]):
    OUTPUT: ClassVar = "probabilities"
    QUANTIZATION_LOSS: ClassVar = dict.fromkeys(("accuracy", "balanced_accuracy", "macro_f1", "pr_auc"), 0.01)

    def signatures(self, network: Network, constants: Constants, tuned: Tuned) -> dict[str, Signature]:
        layout = self.layout

        def fit(pixels: tf.Tensor) -> tf.Tensor:
            return picture_ops.fit(pixels, layout.shape, layout.fit)

        def answering(to_pixels: Network) -> Callable[[tf.Tensor], Tensors]:
            def piece(given: tf.Tensor) -> tf.Tensor:
                pixels = tf.ensure_shape(to_pixels(given), [None, *layout.shape])
                return probabilities(network, normalize(pixels, constants), tuned)

            def answer(given: tf.Tensor) -> Tensors:
                chances = in_pieces(piece, given, _AT_ONCE // math.prod(layout.shape[:2]), tf.float32)
                chances = tf.ensure_shape(chances, [None, len(layout.classes)])
                label = tf.gather(tf.constant(layout.classes), tf.argmax(chances, -1))
                return {"label": label, "probabilities": chances}

            return answer

        def from_files(image_bytes: tf.Tensor) -> tf.Tensor:
            def one(data: tf.Tensor) -> tf.Tensor:
                return fit(picture_ops.decode(data, layout.bits)[None])[0]

            spec = tf.TensorSpec(layout.shape, tf.uint8)
            return tf.map_fn(one, image_bytes, fn_output_signature=spec, parallel_iterations=1)

        def from_records(examples: tf.Tensor) -> tf.Tensor:
            return picture_ops.from_records(examples, fit, tf.uint8)

        return for_pictures(*map(answering, (from_files, fit, from_records)))

    def agree(self, one: Outputs, other: Outputs) -> bool:
        return bool(np.allclose(one["probabilities"], other["probabilities"], atol=1e-4))

    def predict(self, model: Model, file: str, out: Path | None) -> Answer:
        pixels = picture_ops.fit_array(pictures.read(file, self.layout.bits).pixels, self.layout.shape, self.layout.fit)
        outputs = model("tensor", {"pixels": pixels[None]})
        label = outputs["label"][0].decode()
        return {"label": label, "probability": float(outputs["probabilities"][0, self.layout.ids[label]])}

    def backbone(self, network: keras.Model, constants: Constants) -> Signature:
        body = getattr(network, "body", network)

        def features(images: tf.Tensor) -> tf.Tensor:
            return body(normalize(images * 255, constants), training=False)

        return Signature(features, [tf.TensorSpec(self.portable_shape({}), tf.float32, "images")])

    def portable_shape(self, tuned: Tuned) -> tuple[int | None, ...]:
        return (None, *self.layout.shape)

    def portable(self, network: Network, constants: Constants, tuned: Tuned) -> Network:
        return lambda pixels: probabilities(network, normalize(pixels, constants), tuned)

    def from_portable(self, output: np.ndarray) -> Outputs:
        labels = [self.layout.classes[at].encode() for at in output.argmax(1)]
        return {"probabilities": output, "label": np.array(labels, object)}

    def same_answers(self, one: Outputs, other: Outputs) -> list[bool]:
        is_tie = np.abs(one["probabilities"] - other["probabilities"]).max(1) < 1e-4
        return list((one["label"] == other["label"]) | is_tie)


def probabilities(network: Network, images: tf.Tensor, tuned: Tuned) -> tf.Tensor:
    each = [tf.cast(network(view), tf.float32) for view in _views(images, tuned)]
    logits = sum(each[1:], each[0]) / len(each)
    threshold = tuned.get("threshold")  # AutoGraph cannot read := in a condition
    if isinstance(threshold, float):  # moved to one half, so that the larger one wins
        logits -= [0.0, math.log(threshold / (1 - threshold))]
    return tf.nn.softmax(logits)


def _views(images: tf.Tensor, tuned: Tuned) -> list[tf.Tensor]:
    def mirrored(view: tf.Tensor) -> tf.Tensor:
        return tf.reverse(view, [2]) if tuned.get("mirror") else view

    views = [images, mirrored(images)] if tuned.get("mirror") else [images]
    if tuned.get("shift"):  # by one pixel, along the diagonal
        padded = tf.pad(images, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
        views += [padded[:, :-2, :-2], mirrored(padded[:, 2:, 2:])]
    return views
