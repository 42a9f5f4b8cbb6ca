"""A task's part in training: its models, its batches and its loss. The loop itself is the Trainer's."""

import abc
import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfmill.base import InputError
from tfmill.config import user_code
from tfmill.config.settings import Train
from tfmill.config.space import Range, Space
from tfmill.store.records import Examples
from tfmill.store.results import BackboneView, LabelIssues, ResolvedModel, Tuned
from tfmill.store.versions import Version
from tfmill.tasks.layout import L
from tfmill.tasks.preprocessing import Constants, Tensors

Build = Callable[[], keras.Model]
Batch = dict[str, np.ndarray | tf.Tensor]


@dataclass(frozen=True)
class ModelConfig:
    """A model, and the way that it likes to be trained. A recipe can override the latter."""

    title: str
    build: Build
    epochs: int
    batch_size: int
    optimizer: str | Callable[[], keras.Optimizer] = "adam"
    learning_rate: float = 1e-3
    schedule: str = "cosine"
    loss: str = ""
    augment: tuple[str, ...] = ()
    initialize: Callable[[keras.Model], None] = lambda network: None  # from the data, before the first step
    mixed_precision: bool = True
    quick_in_float32: bool = False  # whether it has a short cut there that outruns AVX-512's bfloat16
    pretrained: bool = False
    features_show_input: bool = False  # whether an example could be read back from them, so that none may be kept
    size: tuple[int, int] | None = None  # the only image size that it takes
    shrunk: float = 0.0  # the share of epochs, at the start, that see smaller images
    single_view: bool = False  # whether a second, mirrored view would make serving too slow
    shifted_views: bool = False  # whether two more views are worth their cost
    focus_from: int = 0  # so many epochs come before those that prefer the examples with a high loss; 0 for never
    focused_length: float = 1.0  # of each of those epochs, against a whole one


@dataclass(frozen=True)
class Context(Generic[L]):
    """What a model may adapt itself to."""

    layout: L
    settings: Train
    train: Examples
    constants: Constants
    static: bool = False  # whether XLA compiles the step, which then takes few shapes and nothing sparse
    device: str = "CPU"
    choice: ResolvedModel = dataclasses.field(default_factory=ResolvedModel)
    cache: Path | None = None  # a folder that outlasts the run
    families: Callable[[], np.ndarray] | None = None  # of the training examples; near-duplicates share one
    seconds_left: Callable[[], float] = lambda: math.inf

    def family_of_each(self) -> np.ndarray:
        """Of the training examples."""
        return self.families() if self.families else self.train.column("fold")

    def by_preset(self, quick: Any, standard: Any, best: Any) -> Any:
        return {"quick": quick, "standard": standard, "best": best}[self.settings.preset]

    def asked_batch_size(self) -> int | None:
        chosen = self.settings.batch_size
        if isinstance(chosen, str):
            chosen = user_code.call(chosen, examples=len(self.train))
            if not isinstance(chosen, int) or chosen < 2:
                raise InputError(f"{self.settings.batch_size} must return a whole number from 2, not {chosen!r}.")
        return chosen

    def batch_size(self, usual: int) -> int:
        """The recipe's, or else the usual one, made smaller if an epoch would have fewer than eight steps."""
        return self.asked_batch_size() or min(usual, max(16, len(self.train) // 64 * 8))

    def steps_per_epoch(self, batch_size: int) -> int:
        return math.ceil(len(self.train) / batch_size)

    def epochs(self, usual: int, batch_size: int, fewest_steps: int) -> int:
        """The usual number, or more if small data would get too few steps from it."""
        return max(usual, math.ceil(fewest_steps / self.steps_per_epoch(batch_size)))


class Conclusion(NamedTuple):
    tuned: Tuned
    constants: Constants = MappingProxyType({})  # for the signatures, beside Transform's
    view: BackboneView | None = None


class Learner(abc.ABC, Generic[L]):
    NOISE: ClassVar = 12  # uniform numbers per example; drawn outside the step, so that replicas do not matter
    WATCHED: ClassVar[int] = 1024  # held-out examples at most, whose score is shown after each epoch

    def __init__(self, context: Context[L]) -> None:
        self.context = context
        self.notes: list[str] = []
        self.validation: Examples | None = None  # those that it sets aside itself, and takes out of its context
        settings, design = context.settings, self.choose()
        self.design = dataclasses.replace(
            design,
            epochs=(settings.epochs or design.epochs) if design.epochs else 0,
            loss=settings.loss or design.loss,
            augment=design.augment if settings.augment is None else settings.augment,
        )
        if settings.freeze is not None and not design.pretrained:
            self.notes.append("train.freeze does not apply, as this model is not pretrained.")

    @classmethod
    def pick(cls, layout: L, examples: int, settings: Train, serving: Version | None) -> ResolvedModel:
        """What `train.model` comes to, for so many training examples. It is quick, and needs no network."""
        return ResolvedModel(model=str(settings.model) if settings.model_choice else "")

    @classmethod
    def fetch(cls, choice: ResolvedModel) -> ResolvedModel:
        """Downloads what the choice needs."""
        return choice

    @classmethod
    def space(cls, settings: Train) -> Space:
        """What a search tries for this `train.model`, where the recipe does not say."""
        return {"learning_rate": Range(1e-4, 2e-2), "schedule": ["cosine", "linear"]}

    @classmethod
    def examine(cls, context: Context[L]) -> LabelIssues:
        """As `doubts`, where nothing is trained."""
        return LabelIssues()

    @abc.abstractmethod
    def choose(self) -> ModelConfig:
        """The model that `train.model` names."""

    @abc.abstractmethod
    def prepare(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        """One replica's batch as numbers. Runs on the host beside the step, in several threads at once."""

    @abc.abstractmethod
    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        """One loss per example. Runs on the device: no strings and no sparse tensors."""

    @abc.abstractmethod
    def validator(self, network: keras.Model) -> Callable[[Examples], dict[str, float]]:
        """A function that gives the loss and a metric on some examples."""

    def setup(self) -> None:
        """Makes whatever else holds variables. Runs under the strategy's scope."""
        return

    def has_many_shapes(self) -> bool:
        """Whether batches differ in shape so often that one graph must serve them all."""
        return False

    def steps_per_epoch(self, batch_size: int) -> int:
        return self.context.steps_per_epoch(batch_size)

    def epoch_lengths(self, batch_size: int) -> list[int]:
        """In steps."""
        design, whole = self.design, self.steps_per_epoch(batch_size)
        focused = math.ceil(whole * design.focused_length)
        return [focused if 0 < design.focus_from <= epoch else whole for epoch in range(design.epochs)]

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """An epoch's rows as steps x batch_size. The last batch wraps around, so that no replica goes empty."""
        return np.resize(random.permutation(len(self.context.train)), (steps, batch_size))

    @classmethod
    def tunes(cls, layout: L, validation: Examples) -> bool:
        """Whether `tune` would use these examples, were they held out."""
        return False

    @classmethod
    def wanted(cls, layout: L, offered: Examples, choice: ResolvedModel) -> Examples | None:
        """Those of the offered training examples that it would set aside for `conclude`."""
        return offered if cls.tunes(layout, offered) else None

    def conclude(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Conclusion:
        """The last word on the trained network, whose weights it may still change."""
        return Conclusion(self.tune(network, validation, metric))

    def doubts(self) -> LabelIssues:
        """The training examples that deserve a second look."""
        return LabelIssues()

    def tune(self, network: keras.Model, validation: Examples | None, metric: str | None) -> Tuned:
        """What the signatures need to know beyond the weights."""
        return {}
