"""Trains a job's model and exports it."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
import xxhash

from tfmill import tasks
from tfmill.base import counted, events
from tfmill.config.choices import FUNCTION, PRETRAINED
from tfmill.data.quality.duplicates import grouping
from tfmill.data.quality.duplicates.fingerprints import Fingerprints, trained_on
from tfmill.io import files
from tfmill.serving.exports import base
from tfmill.store import versions
from tfmill.store.records import Records
from tfmill.store.results import LabelIssues, Trained
from tfmill.store.versions import About
from tfmill.tasks.learner import Context
from tfmill.tasks.preprocessing import OWN
from tfmill.tasks.serving import Convertible
from tfmill.training import hardware, options, saving, warm_start
from tfmill.training.checkpoints import Checkpoints, by_name
from tfmill.training.clock import Clock
from tfmill.training.hard_example_sampling import HardExampleSampler
from tfmill.training.job import Job, divide
from tfmill.training.loop import Diverged, Loop
from tfmill.training.stepper import Stepper


def train(job: Job, agree: Callable[[str], None] = lambda digest: None) -> Trained:
    """`agree` is given a hash of the final weights, to hold against the other workers'."""
    training, folder = Training(job), files.path(job.folder)
    learner, machine, validation = training.learner, training.machine, training.validation
    try:
        loop, resumed_from = training.fit()
    except Diverged:
        if job.study is None:
            raise
        agree("")
        return training.result(None, 0)  # a trial without a score
    weights = training.network.get_weights()
    agree(xxhash.xxh3_128_hexdigest(b"".join(weight.tobytes() for weight in weights if loop)))
    if loop and loop.skipped:
        learner.notes.append(f"To fit train.minutes, {counted(loop.skipped, 'steps were')} left out of {loop.step:,}.")
        events.listener().add(learner.notes[-1])
    result = training.result(loop, resumed_from)
    if job.study is not None:
        assert validation
        scores = loop.validate() if loop else learner.validator(training.network)(validation)
        is_finite = np.isfinite(list(scores.values())).all()
        return result.replace(validated=scores if is_finite else {}, epochs=learner.design.epochs)
    if not machine.is_chief:
        return result

    said = len(learner.notes)
    with events.listener().progress("Exporting", None), hardware.precision("float32"):
        twin = learner.design.build()  # free of the strategy and of mixed precision, so that it serves anywhere
        if twin is not training.network:
            twin.set_weights(weights)
        tuned, constants, view = learner.conclude(twin, validation, job.recipe.gate.metric)
        with files.filling(folder / Trained.MODEL) as local:
            saving.save(twin, training.serving, {**job.constants, **constants}, tuned, local)
    for note in learner.notes[said:]:
        events.listener().add(note)
    seen = [Fingerprints.of(part, learner.context.layout) for part in (training.examples, validation) if part]
    if job.warm_start:
        parent = versions.Version.open(files.path(job.warm_start))
        seen.append(trained_on(parent))
        result = result.replace(started_from=parent.number)
    functools.reduce(operator.or_, seen).write(folder / Trained.TRAINED_ON)
    examined = learner.doubts() if job.recipe.health.labels else LabelIssues()
    result = result.replace(tuned=tuned, notes=learner.notes, backbone=job.choice.weights, view=view, examined=examined)
    return result.replace(batch_size=loop.batch_size) if loop else result


