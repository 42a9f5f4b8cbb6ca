"""Batches, augmentation and losses for gradient descent on a pooled task."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import events
from tfmill.modalities import augmentation, windows
from tfmill.modalities.image import flipping
from tfmill.modalities.preprocessing import Tensors
from tfmill.modalities.windows import Windows
from tfmill.models import window_pooling
from tfmill.models.estimator import AnyData, FittedModel, Validator
from tfmill.models.gradient_descent import Batch, ModelConfig, Objective
from tfmill.models.losses import Loss
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Examples

_LOW_RESOLUTION = 0.75  # of each side, which halves the work
_LOW_RESOLUTION_COST = 0.6  # of a step's time, as not all of it depends on the size


class PooledObjective(Objective):
    """A subclass brings the loss and the balancing.

    Args:
        data: The training examples.
        config: The network and its hyperparameters.
        labels_of: Gives a row for each of some examples.
        validator_of: Gives the function that scores a model.
    """

    RANDOM_NUMBERS: ClassVar = augmentation.NUMBERS

    def __init__(
        self,
        data: AnyData,
        config: ModelConfig,
        labels_of: Callable[[Examples], np.ndarray],
        validator_of: Callable[[FittedModel], Validator],
    ) -> None:
        self.modality = data.modality
        if data.settings.augment is None:
            suggested = self.modality.usual_augmentations(config.augment)
            config = dataclasses.replace(config, augment=self.safe_augmentations(suggested))
        super().__init__(data, config)
        self.has_many_shapes = not data.runtime.compiles and data.spec.input.mean_windows(data.train) > 1
        self._labels_of = labels_of
        self._validator_of = validator_of
        self.labels = labels_of(data.train)
        self.balance = self.choose_balance()
        self._flips = self._decide_on_flipping()

        at_test_time = config.test_time_augmentations & self.modality.TEST_TIME_AUGMENTATIONS
        self.params = self.params.replace(mirror=self._flips and "flip" in at_test_time)
        if "shift" in at_test_time and "shift" in config.augment:
            self.params = self.params.replace(shift=True)
        # A callback may end training at any epoch, and must not end it at a low resolution.
        # The user's preprocessing is traced for one size.
        has_one_size = data.settings.callbacks or data.constants.own_graph
        self._low_resolution_epochs = 0 if has_one_size else int(config.low_resolution_fraction * config.epochs)

    @abc.abstractmethod
    def loss_function(self, name: str) -> Loss:
        """The loss that `train.loss` names, or the task's usual one if the name is empty."""

    @abc.abstractmethod
    def choose_balance(self) -> str:
        """What `train.balance` comes to: sampling, weights or none."""

    def safe_augmentations(self, suggested: tuple[str, ...]) -> tuple[str, ...]:
        """Those of a model's augmentations that cannot change the label."""
        return suggested

    def mirror_is_safe(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        """Tests on a sample whether a mirrored image keeps its label."""
        return flipping.mirror_keeps_labels(pixels, labels)

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        """A float for each of the network's outputs."""
        return tf.cast(labels, tf.float32)

    def weighted(self, losses: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return losses

    def setup(self) -> None:
        names = [name for name in self.config.augment if name not in ("flip", augmentation.MIXUP)]
        self._augment = self.modality.augmenter(["flip", *names] if self._flips else names, self.data.constants)
        self._loss = self.loss_function(self.config.loss)
        if self._low_resolution_epochs:
            smaller = f"{self.data.spec.input.NOUN} are smaller"
            events.listener().add(f"Up to epoch {self._low_resolution_epochs}, {smaller} and the val_ figures lag.")

    def step_cost(self, epoch: int) -> float:
        return _LOW_RESOLUTION_COST if epoch < self._low_resolution_epochs else 1.0

    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        noise = noise.copy()
        if self.balance != "sampling":  # each image is seen both ways in any two epochs, which beats a coin
            noise[:, augmentation.FLIP_NUMBER] = (rows + epoch) % 2
        factor = _LOW_RESOLUTION if epoch < self._low_resolution_epochs else 1
        size = [round(side * factor) for side in self.modality.network_shape[:2]]
        batch: Batch = {
            "labels": self._labels_for_device(rows),
            "noise": noise,
            "size": np.empty((*size, 0), np.float32),  # as a shape, which the graph knows when it is built
        }
        rows_by_key = {"values": rows}
        if augmentation.MIXUP in self.config.augment:  # with any training example, so that replicas do not matter
            partners = (noise[:, augmentation.PARTNER_NUMBER].astype(np.float64) * len(self.labels)).astype(np.int64)
            rows_by_key["partner_values"] = partners
            batch["partner_labels"] = self._labels_for_device(partners)
        return batch | self._read_values(rows_by_key)

    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        values = tf.cast(batch["values"], tf.float32)
        targets = self.targets(batch["labels"])
        noise = batch["noise"]
        owners = batch.get("owners")
        noise_of_values = noise if owners is None else tf.gather(noise, owners)  # an example's windows change alike
        if "partner_values" in batch:
            values = augmentation.mixup(values, tf.cast(batch["partner_values"], tf.float32), noise_of_values)
            targets = augmentation.mixup(targets, self.targets(batch["partner_labels"]), noise)
        inputs = self._augment(values, noise_of_values, batch["size"].shape[:2])
        if owners is not None:
            inputs = Windows(inputs, owners, tf.shape(noise)[0])
        logits = self._logits(network, inputs)
        return self.weighted(self._loss(targets, logits), batch["labels"])

    def validator(self, network: keras.Model) -> Validator:
        """Without test-time augmentation."""
        return self._validator_of(self.config.model_of(network, self.data.constants, PostprocessParams()))

    def _read_values(self, rows_by_key: dict[str, np.ndarray]) -> Batch:
        """Windows come as rows, with their `owners`."""
        parsed = [self.modality.parse(self.data.train.read(rows)) for rows in rows_by_key.values()]
        if not isinstance(parsed[0], Windows):
            return dict(zip(rows_by_key, parsed, strict=True))
        parsed = windows.aligned(parsed, few_shapes=self.data.runtime.compiles)
        return dict(zip(rows_by_key, map(windows.rows, parsed), strict=True)) | {"owners": parsed[0].owners}

    def _logits(self, network: keras.Model, inputs: windows.Values) -> tf.Tensor:
        if isinstance(inputs, Windows):
            return tf.cast(window_pooling.run(network, inputs, self.config.pooling, training=True).logits, tf.float32)
        return tf.cast(network(inputs, training=True), tf.float32)

    def _labels_for_device(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.labels[rows], np.float32 if self.labels.dtype.kind == "f" else np.int32)

    def _decide_on_flipping(self) -> bool:
        def unsafe_axes() -> list[int]:
            sample = self.data.train.sample(2000, 2**26)
            is_safe = self.mirror_is_safe(np.asarray(self.modality.parse(sample.read())), self._labels_of(sample))
            return [] if is_safe else [flipping.HORIZONTAL]

        proposed = [flipping.HORIZONTAL] if "flip" in self.config.augment else []
        flips = flipping.choose(self.data.settings, proposed, unsafe_axes)
        if flips.refused:
            self.data.runtime.note("Images are not flipped, as their left and right seem to matter (train.flip).")
        return bool(flips.axes)
