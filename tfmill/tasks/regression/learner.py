"""A regressor's part in training. Unless the recipe asks, nothing is augmented that could change the number."""

import dataclasses
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tfmill.config import user_code
from tfmill.models import convnet
from tfmill.store.records import Examples
from tfmill.store.results import Tuned
from tfmill.tasks.headed.asker import Answers, Asker
from tfmill.tasks.headed.learner import Loss, Supervised
from tfmill.tasks.inputs import mirrors
from tfmill.tasks.learner import Conclusion, ModelConfig
from tfmill.tasks.regression import scorer, serving
from tfmill.tasks.regression.labelled import Measured
from tfmill.tasks.regression.layout import KNEE, OfNumbers

_ROUND = 0.05  # spreads, within which the absolute error is rounded off
_BEYOND = 0.25  # of the training values' range, by which an answer may pass them


class Regressor(Supervised[OfNumbers]):
    LABELLED: ClassVar = Measured
    ENDING: ClassVar = convnet.HeadConfig(rate=0.01, is_measuring=True)

    @classmethod
    def labels_of(cls, layout: OfNumbers, examples: Examples) -> np.ndarray:
        return layout.scaled(examples.column("label"))[:, None]

    def choose(self) -> ModelConfig:
        design = super().choose()  # a shift would change a position, and nothing could tell
        return dataclasses.replace(design, augment=tuple(name for name in design.augment if name == "flip"))

    def choose_balance(self) -> str:
        if self.context.settings.balance not in ("auto", "none"):
            self.notes.append("train.balance does not apply, as numbers have no classes.")
        return "none"

    def loss_named(self, name: str) -> Loss:
        if not name:
            return lambda targets, said: tf.sqrt((targets - said)[:, 0] ** 2 + _ROUND**2) - _ROUND
        function = user_code.callable_or_factory(name) if user_code.is_reference(name) else keras.losses.get(name)
        return getattr(function, "call", function)

    def mirror_is_harmless(self, pixels: np.ndarray, labels: np.ndarray) -> bool:
        return mirrors.keeps_numbers(pixels, labels[:, 0])

    def measure(self, answers: Answers) -> dict[str, float]:
        labels, said = answers.labels[:, 0], answers.logits[:, 0].astype(float).clip(*self._bounds())
        real, predicted = (self.context.layout.unscaled(np.exp(one / KNEE)) for one in (labels, said))
        return {"loss": float(np.abs(labels - said).mean()), "mae": scorer.mae({"label": real, "predicted": predicted})}

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        return super().tune(network, validation, metric) | {serving.BOUNDS: [*self._bounds()]}

    def decide(self, unseen: Answers | None, ask: Asker, is_frozen: bool, metric: str | None) -> Conclusion:
        return Conclusion({})

    def _bounds(self) -> tuple[float, float]:
        room = _BEYOND * np.ptp(self.labels)
        return float(self.labels.min() - room), float(self.labels.max() + room)
