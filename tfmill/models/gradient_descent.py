"""The estimator that trains a network step by step. A task brings the network and the objective; the Trainer loops."""

import abc
import dataclasses
from collections.abc import Callable
from typing import ClassVar, Self

import keras
import numpy as np
import tensorflow as tf

from tfmill.config.settings import Train
from tfmill.modalities.constants import Constants
from tfmill.modalities.preprocessing import Tensors
from tfmill.models import window_pooling
from tfmill.models.estimator import AnyData, FittedModel, Validator
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.results import BackboneView

Build = Callable[[], keras.Model]
Batch = dict[str, np.ndarray | tf.Tensor]


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """A network, and the hyperparameters that suit it. A recipe can override the latter.

    Attributes:
        title: What the summary calls it.
        build: Makes the untrained network. It is called under the strategy's scope, and again for the copy to save.
        optimizer: A Keras optimizer's name, or a function that makes one.
        schedule: Of the learning rate: constant, linear or cosine.
        loss: A name that the objective knows; empty for its usual one.
        augment: The names of the augmentations.
        initialize: Sets weights from the data, before the first step.
        mixed_precision: Whether it may train in 16 bits.
        fast_in_float32: Whether it has a faster way in float32, which outruns AVX-512's bfloat16.
        features_reveal_input: Whether an example could be read back from its features.
        params: What its signatures need to know about it.
        view: How its pretrained backbone looks at an image, if it has one.
        low_resolution_fraction: Of the epochs, at the start, that see smaller inputs (progressive resizing).
        test_time_augmentations: Those of flip and shift that are worth their cost in serving, if training uses them.
        hard_examples_from: The first epoch that prefers examples with a high loss; 0 for never.
        hard_epoch_fraction: The length of each such epoch, against a whole one.
        pooling: How the windows of an example are pooled.
        assemble: From what `build` gave to the whole network, if that has further parts that are not trained.
    """

    title: str
    build: Build
    epochs: int
    batch_size: int
    optimizer: str | Callable[[], keras.Optimizer] = "adam"
    learning_rate: float = 1e-3
    schedule: str = "cosine"
    loss: str = ""
    augment: tuple[str, ...] = ()
    initialize: Callable[[keras.Model], None] = lambda network: None
    mixed_precision: bool = True
    fast_in_float32: bool = False
    features_reveal_input: bool = False
    params: PostprocessParams = dataclasses.field(default_factory=PostprocessParams)
    view: BackboneView | None = None
    low_resolution_fraction: float = 0.0
    test_time_augmentations: frozenset[str] = frozenset({"flip"})
    hard_examples_from: int = 0
    hard_epoch_fraction: float = 1.0
    pooling: window_pooling.Pooling = window_pooling.peaks
    assemble: Callable[[keras.Model], keras.Model] = lambda network: network

    def overridden_by(self, settings: Train) -> Self:
        """With the recipe's epochs, loss and augmentations, where it names them."""
        return dataclasses.replace(
            self,
            epochs=settings.epochs or self.epochs,
            loss=settings.loss or self.loss,
            augment=self.augment if settings.augment is None else settings.augment,
        )

    def model_of(self, network: keras.Model, constants: Constants, params: PostprocessParams) -> FittedModel:
        """A network from `build` as a model, whatever its weights are by now."""
        return FittedModel(
            self.title,
            self.assemble(network),
            constants,
            params,
            view=self.view,
            features_reveal_input=self.features_reveal_input,
            pooling=self.pooling,
        )


class Objective(abc.ABC):
    """What gradient descent minimizes: how batches are made, what they cost, and how progress is measured."""

    RANDOM_NUMBERS: ClassVar[int] = 12  # for each example; drawn outside the step, so that replicas do not matter
    MOST_VALIDATED: ClassVar[int] = 1024  # held-out examples whose score is shown after each epoch

    def __init__(self, data: AnyData, config: ModelConfig) -> None:
        self.data = data
        self.config = config
        self.params = config.params  # to which it may add, such as the test-time augmentations
        self.has_many_shapes = False  # whether batches differ in shape so often that one graph must serve them all

    @abc.abstractmethod
    def batch(self, rows: np.ndarray, noise: np.ndarray, epoch: int) -> Batch:
        """One replica's batch as numbers. It runs on the host beside the step, in several threads at once.

        Args:
            rows: Of `data.train`.
            noise: Uniform random numbers, rows x `RANDOM_NUMBERS`.
            epoch: Counted from 0.
        """

    @abc.abstractmethod
    def losses(self, network: keras.Model, batch: Tensors) -> tf.Tensor:
        """One loss for each example. It runs on the device, which has no strings and no sparse tensors."""

    @abc.abstractmethod
    def validator(self, network: keras.Model) -> Validator:
        """A function that gives the loss and a metric on some examples."""

    def setup(self) -> None:  # noqa: B027
        """Makes whatever else may hold variables, such as the user's layers. It runs under the strategy's scope."""

    def begin(self, network: keras.Model) -> None:  # noqa: B027
        """Prepares what depends on the weights that training starts or resumes from."""

    def begin_epoch(self, epoch: int) -> None:  # noqa: B027
        """Prepares what this epoch's `order` and batches need."""

    def steps_per_epoch(self, batch_size: int) -> int:
        return self.data.steps_per_epoch(batch_size)

    def step_cost(self, epoch: int) -> float:
        """The time of this epoch's steps against that of the last epoch's, for an estimate."""
        return 1.0

    def order(self, random: np.random.Generator, steps: int, batch_size: int) -> np.ndarray:
        """An epoch's rows as steps x batch_size. The last batch wraps around, so that no replica goes empty."""
        return np.resize(random.permutation(len(self.data.train)), (steps, batch_size))


MakeObjective = Callable[[AnyData, ModelConfig], Objective]


@dataclasses.dataclass(frozen=True)
class GradientDescent:
    """Trains a network in the Trainer's loop, with its strategy, checkpoints and callbacks.

    Attributes:
        configure: Chooses the network and its hyperparameters for the data.
        objective: An `Objective` class, or a function that makes one.
    """

    configure: Callable[[AnyData], ModelConfig]
    objective: MakeObjective

    def fit(self, data: AnyData) -> FittedModel:
        config = self.configure(data).overridden_by(data.settings)
        return data.runtime.descend(config, self.objective(data, config))
