"""The Trainer's runtime, which gives an estimator its hardware, its time limit and gradient descent."""

import contextlib
import dataclasses
import functools
import math
import pkgutil
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
import xxhash

from tfmill.base import counted, events
from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.io import files
from tfmill.modalities.constants import Constants
from tfmill.models.estimator import FittedModel, Runtime
from tfmill.models.gradient_descent import ModelConfig, Objective
from tfmill.store.records import Examples, Records
from tfmill.store.results import Trained
from tfmill.tasks.task import BoundTask
from tfmill.training import hardware, options, warm_start
from tfmill.training.checkpoints import Checkpoints, variables_by_name
from tfmill.training.clock import Clock
from tfmill.training.forecast import Forecaster
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.job import Job
from tfmill.training.loop import Diverged, History, Loop
from tfmill.training.stepper import Stepper


class TrainerRuntime(Runtime):
    """Beside serving an estimator, it records how training went. What is about steps stays empty if none are taken.

    Attributes:
        announced: The model that the user was told of.
        weights_digest: A hash of the weights after the last step.
    """

    def __init__(self, job: Job, machine: hardware.Hardware, records: Records, task: BoundTask) -> None:
        super().__init__()
        self.machine = machine
        self.task = task
        self.device = machine.kind
        self.compiles = machine.xla
        self.is_final = machine.is_chief and not job.is_trial
        self.announced: FittedModel | None = None
        self.precision = "float32"
        self.epochs = 0
        self.batch_size = 0
        self.history: History = []
        self.resumed_from_step = 0
        self.weights_digest = xxhash.xxh3_128_hexdigest(b"")
        self._job = job
        self._records = records
        self._clock = Clock(job.settings.minutes, machine.strategy)

    def note(self, text: str) -> None:
        """A note is shown below the line that names the model, so the early ones wait for that."""
        super().note(text)
        if self.announced:
            events.listener().add(text)

    def seconds_left(self) -> float:
        return self._clock.seconds_left()

    def descend(self, config: ModelConfig, objective: Objective) -> FittedModel:
        constants = objective.data.constants
        self._try_exports(lambda: config.model_of(config.build(), constants, objective.params), constants)
        network = self.build(config)
        self._announce(config.model_of(network, constants, objective.params))
        self._run_loop(objective, network)
        weights = network.get_weights()
        if not all(np.isfinite(weight).all() for weight in weights):
            advice = "Try a lower train.learning_rate."
            raise Diverged(f"The weights became NaN or infinite, so nothing was pushed. {advice}")
        self.weights_digest = xxhash.xxh3_128_hexdigest(b"".join(weight.tobytes() for weight in weights))
        validate = objective.validator(network)
        if not self.is_final:
            return dataclasses.replace(config.model_of(network, constants, objective.params), validate=validate)
        with hardware.precision("float32"):
            copy = config.build()  # free of the strategy and of mixed precision, so that it serves anywhere
        copy.set_weights(weights)
        return dataclasses.replace(config.model_of(copy, constants, objective.params), validate=validate)

    def finish(self, fitted: FittedModel) -> None:
        """Does for a model that took no steps what `descend` does before the first."""
        if self.announced:
            return
        self._announce(fitted)
        if self._job.warm_start:
            events.listener().add("train.warm_start does not apply, as no steps are taken.")
        if self._job.is_trial:  # otherwise the Exporter comes next anyway
            self._try_exports(lambda: fitted, fitted.constants)

    def build(self, config: ModelConfig) -> keras.Model:
        """The untrained network: seeded, under the strategy, and in the precision that it is to train in."""
        settings = self._job.settings
        self.precision = settings.precision
        if self.precision == "auto":
            self.precision = hardware.fastest_precision(self.device, config)
        keras.utils.set_random_seed(settings.seed)
        with self.machine.strategy.scope(), hardware.precision(self.precision):
            return config.build()

    def make_loop(self, objective: Objective, network: keras.Model, summaries: tf.summary.SummaryWriter) -> Loop:
        """Gives the network its optimizer, and puts all that the loop needs together."""
        job = self._job
        config = objective.config
        strategy = self.machine.strategy
        replicas = strategy.num_replicas_in_sync
        batch_size = math.ceil(config.batch_size / replicas) * replicas
        if batch_size != config.batch_size:
            events.listener().add(f"The batch grows to {batch_size}, to divide among {replicas} replicas.")
        epoch_lengths = _epoch_lengths(objective, batch_size)
        with strategy.scope():
            objective.setup()
            optimizer = options.optimizer(job.settings, config, sum(epoch_lengths))
            learning_rates = options.learning_rates(job.settings, config, optimizer, sum(epoch_lengths))
            if self.precision == "float16":
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
            optimizer.build(network.trainable_variables)
        network.optimizer = optimizer
        callbacks = keras.callbacks.CallbackList(
            options.callbacks(job.settings, job.folder),
            model=network,
            epochs=config.epochs,
            steps=objective.steps_per_epoch(batch_size),
            verbose=0,
        )
        sampler = _hard_example_sampler(objective)
        watched = self._watched_examples(objective)
        validate = functools.partial(objective.validator(network), watched)
        forecaster = Forecaster(
            epoch_lengths=epoch_lengths,
            step_costs=list(map(objective.step_cost, range(config.epochs))),
            validate=validate,
            validation_examples=len(watched),
            scored_examples=objective.data.scored_examples,
            show=self.forecast,
        )
        return Loop(
            objective=objective,
            network=network,
            stepper=Stepper(strategy, objective, network, xla=self.compiles and self.device != "TPU"),
            batch_size=batch_size,
            epoch_lengths=epoch_lengths,
            learning_rates=learning_rates,
            validate=validate,
            validation_examples=len(watched),
            callbacks=callbacks,
            checkpoints=Checkpoints(
                files.path(job.folder) / Trained.CHECKPOINTS,
                variables_by_name(network, optimizer),
                sampler.arrays() if sampler else {},
            ),
            is_chief=self.machine.is_chief,
            summaries=summaries,
            seconds_left=self.seconds_left,
            should_prune=functools.partial(self._should_prune, config.epochs),
            sampler=sampler,
            forecaster=forecaster if self.is_final else None,
        )

    def _run_loop(self, objective: Objective, network: keras.Model) -> None:
        with contextlib.ExitStack() as stack:
            summaries = tf.summary.create_noop_writer()
            if self.machine.is_chief:
                logs = stack.enter_context(files.writing_folder(files.path(self._job.folder) / "logs", keep=True))
                summaries = stack.enter_context(contextlib.closing(tf.summary.create_file_writer(str(logs))))
            loop = self.make_loop(objective, network, summaries)
            if loop.resume():
                events.listener().add(f"Resuming from step {loop.step:,}.")
            else:
                objective.config.initialize(network)
                if self._job.warm_start:
                    untrained = len(objective.config.assemble(network).weights) - len(network.weights)
                    warm_start.apply(network, files.path(self._job.warm_start), untrained)
            objective.begin(network)
            first_step = loop.step
            loop.run()
        self.epochs = objective.config.epochs
        self.batch_size = loop.batch_size
        self.history = loop.history
        self.resumed_from_step = first_step
        if loop.skipped_steps:
            skipped = counted(loop.skipped_steps, "steps were")
            self.note(f"To fit train.minutes, {skipped} left out of {loop.step:,}.")

    def _announce(self, model: FittedModel) -> None:
        self.announced = model
        events.listener().say(f"Model     {model.title}; {self.precision}; strategy: {self.machine.title}")
        for note in self.notes:
            events.listener().add(note)

    def _try_exports(self, make_model: Callable[[], FittedModel], constants: Constants) -> None:
        """Converts a model that is not all tfmill's own, so that none is trained at length that cannot be converted."""
        job = self._job
        has_foreign_parts = job.settings.model_choice in (FUNCTION, PRETRAINED) or constants.own_graph
        is_first = self.machine.is_chief and not (job.study or {}).get("trials")
        if job.export_check and job.recipe.export.formats and has_foreign_parts and is_first:
            pkgutil.resolve_name(job.export_check)(make_model(), self.task, self._records, job.recipe.export.formats)

    def _watched_examples(self, objective: Objective) -> Examples:
        """Those whose score is shown after each epoch. Without validation examples, nothing is decided by them."""
        data = objective.data
        count = min(objective.MOST_VALIDATED, max(128, len(data.train) // 5))
        return data.validation or self._records.split("eval").sample(count, 2**24)

    def _should_prune(self, epochs: int, history: History) -> bool:
        if not self._job.is_trial:
            return False
        from tfmill.training.tuning.study import Study  # and Optuna, which the final training does without

        return Study.model_validate(self._job.study).should_prune(history, epochs)


def _epoch_lengths(objective: Objective, batch_size: int) -> list[int]:
    """In steps. An epoch of hard examples may be shorter."""
    config = objective.config
    whole = objective.steps_per_epoch(batch_size)
    shorter = math.ceil(whole * config.hard_epoch_fraction)
    return [shorter if 0 < config.hard_examples_from <= epoch else whole for epoch in range(config.epochs)]


def _hard_example_sampler(objective: Objective) -> HardExampleSampler | None:
    first_epoch = objective.config.hard_examples_from
    if not first_epoch:
        return None
    if first_epoch < objective.config.epochs:
        events.listener().add(f"After epoch {first_epoch}, hard examples come more often, which raises the loss shown.")
    return HardExampleSampler(len(objective.data.train), first_epoch)
