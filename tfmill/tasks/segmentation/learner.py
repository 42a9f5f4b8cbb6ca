"""A segmenter's part in training: patches that favour the rare classes, and a loss that their size does not sway."""

from collections.abc import Callable
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.config.settings import Train
from tfmill.models import auto
from tfmill.store.records import Examples
from tfmill.store.results import WEIGHTS_ONLY, ResolvedModel, Tuned
from tfmill.store.versions import Version
from tfmill.tasks.inputs import augment
from tfmill.tasks.learner import Batch, Context, Learner, ModelConfig
from tfmill.tasks.preprocessing import Tensors, as_input, normalize, prepared
from tfmill.tasks.segmentation import hints, models, patches, scorer
from tfmill.tasks.segmentation.layout import Masks

_FLIPS = {"flip_vertical": 0, "flip": 1}  # and their axes
_SPECK = 32  # pixels, which Dice's ratio gets on both sides, so that a patch without the class has a loss too


class Segmenter(Learner[Masks]):
    NOISE: ClassVar = augment.NUMBERS
    WATCHED: ClassVar = 32

    def __init__(self, context: Context[Masks]) -> None:
        super().__init__(context)
        assert isinstance(self.design, models.Patched)
        self._patch, self._steps, self._hints = self.design.patch, self.design.steps, self.design.hints
        self._areas = context.layout.areas(context.train)[: self._hints and len(self._hints.maps)]
        if len(self._areas) < len(context.train):
            self.notes.append(f"For lack of train.minutes, only {len(self._areas):,} images are trained on.")
        self._background, self._flips = int(self._areas.sum(0).argmax()), self._choose_flips()
        if context.settings.balance == "weights":
            self.notes.append("For masks, train.balance=weights means the same as sampling.")

    @classmethod
    def pick(cls, layout: Masks, examples: int, settings: Train, serving: Version | None) -> ResolvedModel:
        return auto.settle(models.suitable(layout, examples), models.UNET, layout, settings, serving)

    @classmethod
    def fetch(cls, choice: ResolvedModel) -> ResolvedModel:
        return auto.fetch(choice, models.UNET)

    def choose(self) -> ModelConfig:
        return models.MODELS[self.context.settings.model_choice or models.UNET](self.context)

    def _choose_flips(self) -> set[int]:
        settings, axes = self.context.settings, {_FLIPS[name] for name in self.design.augment if name in _FLIPS}
        if settings.augment is None:
            sided = patches.sided(map(self.context.layout.small_mask, self.context.train.sample(100, 2**25).read()))
            if lost := axes & sided - (set() if settings.flip is None else {1}):
                ways = " or ".join(("top to bottom", "left to right")[axis] for axis in sorted(lost))
                self.notes.append(f"Images are not flipped {ways}, as a class keeps to one side (train.augment).")
            axes -= sided
        return axes if settings.flip is None else axes | {1} if settings.flip else set()

    def steps_per_epoch(self, batch_size: int) -> int:
        return self._steps

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Half of the draws go to the classes in equal parts, each to the images that show it."""
        shown = self._areas > 0
        shown[:, self._background] = False
        by_class = (shown / np.maximum(shown.sum(0), 1)).sum(1) * (self.context.settings.balance != "none")
        chances = 1 / len(shown) + by_class / max(by_class.sum(), 1)
        return random.choice(len(shown), (steps, batch_size), p=chances / chances.sum())

    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        layout, each = self.context.layout, []
        for row, record, numbers in zip(rows, self.context.train.read(rows), noise, strict=True):
            pixels = np.asarray(prepared(layout.pixels(record)[None], self.context.constants))[0]
            parts = [layout.small_mask(record), pixels]
            parts += [self._hints.maps[row]] if self._hints else []
            each.append(patches.cut(parts, self._background, self._patch, self._flips, numbers))
        stacked = map(np.stack, zip(*each, strict=True))
        return {**dict(zip(("mask", "pixels", "maps"), stacked, strict=False)), "noise": noise}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        images, more = tf.cast(batch["pixels"], tf.float32), {"maps": batch["maps"]} if self._hints else {}
        for name in (name for name in self.design.augment if name not in _FLIPS):  # these move no pixel
            images = augment.named(name)(images, batch["noise"])
        return self._loss(network(normalize(images, self.context.constants), training=True, **more), batch["mask"])

    def _loss(self, logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        # With the classes first, a sum over them is a sum of whole planes, which a CPU does far more quickly.
        logits, classes = tf.transpose(tf.cast(logits, tf.float32), [3, 0, 1, 2]), self.context.layout.outputs
        targets = tf.one_hot(tf.cast(mask, tf.int32), classes, axis=0)  # nothing, where a pixel is ignored
        counted, logs = tf.reduce_sum(targets, 0), logits - tf.reduce_logsumexp(logits, 0)
        loss = -tf.reduce_sum(targets * logs, [0, 2, 3]) / tf.maximum(tf.reduce_sum(counted, [1, 2]), 1)
        if self.design.loss == "crossentropy":
            return loss
        chances = tf.exp(logs) * counted
        both, either = tf.reduce_sum(chances * targets, [2, 3]), tf.reduce_sum(chances + targets, [2, 3])
        return loss + tf.reduce_mean(1 - (2 * both + _SPECK) / (either + _SPECK), 0)

    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        layout, constants, known, maps = (
            self.context.layout,
            self.context.constants,
            self._hints,
            dict[int, np.ndarray](),
        )

        @tf.function(autograph=False)
        def run(pixels: tf.Tensor, mask: tf.Tensor, **more: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            logits = network(as_input(pixels, constants), training=False, **more)
            return self._loss(logits, mask)[0], tf.argmax(logits[0], -1, tf.int32)

        def validate(examples: Examples) -> dict[str, float]:
            losses, each = [], []
            for digest, record in zip(examples.column("digest").tolist(), examples.read(), strict=True):
                pixels, mask = layout.pixels(record)[None], layout.small_mask(record)
                if known and digest not in maps:
                    maps[digest] = hints.of_pictures(pixels, known.eye, known.head, self.context)
                loss, said = run(pixels, mask[None], **{"maps": maps[digest]} if known else {})
                losses.append(float(loss))
                each.append(scorer.compare(said.numpy(), mask, layout.outputs))
            return {"loss": float(np.mean(losses)), "miou": scorer.miou(scorer.stacked(each))}

        return validate

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        return {WEIGHTS_ONLY: True} if self._hints and self._hints.eye.backbone.has_outliers else {}
