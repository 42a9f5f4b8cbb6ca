"""Trains a segmentation network on patches that favour the rare classes, with a loss that size does not sway."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities import augmentation
from tfmill.modalities.image import flipping, image_augmentation, mask_codec, patches
from tfmill.modalities.image.grid_spec import CELL
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.store.records import Examples
from tfmill.tasks.segmentation import metrics
from tfmill.tasks.segmentation.coarse_logits import CoarseLogits
from tfmill.tasks.segmentation.target import small_mask

_FLIP_AXES = {"flip_vertical": flipping.VERTICAL, "flip": flipping.HORIZONTAL}
_DIRECTIONS = {flipping.VERTICAL: "top to bottom", flipping.HORIZONTAL: "left to right"}
_DICE_SMOOTHING = 32  # pixels, which the ratio gets on both sides, so that a patch without the class has a loss too
_ON_FOREGROUND = 0.5  # the fraction of patches that are aimed at a class other than the background
_OFF_CENTRE = 0.15  # of a side, between the usual places of two classes


class PatchSchedule(NamedTuple):
    size: tuple[int, int]
    steps_per_epoch: int


class SegmentationObjective(Objective):
    RANDOM_NUMBERS: ClassVar = augmentation.NUMBERS
    MOST_VALIDATED: ClassVar = 32

    def __init__(
        self, data: AnyData, config: ModelConfig, schedule: PatchSchedule, coarse: CoarseLogits | None
    ) -> None:
        super().__init__(data, config)
        self._schedule = schedule
        self._coarse = coarse
        self._classes = len(data.spec.target.classes)
        self._areas = data.spec.target.areas(data.train)
        if coarse and len(coarse.of_training) < len(data.train):
            self._areas = self._areas[: len(coarse.of_training)]
            data.runtime.note(f"For lack of train.minutes, only {len(self._areas):,} images are trained on.")
        self._background = int(self._areas.sum(0).argmax())
        self._flip_axes = self._decide_on_flipping()
        if data.settings.balance == "weights":
            data.runtime.note("For segmentation, train.balance=weights means the same as sampling.")

    def steps_per_epoch(self, batch_size: int) -> int:
        return self._schedule.steps_per_epoch

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Half of the draws go to the classes in equal parts, each to the images that show it."""
        shows_class = self._areas > 0
        shows_class[:, self._background] = False
        by_class = np.zeros(len(shows_class))
        if self.data.settings.balance != "none":
            by_class = (shows_class / np.maximum(shows_class.sum(0), 1)).sum(1)
        weights = 1 / len(shows_class) + by_class / max(by_class.sum(), 1)
        return random.choice(len(weights), (steps, batch_size), p=weights / weights.sum())

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        examples = []
        for row, record, numbers in zip(rows, self.data.train.read(rows), noise, strict=True):
            mask = small_mask(record)
            pixels = np.asarray(self.data.constants.preprocess(self.data.spec.input.values(record)[None]))[0]
            arrays = [mask, pixels, self._coarse.of_training[row]] if self._coarse else [mask, pixels]
            corner = patch_corner(mask, self._background, self._schedule.size, numbers)
            flipped_axes = [axis for axis in self._flip_axes if numbers[axis] < 0.5]
            examples.append(patches.cut(arrays, corner, self._schedule.size, flipped_axes))
        stacked = map(np.stack, zip(*examples, strict=True))
        return {**dict(zip(("mask", "pixels", "coarse"), stacked, strict=False)), "noise": noise}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        images = tf.cast(batch["pixels"], tf.float32)
        for name in self.config.augment:
            if name not in _FLIP_AXES:  # the others move no pixel
                images = image_augmentation.BUILT_IN[name](images, batch["noise"])
        options = {"coarse": batch["coarse"]} if self._coarse else {}
        return self._loss(network(self.data.constants.normalize(images), training=True, **options), batch["mask"])

    def validator(self, network: keras.Model) -> Validator:
        modality = self.data.modality
        coarse_by_digest: dict[int, np.ndarray] = {}

        @tf.function(autograph=False)
        def loss_and_mask(pixels: tf.Tensor, mask: tf.Tensor, **options: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            logits = network(modality.network_input(pixels, self.data.constants), training=False, **options)
            return self._loss(logits, mask)[0], tf.argmax(logits[0], -1, tf.int32)

        def validate(examples: Examples) -> dict[str, float]:
            losses = []
            counts = []
            for digest, record in zip(examples.column("digest").tolist(), examples.read(), strict=True):
                pixels = self.data.spec.input.values(record)[None]
                mask = small_mask(record)
                if self._coarse and digest not in coarse_by_digest:
                    coarse_by_digest[digest] = self._coarse.of_images(pixels, self.data)
                options = {"coarse": coarse_by_digest[digest]} if self._coarse else {}
                loss, predicted = loss_and_mask(pixels, mask[None], **options)
                losses.append(float(loss))
                counts.append(metrics.pixel_counts(predicted.numpy(), mask, self._classes))
            return {"loss": float(np.mean(losses)), "miou": metrics.miou(metrics.as_columns(counts))}

        return validate

    def _loss(self, logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """The cross-entropy of each image, mostly plus its soft Dice loss."""
        # With the classes first, a sum over them is a sum of whole planes, which a CPU does far more quickly.
        logits = tf.transpose(tf.cast(logits, tf.float32), [3, 0, 1, 2])
        targets = tf.one_hot(tf.cast(mask, tf.int32), self._classes, axis=0)  # all zero where a pixel is ignored
        is_counted = tf.reduce_sum(targets, 0)
        log_probabilities = logits - tf.reduce_logsumexp(logits, 0)
        pixel_count = tf.maximum(tf.reduce_sum(is_counted, [1, 2]), 1)
        crossentropy = -tf.reduce_sum(targets * log_probabilities, [0, 2, 3]) / pixel_count
        if self.config.loss == "crossentropy":
            return crossentropy
        probabilities = tf.exp(log_probabilities) * is_counted
        intersection = tf.reduce_sum(probabilities * targets, [2, 3])
        total = tf.reduce_sum(probabilities + targets, [2, 3])
        dice = (2 * intersection + _DICE_SMOOTHING) / (total + _DICE_SMOOTHING)
        return crossentropy + tf.reduce_mean(1 - dice, 0)

    def _decide_on_flipping(self) -> set[int]:
        proposed = [_FLIP_AXES[name] for name in self.config.augment if name in _FLIP_AXES]
        sample = self.data.train.sample(100, 2**25)
        flips = flipping.choose(self.data.settings, proposed, lambda: one_sided_axes(map(small_mask, sample.read())))
        if flips.refused:
            ways = " or ".join(_DIRECTIONS[axis] for axis in sorted(flips.refused))
            self.data.runtime.note(f"Images are not flipped {ways}, as a class keeps to one side (train.augment).")
        return flips.axes


def patch_corner(mask: mask_codec.Ids, background: int, size: tuple[int, int], noise: np.ndarray) -> list[int]:
    """The top and left of a training patch, on the grid of cells. Half of them hold a random foreground pixel."""
    offset = noise[6:8]
    aim, class_choice, pixel_choice = noise[8:11]
    last_corner = np.array(mask.shape) - size
    corner = offset * (last_corner + CELL)
    areas = np.bincount(mask.ravel(), minlength=256)[: mask_codec.IGNORED]
    foreground = np.setdiff1d(np.flatnonzero(areas), background)
    if aim < _ON_FOREGROUND and len(foreground):
        pixels = np.argwhere(mask == foreground[int(class_choice * len(foreground))])
        corner = pixels[int(float(pixel_choice) * len(pixels))] - offset * (np.array(size) - CELL)
    return list(np.clip(corner // CELL * CELL, 0, last_corner).astype(int).tolist())


def one_sided_axes(masks: Iterable[mask_codec.Ids]) -> set[int]:
    """The axes on which two classes keep apart, as the left and the right lung do, or sky and road."""
    centroids: dict[int, list[np.ndarray]] = {}
    for mask in masks:
        for class_id in set(np.unique(mask).tolist()) - {mask_codec.IGNORED}:
            centroid = (np.argwhere(mask == class_id).mean(0) + 0.5) / mask.shape - 0.5
            centroids.setdefault(class_id, []).append(centroid)
    usual_places = [np.mean(of_class, 0) for of_class in centroids.values() if len(of_class) >= 3] or [np.zeros(2)]
    return set(np.flatnonzero(np.ptp(usual_places, axis=0) > _OFF_CENTRE).tolist())
