"""A classifier's part in training: its loss, the balance of its classes, and its calibration."""

from collections.abc import Callable
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.base import limits
from tfmill.config.space import Range
from tfmill.models import convnet, probing
from tfmill.models.labelled import Labelled
from tfmill.store.records import Examples
from tfmill.store.results import LabelIssues, ResolvedModel, Tuned
from tfmill.tasks.classification import calibration, concluding, doubts, familiarity, forest, losses, serving, threshold
from tfmill.tasks.classification.layout import OfClasses
from tfmill.tasks.classification.scorer import BY_DECISION, Scores
from tfmill.tasks.headed.asker import Answers, Asker
from tfmill.tasks.headed.learner import Loss, Supervised
from tfmill.tasks.inputs import augment, mirrors
from tfmill.tasks.learner import Conclusion, Context, ModelConfig

_TO_CALIBRATE = 1500  # examples, which settle one number well enough
_TO_FOCUS = 20_000  # examples


class Classifier(Supervised[OfClasses]):
    LABELLED: ClassVar = Labelled
    SPACES: ClassVar = Supervised.SPACES | {
        "fast": {
            "learning_rate": Range(0.01, 0.5),
            "loss": ["smoothed_crossentropy", "lightly_smoothed_crossentropy", "crossentropy", "focal"],
        },
        "forest": {"preset": ["quick", "standard", "best"], "balance": ["none", "weights"]},
    }

    def __init__(self, context: Context[OfClasses]) -> None:
        super().__init__(context)
        self._metric = Scores(context.layout).default_metric(context.train)
        counts = context.layout.counts(self.context.train)
        self._weights = (len(self.labels) / np.count_nonzero(counts) / np.maximum(counts, 1)).astype(np.float32)

    @classmethod
    def models(cls) -> dict[str, Callable[[Context[Any]], ModelConfig]]:
        return super().models() | {"fast": _fast, "forest": forest.design}

    @classmethod
    def labels_of(cls, layout: OfClasses, examples: Examples) -> np.ndarray:
        return examples.column("label")

    @classmethod
    def examine(cls, context: Context[OfClasses]) -> LabelIssues:
        if len(context.train) > limits.RANKED:
            return doubts.too_many()
        if context.choice.weights and context.layout.picture_bits():
            return doubts.from_probe(probing.search(context, cls.labelled(context), for_spots=False), context.layout)
        return doubts.from_pixels(context)

    def choose_balance(self) -> str:
        if (balance := _balance(self.context)) != "none" and not (self.probe and not self.design.epochs):
            self.notes.append(f"The classes are balanced by {balance}.")
        return balance

    def mirror_is_harmless(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        return mirrors.keeps_classes(pixels, labels)

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        if self.balance != "sampling":
            return super().order(random, steps, batch_size)
        classes = np.unique(self.labels)
        share = -(-steps * batch_size // len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(self.labels == at)), share) for at in classes]
        return np.resize(random.permutation(np.concatenate(drawn)), (steps, batch_size))

    def targets(self, labels: tf.Tensor) -> tf.Tensor:
        return tf.one_hot(labels, self.context.layout.outputs)

    def loss_named(self, name: str) -> Loss:
        return losses.named(name or "crossentropy")

    def weighted(self, each: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return each * tf.gather(self._weights, labels) if self.balance == "weights" else each

    def measure(self, answers: Answers) -> dict[str, float]:
        labels, logits, *_ = answers
        loss = -np.maximum(special.log_softmax(logits, 1)[np.arange(len(labels)), labels], np.log(1e-9)).mean()
        columns = {"label": labels, "predicted": logits.argmax(1)}
        return {"loss": float(loss), **{name: BY_DECISION[name](columns) for name in ("accuracy", self._metric)}}

    @classmethod
    def tunes(cls, layout: OfClasses, validation: Examples) -> bool:
        return len(layout.classes) == 2 and bool(layout.counts(validation).min() >= threshold.FEWEST)

    @classmethod
    def wanted(cls, layout: OfClasses, offered: Examples, choice: ResolvedModel) -> Examples | None:
        if choice.weights:  # it cross-validates
            return None
        if cls.tunes(layout, offered):
            return offered
        folds = offered.column("fold")
        few = offered.where(folds >= np.sort(folds)[-_TO_CALIBRATE:][0])
        return few if len(few) >= 1.5 * calibration.FEWEST else None

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        tuned = super().tune(network, validation, metric)
        return tuned | ({"evidence": True} if self.probe and self.probe.has_grid else {})

    def decide(self, unseen: Answers | None, ask: Asker, is_frozen: bool, metric: str | None) -> Conclusion:
        aim: str | None = metric or self._metric
        if (probe := self.probe) and is_frozen:
            if not metric and not self.context.layout.is_imbalanced(self.context.train):
                aim = None  # logistic regression has its best threshold at one half, and tuning would add noise
            familiar = familiarity.learn(probe.vectors, probe.data.labels, probe.data.families, None)
        elif unseen and unseen.features.size and not self.design.features_show_input:
            known = self.context.train.take(familiarity.representatives(self.labels))
            # Fine-tuning moves features so little that, for want of others, its own images can give the bound.
            fresh = None if probe and len(unseen.features) < familiarity.FEWEST else unseen.features
            labels, _, features, _ = ask(known, known.column("label"))
            familiar = familiarity.learn(features, labels, known.column("fold"), fresh)
        else:
            familiar = None
        tuned = concluding.decided(unseen, aim) if unseen else {}
        if "temperature" not in tuned:
            self.notes.append("There are too few examples to calibrate the probabilities on.")
        return Conclusion(tuned, {serving.FAMILIAR: familiar})

    def doubts(self) -> LabelIssues:
        return doubts.from_probe(self.probe, self.context.layout) if self.probe else doubts.from_pixels(self.context)


def _balance(context: Context[OfClasses]) -> str:
    if context.settings.balance != "auto":
        return context.settings.balance
    return "sampling" if context.layout.is_imbalanced(context.train) else "none"


def _fast(context: Context[Any]) -> ModelConfig:
    """Balancing has its own idea of which examples matter, and with mixup a loss belongs to two."""
    is_plain = _balance(context) == "none" and augment.MIXUP not in (context.settings.augment or ())
    is_many = bool(context.layout.picture_bits()) and len(context.train) >= _TO_FOCUS
    return convnet.design(context, may_focus=is_plain and is_many)
