"""Batches and the loss of a classifier."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from tfmill.core.base import events
from tfmill.core.formats.records import Examples
from tfmill.core.store.results import Tuned
from tfmill.core.tasks.classification import augment, losses, models, serving, threshold
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.classification.scorer import BY_DECISION, Scores
from tfmill.core.tasks.learner import Batch, Context, Design, Learner
from tfmill.core.tasks.preprocessing import Tensors, normalize

_FEW_PER_CLASS = 500
_SHRUNK = 0.75  # of each side, which halves the work


class Classifier(Learner[Classes]):
    def __init__(self, context: Context[Classes]) -> None:
        super().__init__(context)
        self._labels = context.train.column("label")
        counts = context.layout.counts(context.train)
        self._weights = (len(self._labels) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)
        self._balance = context.settings.balance
        if self._balance == "auto":
            self._balance = "sampling" if context.layout.is_imbalanced(context.train) else "none"
        if self._balance != "none":
            self.notes.append(f"The classes are balanced by {self._balance}.")
        is_small = len(self._labels) < _FEW_PER_CLASS * np.count_nonzero(counts) and max(context.layout.shape) >= 12
        if is_small and not self.design.pretrained:
            self.notes.append(
                "With so little data a pretrained model is usually much better: "
                "--set train.model=hf://timm/resnet18.a1_in1k"
            )
        if not self.design.epochs:
            self.notes.append("This model takes no training steps, so epochs, optimizer and the like do not apply.")
        self._flips = self._decides_to_flip()
        # A callback may end training at any epoch, and must not end it on small pictures.
        self._shrunk_epochs = 0 if context.settings.callbacks else int(self.design.shrunk * self.design.epochs)

    def choose(self) -> Design:
        return models.MODELS[self.context.settings.model_choice or "fast"](self.context)

    def setup(self) -> None:
        names = ["flip"] * self._flips + [name for name in self.design.augment if name != "flip"]
        self._augmentations = [augment.named(name) for name in names]
        self._loss = losses.named(self.design.loss or "crossentropy")
        if self._shrunk_epochs:
            events.listener().add(f"Up to epoch {self._shrunk_epochs}, pictures are smaller and the val_ figures lag.")

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        if self._balance != "sampling":
            return super().order(random, steps, batch_size)
        classes = np.unique(self._labels)
        share = -(-steps * batch_size // len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(self._labels == at)), share) for at in classes]
        return np.resize(random.permutation(np.concatenate(drawn)), (steps, batch_size))

    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        noise = noise.copy()
        if self._balance != "sampling":  # each picture is seen both ways in any two epochs, which beats a coin
            noise[:, augment.FLIP] = (rows + epoch) % 2
        labels = self._labels[rows].astype(np.int32)
        return {
            "pixels": parse(self.context.train.read(rows), self.context.layout),
            "label": labels,
            "noise": noise,
            "size": np.empty((*self._size(epoch), 0), np.float32),  # as a shape, which the graph knows when it is built
        }

    def _size(self, epoch: int) -> list[int]:
        factor = _SHRUNK if epoch < self._shrunk_epochs else 1
        return [round(side * factor) for side in self.context.layout.shape[:2]]

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        images = tf.cast(batch["pixels"], tf.float32)
        for augmentation in self._augmentations:
            images = augmentation(images, batch["noise"])
        if batch["size"].shape[:2] != batch["pixels"].shape[1:3]:
            images = tf.image.resize(images, batch["size"].shape[:2])
        logits = tf.cast(network(normalize(images, self.context.constants), training=True), tf.float32)
        each = self._loss(tf.one_hot(batch["label"], len(self.context.layout.classes)), logits)
        return each * tf.gather(self._weights, batch["label"]) if self._balance == "weights" else each

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        predict, metric = (self._predictor(network, {}), Scores(self.context.layout).default_metric(self.context.train))

        def validate(examples: Examples) -> dict[str, float]:
            chances, labels = predict(examples), examples.column("label")
            loss = -np.log(np.maximum(chances[np.arange(len(labels)), labels], 1e-9)).mean()
            columns = {"label": labels, "predicted": chances.argmax(1)}
            return {"loss": float(loss), **{name: BY_DECISION[name](columns) for name in ("accuracy", metric)}}

        return validate

    @classmethod
    def tunes(cls, layout: Classes, validation: Examples) -> bool:
        return len(layout.classes) == 2 and bool(layout.counts(validation).min() >= threshold.FEWEST)

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        layout = self.context.layout
        tuned: Tuned = {"mirror": self._flips and not self.design.single_view}
        if self.design.shifted_views and "shift" in self.design.augment:
            tuned["shift"] = True
        if validation is not None and self.tunes(layout, validation):
            chances = self._predictor(network, tuned)(validation)[:, 1]
            metric = metric or Scores(layout).default_metric(self.context.train)
            tuned["threshold"] = threshold.tune(chances, validation.column("label"), metric)
        return tuned

    def _predictor(self, network: keras.Model, tuned: Tuned) -> Callable[[Examples], np.ndarray]:
        layout = self.context.layout

        @tf.function(input_signature=[tf.TensorSpec([None, *layout.shape], tf.uint8)], autograph=False)
        def chances(pixels: tf.Tensor) -> tf.Tensor:
            images = normalize(pixels, self.context.constants)
            return serving.probabilities(lambda x: network(x, training=False), images, tuned)

        return lambda examples: np.concatenate([chances(parse(part.read(), layout)) for part in examples.batches()])

    def _decides_to_flip(self) -> bool:
        settings = self.context.settings
        if settings.flip is not None:
            return settings.flip
        if settings.augment is not None or "flip" not in self.design.augment:
            return "flip" in self.design.augment
        sample = self.context.train.sample(2000, 2**26)
        if augment.mirror_is_harmless(parse(sample.read(), self.context.layout).numpy(), sample.column("label")):
            return True
        self.notes.append("Pictures are not flipped, as their left and right seem to matter (train.flip).")
        return False
