"""Batches and the loss of a classifier."""

import dataclasses
import math
from collections.abc import Callable
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.core.base import events, limits
from tfmill.core.formats.records import Examples
from tfmill.core.recipe.choices import PRETRAINED
from tfmill.core.recipe.settings import Train
from tfmill.core.recipe.space import Range, Space
from tfmill.core.store.results import WEIGHTS_ONLY, Choice, Doubts, Tuned
from tfmill.core.store.versions import Version
from tfmill.core.tasks.classification import (
    augment,
    calibration,
    concluding,
    doubts,
    familiarity,
    losses,
    models,
    serving,
    suiting,
    threshold,
)
from tfmill.core.tasks.classification.concluding import Answers, Asker
from tfmill.core.tasks.classification.layout import Classes
from tfmill.core.tasks.classification.models import auto, pretrained, probing
from tfmill.core.tasks.classification.models.probing import Probe
from tfmill.core.tasks.classification.preprocessing import parse
from tfmill.core.tasks.classification.scorer import BY_DECISION, Scores
from tfmill.core.tasks.learner import Batch, Conclusion, Context, Design, Learner
from tfmill.core.tasks.preprocessing import OWN, Tensors, as_input

_TO_CALIBRATE = 1500  # examples, which settle one number well enough
_SHRUNK = 0.75  # of each side, which halves the work
_PLAIN: Space = {"learning_rate": Range(1e-5, 3e-2), "batch_size": [32, 64, 128, 256]}
_SPACES: dict[str, Space] = {
    "fast": {"learning_rate": Range(0.01, 0.5), "loss": ["smoothed_crossentropy", "crossentropy", "focal"]},
    "linear": _PLAIN,
    "dense": _PLAIN,
    "forest": {"preset": ["quick", "standard", "best"], "balance": ["none", "weights"]},
    PRETRAINED: {"learning_rate": Range(3e-6, 1e-3), "freeze": [True, False]},
}


