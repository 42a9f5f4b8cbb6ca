"""Trains a segmentation network on patches that favour the rare classes."""

from collections.abc import Iterable
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.modalities import augmentation
from tfmill.modalities.image import mask_codec, patches
from tfmill.modalities.image.grid_spec import CELL
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.dense.objective import ViewObjective
from tfmill.models.dense.schedule import Schedule
from tfmill.models.dense.view_cache import View
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.gradient_descent import ModelConfig
from tfmill.store.records import Examples
from tfmill.tasks.segmentation import losses, metrics
from tfmill.tasks.segmentation.target import small_mask

_ON_FOREGROUND = 0.5  # the fraction of patches that are aimed at a class other than the background
_OFF_CENTRE = 0.15  # of a side, between the usual places of two classes


class SegmentationObjective(ViewObjective[mask_codec.Ids]):
    """`patch_size` is what a step sees of each cached view."""

    FLIP_OBJECTION: ClassVar = "a class keeps to one side"

    def __init__(self, data: AnyData, config: ModelConfig, schedule: Schedule, patch_size: tuple[int, int]) -> None:
        areas = data.spec.target.areas(data.train)
        super().__init__(data, config, schedule, areas > 0)
        self._patch_size = patch_size
        self._background = int(areas.sum(0).argmax())

    def view(self, record: bytes, pixels: np.ndarray, numbers: np.ndarray) -> View[mask_codec.Ids]:
        mask = small_mask(record)
        pixel = foreground_pixel(mask, self._background, *numbers[-2:])
        subject = None if pixel is None else np.concatenate([pixel[::-1], pixel[::-1] + 1])
        placement = self.framing.place(mask.shape, subject, numbers)
        return View(placement.of_pixels(pixels), placement.of_mask(mask, mask_codec.IGNORED))

    def part_of(self, cached: View[mask_codec.Ids], numbers: np.ndarray) -> View[mask_codec.Ids]:
        """A batch of patches shows more images than one of whole views, for the same work."""
        assert cached.features
        corner = patch_corner(cached.label, self._background, self._patch_size, numbers[augmentation.NUMBERS :])
        arrays = [cached.label, cached.pixels, cached.features.levels]
        mask, pixels, levels = patches.cut(arrays, corner, self._patch_size, ())
        return View(pixels, mask, cached.features._replace(levels=levels))

    def targets(self, label: mask_codec.Ids) -> dict[str, np.ndarray]:
        return {"mask": label}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        return self._loss(self.outputs(network, batch), batch["mask"])

    def validator(self, network: keras.Model) -> Validator:
        classes = len(self.data.spec.target.classes)
        options = {"saves_memory": True} if self.schedule.extractor else {}

        @tf.function(autograph=False)
        def loss_and_mask(values: tf.Tensor, mask: tf.Tensor, **known: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            logits = network(self.data.constants.normalize(values), training=False, **options, **known)
            return self._loss(logits, mask)[0], tf.argmax(logits[0], -1, tf.int32)

        def validate(examples: Examples) -> dict[str, float]:
            image_losses = []
            counts = []
            for row, digest in enumerate(examples.column("digest").tolist()):
                (record,) = examples.read([row])
                values = np.asarray(self.data.constants.preprocess(self.data.spec.input.values(record)[None]))
                mask = small_mask(record)
                features = self.held_out_map(digest, values[0])
                loss, predicted = loss_and_mask(
                    values, mask[None], **{} if features is None else {"features": features}
                )
                image_losses.append(float(loss))
                counts.append(metrics.pixel_counts(predicted.numpy(), mask, classes))
            return {"loss": float(np.mean(image_losses)), "miou": metrics.miou(metrics.as_columns(counts))}

        return validate

    def unsafe_axes(self) -> set[int]:
        return one_sided_axes(map(small_mask, self.data.train.sample(100, 2**26).read()))

    def _loss(self, logits: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return losses.per_image(logits, mask, with_dice=self.config.loss != "crossentropy")


def foreground_pixel(
    mask: mask_codec.Ids, background: int, class_choice: float, pixel_choice: float
) -> np.ndarray | None:
    """The row and column of a random pixel of a random class, if the mask shows any but the background."""
    areas = np.bincount(mask.ravel(), minlength=256)[: mask_codec.IGNORED]
    foreground = np.setdiff1d(np.flatnonzero(areas), background)
    if not len(foreground):
        return None
    places = np.flatnonzero(mask == foreground[int(class_choice * len(foreground))])
    return np.array(np.unravel_index(places[int(float(pixel_choice) * len(places))], mask.shape))


def patch_corner(mask: mask_codec.Ids, background: int, size: tuple[int, int], numbers: np.ndarray) -> list[int]:
    """The top and left of a training patch, on the grid of cells. Half of them hold a random foreground pixel."""
    offset = numbers[:2]
    aim, class_choice, pixel_choice = numbers[2:5]
    last_corner = np.array(mask.shape) - size
    corner = offset * (last_corner + CELL)
    if aim < _ON_FOREGROUND and (pixel := foreground_pixel(mask, background, class_choice, pixel_choice)) is not None:
        corner = pixel - offset * (np.array(size) - CELL)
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