class Training:
    """A job's hardware, examples and untrained network."""

    def __init__(self, job: Job) -> None:
        machine = hardware.set_up(settings := job.settings, job.accelerator)
        records = Records.open(files.path(job.examples))
        task, layout = tasks.restore(records.description)
        examples, self.validation = divide(records, task, layout, settings, job.choice, job.study is not None)
        self.examples, self._clock = examples.local(), Clock(settings.minutes, machine.strategy)
        kin = functools.cache(lambda: grouping.within(self.examples, layout, job.recipe.health.near_copies))
        lasting = job.choice, files.path(job.cache) if job.cache else None, kin, self._clock.seconds_left
        learner = task.learner(
            Context(layout, settings, self.examples, job.constants, machine.xla, machine.kind, *lasting)
        )
        self._job, self.machine, self.learner, self.serving = job, machine, learner, task.serving(layout)
        self.precision = settings.precision if learner.design.epochs else "float32"
        if self.precision == "auto":
            self.precision = hardware.fastest_precision(machine.kind, learner.design)
        events.listener().say(f"Model     {learner.design.title}; {self.precision}; strategy: {machine.title}")
        for note in learner.notes:
            events.listener().add(note)
        is_unproven = settings.model_choice in (FUNCTION, PRETRAINED) or OWN in job.constants
        if job.recipe.export.formats and is_unproven and machine.is_chief and not (job.study or {}).get("trials"):
            self._rehearse(records)
        keras.utils.set_random_seed(settings.seed)
        with machine.strategy.scope(), hardware.precision(self.precision):
            self.network = learner.design.build()
        shown = records.split("eval").sample(min(learner.WATCHED, max(128, len(examples) // 5)), 2**24)
        self._watched = self.validation or learner.validation or shown

    def _rehearse(self, records: Records) -> None:
        """Converts an untrained network that is not all ours, so that one that cannot be converted is never trained."""
        assert isinstance(self.serving, Convertible)
        tuned = self.learner.tune(network := self.learner.design.build(), None, None)
        function = self.serving.portable(functools.partial(network, training=False), self._job.constants, tuned)
        about = About.part_of(records.description, tuned=tuned)
        for name in self._job.recipe.export.formats:
            with files.temporary() as folder:
                base.write(name, saving.portable(function, self.serving, about, records.split("train")), folder)

    def fit(self) -> tuple[Loop | None, int]:
        """The finished loop, if the model takes steps, and the step that it resumed from."""
        if not self.learner.design.epochs:
            if self._job.warm_start:
                events.listener().add("train.warm_start does not apply, as no steps are taken.")
            return None, 0
        with contextlib.ExitStack() as stack:
            summaries = tf.summary.create_noop_writer()
            if self.machine.is_chief:
                logs = stack.enter_context(files.filling(files.path(self._job.folder) / "logs", keep=True))
                summaries = stack.enter_context(contextlib.closing(tf.summary.create_file_writer(str(logs))))
            loop = self.loop(summaries)
            if loop.resume():
                events.listener().add(f"Resuming from step {loop.step:,}.")
            else:
                self.learner.design.initialize(self.network)
                if self._job.warm_start:
                    warm_start.apply(self.network, files.path(self._job.warm_start))
            resumed_from = loop.step
            loop.run()
        if not all(np.isfinite(weight).all() for weight in self.network.get_weights()):
            advice = "Try a lower train.learning_rate."
            raise Diverged(f"The weights became NaN or infinite, so nothing was pushed. {advice}")
        return loop, resumed_from

    def result(self, loop: Loop | None, resumed_from: int) -> Trained:
        return Trained(
            model=self.learner.design.title,
            precision=self.precision,
            strategy=self.machine.title,
            notes=self.learner.notes,
            tuned={},
            history=loop.history if loop else [],
            resumed_from_step=resumed_from,
            examples={"train": len(self.examples), "validation": len(self.validation or ())},
            parameters=sum(math.prod(weight.shape) for weight in self.network.weights),
        )

    def _is_hopeless(self, history: list[dict[str, float]]) -> bool:
        if self._job.study is None:
            return False
        from tfmill.training.tuning.study import Study  # and Optuna, which the final training does without

        return Study.model_validate(self._job.study).is_hopeless(history, self.learner.design.epochs)

    def loop(self, summaries: tf.summary.SummaryWriter) -> Loop:
        job, learner, network, strategy = self._job, self.learner, self.network, self.machine.strategy
        replicas = strategy.num_replicas_in_sync
        batch_size = math.ceil(learner.design.batch_size / replicas) * replicas
        if batch_size != learner.design.batch_size:
            events.listener().add(f"The batch grows to {batch_size}, to divide among {replicas} replicas.")
        epochs, per_epoch = learner.design.epochs, learner.steps_per_epoch(batch_size)
        steps = sum(learner.epoch_lengths(batch_size))
        with strategy.scope():
            learner.setup()
            optimizer = options.optimizer(job.settings, learner.design, steps)
            rates = options.rates(job.settings, learner.design, optimizer, steps)
            if self.precision == "float16":
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
            optimizer.build(network.trainable_variables)
        network.optimizer = optimizer
        callbacks = options.callbacks(job.settings, job.folder)
        focus = HardExampleSampler(len(learner.context.train), first) if (first := learner.design.focus_from) else None
        if focus and first < epochs:
            events.listener().add(f"After epoch {first}, hard examples come more often, which raises the loss shown.")
        folder = files.path(job.folder) / Trained.CHECKPOINTS
        return Loop(
            learner,
            network,
            Stepper(strategy, learner, network, learner.context.static and self.machine.kind != "TPU"),
            batch_size,
            rates,
            functools.partial(learner.validator(network), self._watched),
            len(self._watched),
            keras.callbacks.CallbackList(callbacks, model=network, epochs=epochs, steps=per_epoch, verbose=0),
            Checkpoints(folder, by_name(network, optimizer), focus.arrays() if focus else {}),
            self.machine.is_chief,
            summaries,
            self._clock.seconds_left,
            self._is_hopeless,
            focus,
        )