class Classifier(Learner[Classes]):
    NOISE: ClassVar = augment.NUMBERS

    def __init__(self, context: Context[Classes]) -> None:
        super().__init__(context)
        self._probe = self.design.probe if isinstance(self.design, pretrained.Probed) else None
        self._pixels = math.prod(self._probe.view.size) if self._probe else 0
        self._metric, examples = Scores(context.layout).default_metric(context.train), len(context.train)
        if self._probe and self.design.epochs:
            held = np.zeros(examples, bool)
            held[: len(self._probe.examples)] = self._probe.data.folds == 0
            self.validation = context.train.where(held)
            self.context = context = dataclasses.replace(context, train=context.train.where(~held))
        self._labels = context.train.column("label")
        counts = context.layout.counts(context.train)
        self._weights = (len(self._labels) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)
        self._balance = context.settings.balance
        if self._balance == "auto":
            self._balance = "sampling" if context.layout.is_imbalanced(context.train) else "none"
        if self._balance != "none" and not (self._probe and not self.design.epochs):
            self.notes.append(f"The classes are balanced by {self._balance}.")
        if self._probe:
            self.notes.append(self._probe.describe())
            if len(self._probe.examples) < examples:
                cause = "train.minutes" if context.settings.minutes else "memory"
                self.notes.append(f"For lack of {cause}, the head saw only {len(self._probe.examples):,} pictures.")
        else:
            self.notes += suiting.notes_from_scratch(context.layout, examples)
            if not self.design.epochs:
                self.notes.append("This model takes no training steps, so epochs, optimizer and the like do not apply.")
        self._flips = self._decides_to_flip()
        # A callback may end training at any epoch, and must not end it on small pictures.
        # The user's preprocessing is traced for one size.
        is_one_size = context.settings.callbacks or OWN in context.constants
        self._shrunk_epochs = 0 if is_one_size else int(self.design.shrunk * self.design.epochs)

    @classmethod
    def pick(cls, layout: Classes, examples: int, settings: Train, serving: Version | None) -> Choice:
        return auto.choose(layout, examples, settings, serving)

    @classmethod
    def fetch(cls, choice: Choice) -> Choice:
        return auto.fetch(choice)

    @classmethod
    def space(cls, settings: Train) -> Space:
        own = None if settings.optimizer else _SPACES.get(settings.model_choice or "fast")
        return own or super().space(settings)

    @classmethod
    def examine(cls, context: Context[Classes]) -> Doubts:
        if len(context.train) > limits.RANKED:
            return doubts.too_many()
        if context.choice.weights:
            return doubts.from_probe(probing.search(context, for_spots=False), context.layout)
        return doubts.from_pixels(context)

    def choose(self) -> Design:
        return models.MODELS[self.context.settings.model_choice or "fast"](self.context)

    def setup(self) -> None:
        names = ["flip"] * self._flips + [name for name in self.design.augment if name not in ("flip", augment.MIXUP)]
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
        batch: Batch = {
            "pixels": parse(self.context.train.read(rows), self.context.layout),
            "label": self._labels[rows].astype(np.int32),
            "noise": noise,
            "size": np.empty((*self._size(epoch), 0), np.float32),  # as a shape, which the graph knows when it is built
        }
        if augment.MIXUP in self.design.augment:  # with any training picture, so that replicas do not matter
            others = (noise[:, augment.PARTNER].astype(np.float64) * len(self._labels)).astype(np.int64)
            batch["other_pixels"] = parse(self.context.train.read(others), self.context.layout)
            batch["other_label"] = self._labels[others].astype(np.int32)
        return batch

    def _size(self, epoch: int) -> list[int]:
        factor = _SHRUNK if epoch < self._shrunk_epochs else 1
        return [round(side * factor) for side in self.context.layout.shape[:2]]

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        images = tf.cast(batch["pixels"], tf.float32)
        targets = tf.one_hot(batch["label"], classes := len(self.context.layout.classes))
        if "other_label" in batch:
            images = augment.mixup(tf.concat([images, tf.cast(batch["other_pixels"], tf.float32)], -1), batch["noise"])
            targets = augment.mixup(tf.concat([targets, tf.one_hot(batch["other_label"], classes)], -1), batch["noise"])
        for augmentation in self._augmentations:
            images = augmentation(images, batch["noise"])
        if batch["size"].shape[:2] != batch["pixels"].shape[1:3]:
            images = tf.image.resize(images, batch["size"].shape[:2])
        logits = tf.cast(network(as_input(images, self.context.constants), training=True), tf.float32)
        each = self._loss(targets, logits)
        return each * tf.gather(self._weights, batch["label"]) if self._balance == "weights" else each

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        ask = Asker(network, self.context, {}, self._pixels)

        def validate(examples: Examples) -> dict[str, float]:
            labels, logits, _ = ask(examples)
            loss = -np.maximum(special.log_softmax(logits, 1)[np.arange(len(labels)), labels], np.log(1e-9)).mean()
            columns = {"label": labels, "predicted": logits.argmax(1)}
            return {"loss": float(loss), **{name: BY_DECISION[name](columns) for name in ("accuracy", self._metric)}}

        return validate

    @classmethod
    def tunes(cls, layout: Classes, validation: Examples) -> bool:
        return len(layout.classes) == 2 and bool(layout.counts(validation).min() >= threshold.FEWEST)

    @classmethod
    def wanted(cls, layout: Classes, offered: Examples, choice: Choice) -> Examples | None:
        if choice.weights:  # it cross-validates
            return None
        if cls.tunes(layout, offered):
            return offered
        folds = offered.column("fold")
        few = offered.where(folds >= np.sort(folds)[-_TO_CALIBRATE:][0])
        return few if len(few) >= 1.5 * calibration.FEWEST else None

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        tuned: Tuned = {"mirror": self._flips and not self.design.single_view}
        if self.design.shifted_views and "shift" in self.design.augment:
            tuned["shift"] = True
        if self._probe and self._probe.eye.backbone.has_outliers:
            tuned[WEIGHTS_ONLY] = True
        return tuned | ({"evidence": True} if self._probe and self._probe.has_grid else {})

    def conclude(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Conclusion:
        ask = Asker(network, self.context, tuned := self.tune(network, None, None), self._pixels)
        unseen = ask(validation) if (validation := self.validation or validation) else None
        aim: str | None = metric or self._metric
        if (probe := self._probe) and not self._keeps_steps(probe, unseen):
            if not metric and not self.context.layout.is_imbalanced(self.context.train):
                aim = None  # logistic regression has its best threshold at one half, and tuning would add noise
            if self.design.epochs:
                network.set_weights(pretrained.frozen(probe, self.context).get_weights())
            unseen = Answers(probe.data.labels, probe.head.unseen, probe.vectors)
            familiar = familiarity.learn(probe.vectors, probe.data.labels, probe.data.families, None)
        elif unseen and unseen.features.size:
            known = self.context.train.take(familiarity.representatives(self._labels))
            # Fine-tuning moves features so little that, for want of others, its own pictures can give the bound.
            fresh = None if probe and len(unseen.features) < familiarity.FEWEST else unseen.features
            familiar = familiarity.learn(ask(known).features, known.column("label"), known.column("fold"), fresh)
        else:
            familiar = None
        tuned |= concluding.decided(unseen, aim) if unseen else {}
        if "temperature" not in tuned:
            self.notes.append("There are too few examples to calibrate the probabilities on.")
        return Conclusion(tuned, {serving.FAMILIAR: familiar, serving.PIXELS: self._pixels}, probe and probe.view)

    def doubts(self) -> Doubts:
        return doubts.from_probe(self._probe, self.context.layout) if self._probe else doubts.from_pixels(self.context)

    def _keeps_steps(self, probe: Probe, unseen: Answers | None) -> bool:
        """Whether what the steps made of a pretrained model is to be served, and not the head that they began with."""
        if not self.design.epochs:
            why = self.design.obstacle if isinstance(self.design, pretrained.Probed) else ""
            why = why and f", as {why} (train.freeze=false overrules that)"
            self.notes.append(f"The backbone stays frozen{why}.")
            return False
        if self.context.settings.freeze is not None or not (unseen and self.validation):
            return True
        held = probe.data.folds == 0
        gain, error = concluding.gain(unseen.logits, probe.head.unseen[held], probe.data.take(held))
        outcome = "it is kept" if gain > error else "the backbone stays frozen (train.freeze=false overrules that)"
        self.notes.append(f"Fine-tuning changed the validation score by {gain:+.3f} (±{error:.3f}), so {outcome}.")
        return gain > error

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
