"""Trains a job's model and exports it."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import xxhash

from tfmill.core import tasks
from tfmill.core.base import events, files
from tfmill.core.formats.records import Examples, Records
from tfmill.core.store import versions
from tfmill.core.tasks.learner import Context, Learner
from tfmill.core.training import checkpoints, hardware, options, saving, warm_start
from tfmill.core.training.job import Job, divide
from tfmill.core.training.loop import Diverged, Loop
from tfmill.core.training.stepper import Stepper

TRAINED_ON = "trained_on.npy"


def train(job: Job, agree: Callable[[str], None] = lambda digest: None) -> dict[str, Any]:
    """`agree` is given a hash of the final weights, to hold against the other workers'."""
    recipe, folder, say = job.recipe, files.path(job.folder), events.listener().say
    settings, machine = recipe.train, hardware.set_up(recipe.train)
    records = Records.open(files.path(job.examples))
    task, layout = tasks.restore(records.description)
    examples, validation = divide(records, task, layout, settings)
    compiled = machine.kind == "TPU" or (machine.kind == "GPU" if settings.xla is None else settings.xla)
    learner = task.learner(Context(layout, settings, examples.local(), job.constants, compiled, machine.kind))
    design, precision, serving = learner.design, settings.precision, task.serving(layout)
    if precision == "auto":
        precision = hardware.fastest_precision(machine.kind, design)
    say(f"Model     {design.title}; {precision}; strategy: {machine.title}")
    for note in learner.notes:
        say(f"          {note}")
    if recipe.export.formats and "/" in (settings.model or "") and machine.is_chief:  # ours are known to convert
        untrained = design.build()
        saving.rehearse(
            untrained, serving, job.constants, records, learner.tune(untrained, None, None), recipe.export.formats
        )

    keras.utils.set_random_seed(settings.seed)
    with machine.strategy.scope(), hardware.precision(precision):
        network = design.build()
    watched = validation or records.split("eval").sample(min(1024, max(128, len(examples) // 5)), 2**24)
    info: dict[str, Any] = {
        "model": design.title,
        "precision": precision,
        "strategy": machine.title,
        "notes": learner.notes,
    }
    info |= _Fit(job, machine, learner, network, precision, watched).run()
    weights = network.get_weights()
    if not all(np.isfinite(weight).all() for weight in weights):
        raise Diverged("The weights became NaN or infinite, so nothing was pushed. Try a lower train.learning_rate.")
    agree(xxhash.xxh3_128_hexdigest(b"".join(weight.tobytes() for weight in weights)))
    if not machine.is_chief:
        return info

    with events.listener().progress("Exporting", None), hardware.precision("float32"):
        twin = design.build()  # free of the strategy and of mixed precision, so that it serves anywhere
        twin.set_weights(weights)
        tuned = learner.tune(twin, validation, recipe.gate.metric)
        with files.filling(folder / saving.FOLDER) as local:
            saving.save(twin, serving, job.constants, tuned, local)
    seen = [part.column("digest") for part in (examples, validation) if part]
    if job.warm_start:
        seen.append(versions.Version.open(files.path(job.warm_start)).trained_on())
    with (folder / TRAINED_ON).open("wb") as stream:
        np.save(stream, np.unique(np.concatenate(seen)))
    info["examples"] = {"train": len(examples), "validation": len(validation or ())}
    return info | {"tuned": tuned, "parameters": sum(weight.size for weight in weights)}


@dataclass
class _Fit:
    job: Job
    machine: hardware.Hardware
    learner: Learner[Any]
    network: keras.Model
    precision: str
    watched: Examples

    def run(self) -> dict[str, Any]:
        design, say = self.learner.design, events.listener().say
        if not design.epochs:
            return {"history": [], "resumed_from_step": 0}
        replicas = self.machine.strategy.num_replicas_in_sync
        batch_size = math.ceil(design.batch_size / replicas) * replicas
        if batch_size != design.batch_size:
            say(f"          The batch grows to {batch_size}, to divide among {replicas} replicas.")
        with contextlib.ExitStack() as stack:
            summaries = tf.summary.create_noop_writer()
            if self.machine.is_chief:
                logs = stack.enter_context(files.filling(files.path(self.job.folder) / "logs", keep=True))
                summaries = stack.enter_context(contextlib.closing(tf.summary.create_file_writer(str(logs))))
            loop = self._loop(batch_size, summaries)
            if loop.resume():
                say(f"          Resuming from step {loop.step:,}.")
            else:
                design.initialize(self.network)
                if self.job.warm_start:
                    warm_start.apply(self.network, files.local(files.path(self.job.warm_start)))
            resumed_from = loop.step
            loop.run()
        return {"history": loop.history, "resumed_from_step": resumed_from, "batch_size": batch_size}

    def _loop(self, batch_size: int, summaries: tf.summary.SummaryWriter) -> Loop:
        settings, learner, network, strategy = self.job.settings, self.learner, self.network, self.machine.strategy
        epochs, per_epoch = learner.design.epochs, learner.steps_per_epoch(batch_size)
        with strategy.scope():
            learner.setup()
            optimizer = options.optimizer(settings, learner.design, epochs * per_epoch)
            rates = options.rates(settings, learner.design, optimizer, epochs * per_epoch)
            if self.precision == "float16":
                optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
            optimizer.build(network.trainable_variables)
        network.optimizer = optimizer
        callbacks = options.callbacks(settings, self.job.folder)
        return Loop(
            learner,
            network,
            Stepper(strategy, learner, network, optimizer, learner.context.static and self.machine.kind != "TPU"),
            batch_size,
            rates,
            functools.partial(learner.validator(network), self.watched),
            keras.callbacks.CallbackList(callbacks, model=network, epochs=epochs, steps=per_epoch, verbose=0),
            checkpoints.Checkpoints(
                files.path(self.job.folder) / "checkpoints", checkpoints.by_name(network, optimizer)
            ),
            self.machine.is_chief,
            summaries,
        )
