"""Trains a body with a linear head. A target says what its labels are, what they cost, and how its answers are set."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError, events
from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.config.settings import Train
from tfmill.config.space import Range, Space
from tfmill.models import auto, convnet, custom, model_selection, plain, pretrained, probing
from tfmill.models.labelled import Labelled
from tfmill.store.records import Examples
from tfmill.store.results import WEIGHTS_ONLY, ResolvedModel, Tuned
from tfmill.store.versions import Version
from tfmill.tasks.headed import serving
from tfmill.tasks.headed.asker import Answers, Asker
from tfmill.tasks.inputs import augment
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.inputs.layout import J
from tfmill.tasks.learner import Batch, Conclusion, Context, Learner, ModelConfig
from tfmill.tasks.preprocessing import OWN, Tensors

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # targets and logits, to one loss per example
_SHRUNK = 0.75  # of each side, which halves the work
_PLAIN: Space = {"learning_rate": Range(1e-5, 3e-2), "batch_size": [32, 64, 128, 256]}


class Supervised(Learner[J]):
    NOISE: ClassVar = augment.NUMBERS
    LABELLED: ClassVar[type[Labelled]]
    ENDING: ClassVar[convnet.HeadConfig] = convnet.HeadConfig()
    SPACES: ClassVar[dict[str, Space]] = {
        "fast": {"learning_rate": Range(0.01, 0.5)},
        "linear": _PLAIN,
        "dense": _PLAIN,
        PRETRAINED: {"learning_rate": Range(3e-6, 1e-3), "freeze": [True, False]},
    }

    def __init__(self, context: Context[J]) -> None:
        self.input = input_of(context.layout)
        super().__init__(context)
        self.probe = self.design.probe if isinstance(self.design, pretrained.Probed) else None
        self._pixels, examples = math.prod(self.probe.view.size) if self.probe else 0, len(context.train)
        if self.probe and self.design.epochs:
            held = np.zeros(examples, bool)
            held[: len(self.probe.examples)] = self.probe.data.folds == 0
            self.validation = context.train.where(held)
            self.context = context = dataclasses.replace(context, train=context.train.where(~held))
        self.labels = self.labels_of(context.layout, context.train)
        self.balance = self.choose_balance()
        if self.probe:
            self.notes.append(self.probe.describe())
            if len(self.probe.examples) < examples:
                cause = "train.minutes" if context.settings.minutes else "memory"
                self.notes.append(f"For lack of {cause}, the head saw only {len(self.probe.examples):,} images.")
        else:
            self.notes += model_selection.notes_from_scratch(context.layout, examples)
            if not self.design.epochs:
                self.notes.append("This model takes no training steps, so epochs, optimizer and the like do not apply.")
        self._flips = self._decides_to_flip()
        # A callback may end training at any epoch, and must not end it on small images.
        # The user's preprocessing is traced for one size.
        is_one_size = context.settings.callbacks or OWN in context.constants
        self._shrunk_epochs = 0 if is_one_size else int(self.design.shrunk * self.design.epochs)

    @classmethod
    @abc.abstractmethod
    def labels_of(cls, layout: J, examples: Examples) -> np.ndarray: ...

    @abc.abstractmethod
    def loss_named(self, name: str) -> Loss:
        """The target's usual one, if the name is empty."""

    @abc.abstractmethod
    def choose_balance(self) -> str:
        """What train.balance comes to: sampling, weights or none."""

    @abc.abstractmethod
    def mirror_is_harmless(self, pixels: np.ndarray, labels: np.ndarray) -> bool: ...

    @abc.abstractmethod
    def measure(self, answers: Answers) -> dict[str, float]:
        """The loss, and the metrics to show while training."""

    @abc.abstractmethod
    def decide(self, unseen: Answers | None, ask: Asker, is_frozen: bool, metric: str | None) -> Conclusion:
        """From answers on examples that did not shape the weights; if `is_frozen`, from the probe's folds."""

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        """A float for each output."""
        return tf.cast(labels, tf.float32)

    def weighted(self, each: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return each

    @classmethod
    def labelled(cls, context: Context[J]) -> Labelled:
        labels = cls.labels_of(context.layout, context.train)
        return cls.LABELLED.of(labels, context.family_of_each(), context.layout.outputs, context.settings)

    @classmethod
    def models(cls) -> dict[str, Callable[[Context[Any]], ModelConfig]]:
        return {
            "fast": functools.partial(convnet.design, ending=cls.ENDING),
            "linear": plain.linear,
            "dense": plain.dense,
            PRETRAINED: lambda context: pretrained.design(context, cls.labelled(context)),
            FUNCTION: custom.design,
        }

    @classmethod
    def pick(cls, layout: J, examples: int, settings: Train, serving: Version | None) -> ResolvedModel:
        return auto.choose(layout, examples, settings, serving)

    @classmethod
    def fetch(cls, choice: ResolvedModel) -> ResolvedModel:
        return auto.fetch(choice)

    @classmethod
    def space(cls, settings: Train) -> Space:
        own = None if settings.optimizer else cls.SPACES.get(settings.model_choice or "fast")
        return own or super().space(settings)

    def choose(self) -> ModelConfig:
        design = self.models()[self.context.settings.model_choice or "fast"](self.context)
        return dataclasses.replace(design, augment=self.input.usual_augmentations(design.augment))

    def setup(self) -> None:
        names = ["flip"] * self._flips + [name for name in self.design.augment if name not in ("flip", augment.MIXUP)]
        self._augmented = self.input.augmenter(names, self.context.constants)
        self._loss = self.loss_named(self.design.loss)
        if self._shrunk_epochs:
            events.listener().add(f"Up to epoch {self._shrunk_epochs}, images are smaller and the val_ figures lag.")

    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        noise = noise.copy()
        if self.balance != "sampling":  # each image is seen both ways in any two epochs, which beats a coin
            noise[:, augment.FLIP] = (rows + epoch) % 2
        batch: Batch = {
            "pixels": self.input.parse(self.context.train.read(rows)),
            "label": self._for_device(rows),
            "noise": noise,
            "size": np.empty((*self._size(epoch), 0), np.float32),  # as a shape, which the graph knows when it is built
        }
        if augment.MIXUP in self.design.augment:  # with any training example, so that replicas do not matter
            others = (noise[:, augment.PARTNER].astype(np.float64) * len(self.labels)).astype(np.int64)
            batch["other_pixels"] = self.input.parse(self.context.train.read(others))
            batch["other_label"] = self._for_device(others)
        return batch

    def _for_device(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.labels[rows], np.float32 if self.labels.dtype.kind == "f" else np.int32)

    def _size(self, epoch: int) -> list[int]:
        factor = _SHRUNK if epoch < self._shrunk_epochs else 1
        return [round(side * factor) for side in self.context.layout.shape[:2]]

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        values, targets, noise = tf.cast(batch["pixels"], tf.float32), self.targets(batch["label"]), batch["noise"]
        if "other_label" in batch:
            values = augment.mixup(tf.concat([values, tf.cast(batch["other_pixels"], tf.float32)], -1), noise)
            targets = augment.mixup(tf.concat([targets, self.targets(batch["other_label"])], -1), noise)
        logits = tf.cast(network(self._augmented(values, noise, batch["size"].shape[:2]), training=True), tf.float32)
        return self.weighted(self._loss(targets, logits), batch["label"])

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        ask = Asker(network, self.context, {}, self._pixels)
        return lambda examples: self.measure(ask(examples, self.labels_of(self.context.layout, examples)))

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        tuned: Tuned = {"mirror": self._flips and not self.design.single_view}
        if self.design.shifted_views and "shift" in self.design.augment and self.context.layout.picture_bits():
            tuned["shift"] = True
        if self.probe and self.probe.eye.backbone.has_outliers:
            tuned[WEIGHTS_ONLY] = True
        return tuned

    def conclude(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Conclusion:
        ask = Asker(network, self.context, tuned := self.tune(network, None, None), self._pixels)
        validation, probe = self.validation or validation, self.probe
        unseen = ask(validation, self.labels_of(self.context.layout, validation)) if validation else None
        is_frozen = probe is not None and not self._keeps_steps(probe, unseen)
        if probe and is_frozen:
            if self.design.epochs:
                network.set_weights(pretrained.frozen(probe, self.context).get_weights())
            unseen = Answers(probe.data.labels, probe.head.unseen, probe.vectors)
        own = self.decide(unseen, ask, is_frozen, metric)
        return Conclusion(tuned | own.tuned, {**own.constants, serving.PIXELS: self._pixels}, probe and probe.view)

    def _keeps_steps(self, probe: probing.Probe, unseen: Answers | None) -> bool:
        """Whether what the steps made of a pretrained model is to be served, and not the head that they began with."""
        if not self.design.epochs:
            why = self.design.obstacle if isinstance(self.design, pretrained.Probed) else ""
            why = why and f", as {why} (train.freeze=false overrules that)"
            self.notes.append(f"The backbone stays frozen{why}.")
            return False
        if self.context.settings.freeze is not None or not (unseen and self.validation):
            return True
        held = probe.data.folds == 0
        gain, error = probe.data.take(held).gain(unseen.logits, probe.head.unseen[held])
        outcome = "it is kept" if gain > error else "the backbone stays frozen (train.freeze=false overrules that)"
        self.notes.append(f"Fine-tuning changed the validation score by {gain:+.3f} (±{error:.3f}), so {outcome}.")
        return gain > error

    def _decides_to_flip(self) -> bool:
        settings, layout = self.context.settings, self.context.layout
        if settings.flip and not layout.picture_bits():
            raise InputError("train.flip is for images, and this data is sound.")
        if settings.flip is not None:
            return settings.flip
        if settings.augment is not None or "flip" not in self.design.augment:
            return "flip" in self.design.augment
        sample = self.context.train.sample(2000, 2**26)
        if self.mirror_is_harmless(self.input.parse(sample.read()).numpy(), self.labels_of(layout, sample)):
            return True
        self.notes.append("Images are not flipped, as their left and right seem to matter (train.flip).")
        return False
