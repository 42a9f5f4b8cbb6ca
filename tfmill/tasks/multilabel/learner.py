"""A tagger's part in training: a yes or no for each tag, with more weight on the rare ones."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
from scipy import special

from tfmill.base import some
from tfmill.config import user_code
from tfmill.models import convnet
from tfmill.store.records import Examples
from tfmill.store.results import ResolvedModel
from tfmill.tasks.headed.asker import Answers, Asker
from tfmill.tasks.headed.learner import Loss, Supervised
from tfmill.tasks.inputs import mirrors
from tfmill.tasks.learner import Conclusion
from tfmill.tasks.multilabel import labelled, scorer, serving, thresholds
from tfmill.tasks.multilabel.layout import OfTags

_RARE = 0.05  # the share of examples below which a tag's are repeated
_ENOUGH = 5000  # examples, to tune thresholds on


class Tagger(Supervised[OfTags]):
    LABELLED: ClassVar = labelled.Tagged
    ENDING: ClassVar = convnet.HeadConfig(rate=0.25)

    @classmethod
    def labels_of(cls, layout: OfTags, examples: Examples) -> np.ndarray:
        return layout.marks(examples)

    def choose_balance(self) -> str:
        shares = self.labels.mean(0)
        if (balance := self.context.settings.balance) == "auto":
            balance = "sampling" if ((shares > 0) & (shares < _RARE)).any() else "weights"
        if balance == "sampling" and self.design.epochs:
            self.notes.append("Examples with a rare tag count more, and are seen more often.")
        return balance

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """By repeat factors (Gupta et al., 2019): the root of how far an example's rarest tag falls short."""
        if self.balance != "sampling":
            return super().order(random, steps, batch_size)
        factors = np.sqrt(_RARE / np.maximum(self.labels.mean(0), 1 / len(self.labels))).astype(np.float32)
        times = np.maximum((self.labels * factors).max(1), 1) + random.random(len(self.labels))
        return np.resize(random.permutation(np.repeat(np.arange(len(times)), times.astype(int))), (steps, batch_size))

    def loss_named(self, name: str) -> Loss:
        if user_code.is_reference(name):
            function = user_code.callable_or_factory(name)
            return lambda marks, logits: getattr(function, "call", function)(marks, tf.sigmoid(logits))
        lifts = 1.0 if self.balance == "none" else labelled.lifts(self.labels)

        def loss(marks: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
            each = tf.nn.weighted_cross_entropy_with_logits(marks, logits, lifts)
            return tf.reduce_sum(each * (marks - tf.sigmoid(logits)) ** 2 if name == "focal" else each, -1)

        return loss

    def mirror_is_harmless(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        return mirrors.keeps_tags(pixels, labels)

    def measure(self, answers: Answers) -> dict[str, float]:
        columns = scorer.compare(special.expit(answers.logits), answers.labels)
        loss = float(labelled.crossentropy(answers.logits, answers.labels).sum(1).mean())
        return {"loss": loss, "macro_f1": scorer.macro_f1(columns), "map": scorer.mean_precision(columns)}

    @classmethod
    def wanted(cls, layout: OfTags, offered: Examples, choice: ResolvedModel) -> Examples | None:
        if choice.weights or layout.marks(offered).sum(0).max() < thresholds.FEWEST:  # the first cross-validates
            return None
        return offered.where((folds := offered.column("fold")) >= np.sort(folds)[-_ENOUGH:][0])

    def decide(self, unseen: Answers | None, ask: Asker, is_frozen: bool, metric: str | None) -> Conclusion:
        tags = self.context.layout.classes
        found: list[float | None] = [None] * len(tags)
        if unseen:
            found = list(map(thresholds.tune, unseen.logits.T, unseen.labels.T))
        if unseen and not is_frozen:
            found = self._with_training_examples(found, unseen, ask)
        if untuned := [tag for tag, one in zip(tags, found, strict=True) if one is None]:
            self.notes.append(f"There are too few validation examples to tune the threshold of {some(untuned)}.")
        return Conclusion({serving.THRESHOLDS: [one or 0.0 for one in found]})

    def _with_training_examples(self, found: Sequence[float | None], unseen: Answers, ask: Asker) -> list[float | None]:
        """A rare tag borrows a few. They score too well, so they may only lower its threshold."""
        borrowed = np.zeros(len(self.labels), bool)
        for one, marks in zip(found, self.labels.T, strict=True):
            borrowed[np.flatnonzero(marks)[: thresholds.FEWEST * (one is None)]] = True
        if not borrowed.any():
            return list(found)
        seen, found = ask(self.context.train.where(borrowed), self.labels[borrowed]), list(found)
        for at in (at for at, one in enumerate(found) if one is None):
            logits = np.append(unseen.logits[:, at], seen.logits[seen.labels[:, at], at])
            marks = np.append(unseen.labels[:, at], np.ones(len(logits) - len(unseen.logits), bool))
            found[at] = None if (tuned := thresholds.tune(logits, marks)) is None else min(tuned, 0.0)
        return found
