"""How a multi-label model is trained: a yes or no for each tag, with more weight on the rare ones."""

import dataclasses
from typing import ClassVar

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.base import short_list
from tfmill.config import user_code
from tfmill.models import losses
from tfmill.models.estimator import AnyData, FittedModel
from tfmill.models.linear_probe import TransferModel
from tfmill.models.losses import Loss
from tfmill.models.network_runner import LabelledOutputs, NetworkRunner
from tfmill.store.records import Examples
from tfmill.tasks.multilabel import cells, metrics, probe_labels, thresholds
from tfmill.tasks.multilabel.target import MultiLabelTarget
from tfmill.tasks.pooled.estimator import PooledEstimator
from tfmill.tasks.pooled.objective import PooledObjective

_RARE = 0.05  # the fraction of examples below which a tag's are repeated
_NEARLY_ZERO = 1e-7  # a probability whose logarithm is finite


class MultiLabelObjective(PooledObjective):
    """Binary cross-entropy for each tag, in which unknown cells are masked out."""

    def choose_balance(self) -> str:
        balance = self.data.settings.balance
        if balance == "auto":
            frequencies = cells.frequencies(self.labels)
            balance = "sampling" if ((frequencies > 0) & (frequencies < _RARE)).any() else "weights"
        if balance == "sampling":
            self.data.runtime.note("Examples with a rare tag count more, and are seen more often.")
        return balance

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """Repeat factor sampling (Gupta et al., 2019): by the root of how far an example's rarest tag falls short."""
        if self.balance != "sampling":
            return super().order(random, steps, batch_size)
        count = len(self.labels)
        factors = np.sqrt(_RARE / np.maximum(cells.frequencies(self.labels), 1 / count)).astype(np.float32)
        has_tag = cells.present(self.labels)
        repeats = np.maximum((has_tag * factors).max(1), 1) + random.random(count)  # rounded at random
        return np.resize(random.permutation(np.repeat(np.arange(count), repeats.astype(int))), (steps, batch_size))

    def mirror_is_safe(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        return super().mirror_is_safe(pixels, np.ma.masked_array(cells.present(labels), ~cells.known(labels)))

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        """Batch x 2 x tags: whether each tag is present, and whether it is known. Mixup blends both."""
        return tf.cast(tf.stack([labels == cells.PRESENT, labels != cells.UNKNOWN], 1), tf.float32)

    def loss_function(self, name: str) -> Loss:
        if user_code.is_reference(name):
            return _masked(losses.lookup(name).per_example)
        weights = 1.0 if self.balance == "none" else probe_labels.positive_weights(self.labels)

        def loss(blended: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
            targets, known = _targets_and_known(blended)
            per_tag = tf.nn.weighted_cross_entropy_with_logits(targets, logits, weights)
            if name == "focal":
                per_tag *= (targets - tf.sigmoid(logits)) ** 2
            return tf.reduce_sum(per_tag * known, -1)

        return loss


def _targets_and_known(blended: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """After mixup, a cell's target is the mean of its known labels, and it counts as much as they went into it."""
    present, known = tf.unstack(blended, 2, axis=1)
    return tf.math.divide_no_nan(present, known), known


def _masked(users_loss: Loss) -> Loss:
    """It sums over the tags itself, so an unknown cell reaches it as a constant that is predicted without error."""

    def loss(blended: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        targets, known = _targets_and_known(blended)
        counts = known >= 0.5
        return users_loss(tf.where(counts, targets, 0.0), tf.where(counts, tf.sigmoid(logits), _NEARLY_ZERO))

    return loss


class MultiLabelEstimator(PooledEstimator[MultiLabelTarget]):
    OBJECTIVE: ClassVar = MultiLabelObjective
    PROBE_LABELS: ClassVar = probe_labels.MultiHotLabels

    def labels_of(self, examples: Examples) -> np.ndarray:
        return self.target.multi_hot(examples)

    def measure(self, outputs: LabelledOutputs, data: AnyData) -> dict[str, float]:
        columns = metrics.compare(special.expit(outputs.logits), outputs.labels)
        return {
            "loss": float(probe_labels.binary_crossentropy(outputs.logits, outputs.labels).sum(1).mean()),
            "macro_f1": metrics.macro_f1(columns),
            "map": metrics.mean_average_precision(columns),
        }

    def calibrate(
        self, fitted: FittedModel, held_out: LabelledOutputs | None, run: NetworkRunner, data: AnyData
    ) -> FittedModel:
        tuned: list[float | None] = [None] * len(self.target.classes)
        if held_out:
            tuned = list(map(thresholds.tune, held_out.logits.T, held_out.labels.T))
            is_cross_validated = isinstance(fitted, TransferModel) and fitted.is_frozen
            if not is_cross_validated:
                tuned = self._with_training_examples(tuned, held_out, run, data.train)
        untuned = [tag for tag, threshold in zip(self.target.classes, tuned, strict=True) if threshold is None]
        if untuned:
            data.runtime.note(f"There are too few validation examples to tune the threshold of {short_list(untuned)}.")
        params = fitted.params.replace(thresholds=[threshold or 0.0 for threshold in tuned])
        return dataclasses.replace(fitted, params=params)

    def _with_training_examples(
        self, tuned: list[float | None], held_out: LabelledOutputs, run: NetworkRunner, train: Examples
    ) -> list[float | None]:
        """A tag with too few held-out examples borrows some. They score too well, so may only lower its threshold."""
        has_tag = cells.present(self.labels_of(train))
        untuned = [tag_id for tag_id, threshold in enumerate(tuned) if threshold is None]
        is_borrowed = np.zeros(len(train), bool)
        for tag_id in untuned:
            is_borrowed[np.flatnonzero(has_tag[:, tag_id])[: thresholds.FEWEST]] = True
        if not is_borrowed.any():
            return tuned
        borrowed = run(train.where(is_borrowed), has_tag[is_borrowed])
        tuned = list(tuned)
        for tag_id in untuned:
            positive_logits = borrowed.logits[borrowed.labels[:, tag_id], tag_id]
            threshold = thresholds.tune(
                np.append(held_out.logits[:, tag_id], positive_logits),
                np.append(held_out.labels[:, tag_id], np.full(len(positive_logits), cells.PRESENT)),
            )
            tuned[tag_id] = None if threshold is None else min(threshold, 0.0)
        return tuned
