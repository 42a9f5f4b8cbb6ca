"""Trains a detector on views of the images: first on a frozen backbone's features, and then perhaps all of it."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import counted, events, threads
from tfmill.modalities import augmentation
from tfmill.modalities.image import flipping, image_augmentation
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.estimator import AnyData, Validator
from tfmill.models.feature_extractor import FeatureExtractor
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.tasks.detection import heatmaps, losses, symmetry, target, views
from tfmill.tasks.detection.frozen_backbone import FrozenBackbone
from tfmill.tasks.detection.heatmaps import DenseTargets
from tfmill.tasks.detection.tiling import Tiling
from tfmill.tasks.detection.validation import Validation
from tfmill.tasks.detection.view_cache import ViewCache
from tfmill.tasks.detection.views import View

_FLIP_AXES = {"flip_vertical": flipping.VERTICAL, "flip": flipping.HORIZONTAL}
_DIRECTIONS = {flipping.VERTICAL: "top to bottom", flipping.HORIZONTAL: "left to right"}
_COLOUR_CHANGES = ("brightness", "contrast", "colour")
_FEATURE_DROPOUT = 0.25  # of the channels
_VIEWS_AT_ONCE = 16
_RARE = 0.1  # the fraction of the images below which a class's images are repeated
_TUNING_COST = 15  # of a step that trains the backbone too, against one that does not


class Schedule(NamedTuple):
    """How the steps are spent.

    Attributes:
        steps_per_epoch: How many an epoch has.
        cached_views: How many views the frozen backbone's features are computed of.
        frozen_fraction: Of the epochs, at the start, that train on those.
    """

    steps_per_epoch: int
    cached_views: int = 0
    frozen_fraction: float = 0


class DetectionObjective(Objective):
    """`extractor` is a copy of the network's backbone, if it has one."""

    RANDOM_NUMBERS: ClassVar = augmentation.NUMBERS + views.NUMBERS
    MOST_VALIDATED: ClassVar = 32

    def __init__(
        self, data: AnyData, config: ModelConfig, schedule: Schedule, extractor: FeatureExtractor | None
    ) -> None:
        super().__init__(data, config)
        self.validation = Validation(data, config.params.candidates)
        self._schedule = schedule
        self._extractor = extractor
        self._frozen_epochs = round(schedule.frozen_fraction * config.epochs)
        self.flip_axes = self._decide_on_flipping()
        flips = {name for name, axis in _FLIP_AXES.items() if axis in self.flip_axes}
        moves = set(config.augment).difference(_FLIP_AXES) | flips
        self._framing = views.Framing(Tiling(data.spec.input.shape).tile_size, moves)
        self._cache = ViewCache("float16" if data.constants.own_graph else "uint8")
        self._recolour = tf.function(self._recoloured, autograph=False)
        shows_class = data.spec.target.box_counts(data.train) > 0
        self._repeats = np.ones(len(shows_class)) if data.settings.balance == "none" else repeat_factors(shows_class)
        if data.settings.balance == "weights":
            data.runtime.note("For detection, train.balance=weights means the same as sampling.")

    def begin(self, network: keras.Model) -> None:
        if self._extractor and self._frozen_epochs:
            self.validation.frozen_backbone = FrozenBackbone(self.data, self._extractor, network)
            self._fill_cache(self.validation.frozen_backbone)

    def steps_per_epoch(self, batch_size: int) -> int:
        return self._schedule.steps_per_epoch

    def step_cost(self, epoch: int) -> float:
        return 1 / _TUNING_COST if epoch < self._frozen_epochs < self.config.epochs else 1

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """The numbers of views, and not rows of the examples."""
        count = len(self._cache) if self._frozen_epochs == self.config.epochs else len(self._rows)
        passes = [random.permutation(count) for _ in range(1 + steps * batch_size // count)]
        return np.concatenate(passes)[: steps * batch_size].reshape(steps, batch_size)

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        if epoch < self._frozen_epochs:
            arrays, objects = self._cache.read(rows % len(self._cache))
            seed = int(noise[0, 0] * 2**32)
            is_kept = np.random.default_rng(seed).random(arrays["steps"].shape) >= _FEATURE_DROPOUT
            arrays["steps"] = arrays["steps"] * is_kept / np.float32(1 - _FEATURE_DROPOUT)
        else:
            self.validation.frozen_backbone = None
            fresh = [self._view(number, numbers) for number, numbers in zip(rows, noise, strict=True)]
            arrays = {"pixels": np.stack([view.pixels for view in fresh])}
            objects = [view.objects for view in fresh]
        classes = len(self.data.spec.target.classes)
        targets = (heatmaps.encode(of_view, self._framing.size, classes) for of_view in objects)
        return {**arrays, **dict(zip(DenseTargets._fields, map(np.stack, zip(*targets, strict=True)), strict=True))}

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        features = None
        if "features" in batch:
            dtype = network.compute_dtype
            features = tf.cast(batch["features"], dtype) * tf.cast(batch["steps"][:, None, None], dtype)
        outputs = network(self.data.constants.normalize(batch["pixels"]), training=True, features=features)
        return losses.per_image(outputs, DenseTargets(*(batch[name] for name in DenseTargets._fields)))

    def validator(self, network: keras.Model) -> Validator:
        return self.validation.validator(network)

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """The training example of each view. Every one comes once before any comes again."""
        random = np.random.default_rng([self.data.settings.seed, 2])
        passes = [random.permutation(len(self._repeats))]
        count = max(self._schedule.cached_views, int(4 * self._repeats.sum()))
        while sum(map(len, passes)) < count:
            times = (self._repeats + random.random(len(self._repeats))).astype(int)
            passes.append(random.permutation(np.repeat(np.arange(len(times)), times)))
        return np.concatenate(passes)

    def _view(self, number: int, noise: np.ndarray) -> View:
        (record,) = self.data.train.read([self._rows[number]])
        pixels = np.asarray(self.data.constants.preprocess(self.data.spec.input.values(record)[None]))[0]
        view = self._framing.view(pixels, target.objects_in(record), noise[augmentation.NUMBERS :])
        with tf.device("/CPU:0"):
            return view._replace(pixels=np.asarray(self._recolour(view.pixels[None], noise[None]))[0])

    def _recoloured(self, images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        for name in self.config.augment:
            if name in _COLOUR_CHANGES:
                images = image_augmentation.BUILT_IN[name](images, noise)
        return images if self.data.constants.own_graph else tf.round(tf.clip_by_value(images, 0, 255))

    def _fill_cache(self, backbone: FrozenBackbone) -> None:
        """It takes at most half of the time that `train.minutes` leaves."""
        count = self._schedule.cached_views
        reserve = self.data.runtime.seconds_left() / 2

        def views_from(start: int) -> list[View]:
            noise = np.random.default_rng([self.data.settings.seed, 3, start]).random(
                (_VIEWS_AT_ONCE, self.RANDOM_NUMBERS), np.float32
            )
            return list(map(self._view, range(start, min(start + _VIEWS_AT_ONCE, count)), noise))

        readers = min(4, len(os.sched_getaffinity(0)))
        with events.listener().progress("Frozen backbone", count) as advance, ThreadPoolExecutor(readers) as pool:
            for some in threads.bounded_map(pool, views_from, range(0, count, _VIEWS_AT_ONCE), readers):
                self._cache.add(some, backbone.of_tiles(np.stack([view.pixels for view in some])))
                advance(len(some))
                if self.data.runtime.seconds_left() < reserve:
                    break
        if len(self._cache) < len(self.data.train) and self._frozen_epochs == self.config.epochs:
            remedy = "more train.minutes" if len(self._cache) < count else "a larger preset, or train.freeze=false"
            self.data.runtime.note(f"Only {counted(len(self._cache), 'images are')} trained on; more need {remedy}.")

    def _decide_on_flipping(self) -> tuple[int, ...]:
        proposed = [_FLIP_AXES[name] for name in self.config.augment if name in _FLIP_AXES]
        sample = self.data.train.sample(300, 2**27)
        images = ((self.data.spec.input.values(record), target.objects_in(record)) for record in sample.read())
        flips = flipping.choose(self.data.settings, proposed, lambda: symmetry.unsafe_axes(images))
        if flips.refused:
            ways = " or ".join(_DIRECTIONS[axis] for axis in sorted(flips.refused))
            self.data.runtime.note(f"Images are not flipped {ways}, as that changes their objects (train.augment).")
        return tuple(sorted(flips.axes))


def repeat_factors(shows_class: np.ndarray) -> np.ndarray:
    """How often each image is drawn, by its rarest class: repeat factor sampling (Gupta et al., 2019)."""
    by_class = np.sqrt(_RARE / np.maximum(shows_class.mean(0), 1e-9))
    return np.asarray((shows_class * by_class).max(1).clip(1))
