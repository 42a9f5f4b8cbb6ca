"""Trains on augmented views of the images: first on a frozen backbone's features, and then perhaps all of it."""

import abc
import functools
import math
import os
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar, Generic

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import counted, events, threads
from tfmill.modalities import augmentation
from tfmill.modalities.image import flipping, framing, image_augmentation
from tfmill.modalities.image.framing import FLIP_AXES, Framing
from tfmill.modalities.preprocessing import Tensors
from tfmill.models.dense.frozen_backbone import FrozenBackbone
from tfmill.models.dense.schedule import Schedule
from tfmill.models.dense.view_cache import LabelT, View, ViewCache
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective

_DIRECTIONS = {flipping.VERTICAL: "top to bottom", flipping.HORIZONTAL: "left to right"}
_COLOUR_CHANGES = ("brightness", "contrast", "colour")
_FEATURE_DROPOUT = 0.25  # of the channels
_VIEWS_AT_ONCE = 16
_RARE = 0.1  # the fraction of the images below which a class's images are repeated
_TUNING_COST = 15  # of a step that trains the backbone too, against one that does not


class ViewObjective(Objective, Generic[LabelT]):
    """A task says how its labels move with a view, and what they cost.

    Args:
        data: To train on.
        config: The network and its hyperparameters.
        schedule: Which views are made, and which of them are cached.
        shows_class: Examples x classes, by which the images of rare classes are repeated.

    Attributes:
        FLIP_OBJECTION: Why the data may speak against a flip, for a note.
        frozen_backbone: Stands in for the network's own, for as long as that has not changed.
    """

    RANDOM_NUMBERS: ClassVar = augmentation.NUMBERS + framing.NUMBERS
    MOST_VALIDATED: ClassVar = 32
    FLIP_OBJECTION: ClassVar[str]

    def __init__(self, data: AnyData, config: ModelConfig, schedule: Schedule, shows_class: np.ndarray) -> None:
        super().__init__(data, config)
        self.schedule = schedule
        self.frozen_backbone: FrozenBackbone | None = None
        self.flip_axes = self._decide_on_flipping()
        flips = {name for name, axis in FLIP_AXES.items() if axis in self.flip_axes}
        self.framing = Framing(schedule.view_size, set(config.augment).difference(FLIP_AXES) | flips)
        self._frozen_epochs = round(schedule.frozen_fraction * config.epochs)
        self._cache: ViewCache[LabelT] | None = None
        self._cached_portion = -1
        self._recolour = tf.function(self._recoloured, autograph=False)
        self._repeats = np.ones(len(shows_class)) if data.settings.balance == "none" else repeat_factors(shows_class)
        if data.settings.balance == "weights":
            data.runtime.note(f"For {data.spec.task}, train.balance=weights means the same as sampling.")

    @abc.abstractmethod
    def view(self, record: bytes, pixels: np.ndarray, numbers: np.ndarray) -> View[LabelT]:
        """A view of a record's pixels by `self.framing`, from `framing.NUMBERS` uniform random numbers."""

    @abc.abstractmethod
    def targets(self, label: LabelT) -> dict[str, np.ndarray]:
        """What `losses` needs of one view's label."""

    @abc.abstractmethod
    def unsafe_axes(self) -> set[int]:
        """Those along which a flip would change what the training images show."""

    def part_of(self, cached: View[LabelT], numbers: np.ndarray) -> View[LabelT]:
        """What a step sees of a cached view."""
        return cached

    def begin(self, network: keras.Model) -> None:
        if self.schedule.extractor and self._frozen_epochs:
            self.schedule.extractor.backbone.layer.set_weights(network.body.backbone.get_weights())  # of a warm start
            self.frozen_backbone = FrozenBackbone(self.data, self.schedule.extractor)
            if self._portions == 1:
                self._fill_cache(0)

    def begin_epoch(self, epoch: int) -> None:
        if epoch >= self._frozen_epochs:
            self.frozen_backbone = self._cache = None
        elif (portion := epoch * self._portions // self._frozen_epochs) != self._cached_portion:
            self._fill_cache(portion)

    def steps_per_epoch(self, batch_size: int) -> int:
        return self.schedule.steps_per_epoch

    def step_cost(self, epoch: int) -> float:
        return 1 / _TUNING_COST if epoch < self._frozen_epochs < self.config.epochs else 1

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """The numbers of views, and not rows of the examples."""
        count = len(self._cache or self._rows)
        passes = [random.permutation(count) for _ in range(1 + steps * batch_size // count)]
        return np.concatenate(passes)[: steps * batch_size].reshape(steps, batch_size)

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        if self._cache:
            views = list(map(self.part_of, map(self._cache.read, rows), noise))
        else:
            views = list(map(self._fresh_view, rows, noise))
        examples = [{"pixels": view.pixels, **self.targets(view.label)} for view in views]
        for example, view, numbers in zip(examples, views, noise, strict=True):
            if view.features:
                levels, steps = view.features
                is_kept = np.random.default_rng(int(numbers[0] * 2**32)).random(len(steps)) >= _FEATURE_DROPOUT
                example.update(levels=levels, steps=steps * is_kept / np.float32(1 - _FEATURE_DROPOUT))
        return {name: np.stack([example[name] for example in examples]) for name in examples[0]}

    def outputs(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        """What the network makes of a batch in training."""
        options = {}
        if "levels" in batch:
            dtype = network.compute_dtype
            options["features"] = tf.cast(batch["levels"], dtype) * tf.cast(batch["steps"][:, None, None], dtype)
        return network(self.data.constants.normalize(tf.cast(batch["pixels"], tf.float32)), training=True, **options)

    def with_flipped_view(self, fitted: FittedModel) -> FittedModel:
        """Under the preset `best`, a network that was trained with flips also predicts with one."""
        if self.data.settings.preset == "best" and self.flip_axes and self.data.runtime.is_final:
            fitted.network.flip_axes = self.flip_axes
            self.data.runtime.note("Each prediction is the mean of two views, the image and the image flipped.")
        return fitted

    def held_out_map(self, digest: int, values: np.ndarray) -> np.ndarray | None:
        """The backbone's map of a whole image, if it is quicker to get here than in the network."""
        return self.frozen_backbone.of_image(digest, values) if self.frozen_backbone else None

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """The training example of each view. Every one comes once before any comes again."""
        random = np.random.default_rng([self.data.settings.seed, 2])
        passes = [random.permutation(len(self._repeats))]
        count = max(self.schedule.cached_views, self.schedule.steps_per_epoch * self.config.batch_size)
        while sum(map(len, passes)) < max(count, 4 * self._repeats.sum()):
            times = (self._repeats + random.random(len(self._repeats))).astype(int)
            passes.append(random.permutation(np.repeat(np.arange(len(times)), times)))
        return np.concatenate(passes)

    @property
    def _portions(self) -> int:
        """Each is on disk for one epoch or more."""
        if self.data.settings.minutes:  # the pace of the steps is what fits them into the time
            return 1
        return min(self.schedule.portions, self._frozen_epochs)

    def _fresh_view(self, number: int, noise: np.ndarray) -> View[LabelT]:
        (record,) = self.data.train.read([self._rows[number]])
        pixels = np.asarray(self.data.constants.preprocess(self.data.spec.input.values(record)[None]))[0]
        view = self.view(record, pixels, noise[augmentation.NUMBERS :])
        with tf.device("/CPU:0"):
            return view._replace(pixels=np.asarray(self._recolour(view.pixels[None], noise[None]))[0])

    def _recoloured(self, images: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        for name in self.config.augment:
            if name in _COLOUR_CHANGES:
                images = image_augmentation.BUILT_IN[name](images, noise)
        return images if self.data.constants.own_graph else tf.round(tf.clip_by_value(images, 0, 255))

    def _fill_cache(self, portion: int) -> None:
        """It takes at most half of the time that `train.minutes` leaves."""
        assert self.frozen_backbone
        count = min(math.ceil(self.schedule.cached_views / self._portions), self.schedule.views_on_disk)
        first = portion * count
        reserve = self.data.runtime.seconds_left() / 2
        self._cache = ViewCache("float16" if self.data.constants.own_graph else "uint8")
        self._cached_portion = portion

        def views_from(start: int) -> list[View[LabelT]]:
            random = np.random.default_rng([self.data.settings.seed, 3, start])
            numbers = np.arange(start, min(start + _VIEWS_AT_ONCE, first + count)) % len(self._rows)
            return list(
                map(self._fresh_view, numbers.tolist(), random.random((len(numbers), self.RANDOM_NUMBERS), np.float32))
            )

        readers = min(4, len(os.sched_getaffinity(0)))
        with events.listener().progress("Frozen backbone", count) as advance, ThreadPoolExecutor(readers) as pool:
            for some in threads.bounded_map(pool, views_from, range(first, first + count, _VIEWS_AT_ONCE), readers):
                self._cache.add(some, self.frozen_backbone.of_tiles(np.stack([view.pixels for view in some])))
                advance(len(some))
                if self.data.runtime.seconds_left() < reserve:
                    break
        seen = len(self._cache) * self._portions
        if not portion and seen < len(self.data.train) and self._frozen_epochs == self.config.epochs:
            remedy = "more train.minutes" if len(self._cache) < count else "a larger preset, or more train.epochs"
            self.data.runtime.note(f"Only {counted(seen, 'images are')} trained on; more need {remedy}.")

    def _decide_on_flipping(self) -> tuple[int, ...]:
        proposed = [FLIP_AXES[name] for name in self.config.augment if name in FLIP_AXES]
        flips = flipping.choose(self.data.settings, proposed, self.unsafe_axes)
        if flips.refused:
            ways = " or ".join(_DIRECTIONS[axis] for axis in sorted(flips.refused))
            self.data.runtime.note(f"Images are not flipped {ways}, as {self.FLIP_OBJECTION} (train.augment).")
        return tuple(sorted(flips.axes))


def repeat_factors(shows_class: np.ndarray) -> np.ndarray:
    """How often each image is drawn, by its rarest class: repeat factor sampling (Gupta et al., 2019)."""
    by_class = np.sqrt(_RARE / np.maximum(shows_class.mean(0), 1e-9))
    return np.asarray((shows_class * by_class).max(1).clip(1))
