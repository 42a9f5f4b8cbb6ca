"""Trains a job's model and exports it."""

import contextlib
import functools
import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfmill.components import events, files, tasks
from tfmill.components.recipe import Recipe
from tfmill.components.records import Examples, Records
from tfmill.components.tasks.learner import Context, Learner
from tfmill.components.trainer import checkpoints, export, hardware, options
from tfmill.components.trainer.job import Job, divide
from tfmill.components.trainer.loop import Diverged, Loop
from tfmill.components.trainer.stepper import Stepper

TRAINED_ON = "trained_on.npy"


def train(job: Job) -> dict[str, Any]:
    settings, folder = job.settings, files.path(job.folder)
    strategy, strategy_name = hardware.strategy(settings.strategy)
    if tf.config.list_physical_devices("GPU"):
        tf.config.experimental.enable_op_determinism()
    records = Records.open(files.path(job.examples))
    task, layout = tasks.restore(records.description)
    examples, validation = divide(records, task, layout, settings)
    learner = task.learner(Context(layout, settings, examples, job.constants))
    design = learner.design
    precision = settings.precision
    if precision == "auto":
        precision = hardware.fastest_precision() if design.mixed_precision else "float32"
    events.listener().say(f"Model     {design.title}; {precision}; strategy: {strategy_name}")
    for note in learner.notes:
        events.listener().say(f"          {note}")
    keras.utils.set_random_seed(settings.seed)
    with strategy.scope(), hardware.precision(precision):
        network = design.build()
    info = {"model": design.title, "precision": precision, "strategy": strategy_name, "notes": learner.notes}
    watched = (
        records.split("eval").sample(min(1024, max(128, len(examples) // 5)), 2**24)
        if validation is None
        else validation
    )
    info |= _fit(job, strategy, learner, network, precision, watched)
    if not all(np.isfinite(weight).all() for weight in network.get_weights()):
        raise Diverged("The weights became NaN or infinite, so nothing was pushed. Try a lower train.learning_rate.")

    with events.listener().progress("Exporting", None), hardware.precision("float32"):
        twin = design.build()  # free of the strategy and of mixed precision, so that it serves anywhere
        twin.set_weights(network.get_weights())
        tuned = learner.tune(twin, validation, Recipe.from_json(job.recipe).gate.metric)
        signatures = task.serving(layout).signatures(functools.partial(twin, training=False), job.constants, tuned)
        files.remove(folder / export.FOLDER)
        export.save(twin, signatures, folder / export.FOLDER)
    seen = [examples] if validation is None else [examples, validation]
    with (folder / TRAINED_ON).open("wb") as stream:
        np.save(stream, np.unique(np.concatenate([part.column("digest") for part in seen])))
    return info | {"tuned": tuned, "parameters": sum(math.prod(weight.shape) for weight in twin.weights)}


def _fit(
    job: Job,
    strategy: tf.distribute.Strategy,
    learner: Learner[Any],
    network: keras.Model,
    precision: str,
    watched: Examples,
) -> dict[str, Any]:
    settings, design, folder = job.settings, learner.design, files.path(job.folder)
    if not design.epochs:
        return {"history": [], "resumed_from_step": 0}
    replicas = strategy.num_replicas_in_sync
    batch_size = math.ceil(design.batch_size / replicas) * replicas
    if batch_size != design.batch_size:
        events.listener().say(f"          The batch grows to {batch_size}, to divide among {replicas} replicas.")
    per_epoch = learner.steps_per_epoch(batch_size)
    with strategy.scope():
        learner.setup()
        optimizer = options.optimizer(settings, design, design.epochs * per_epoch)
        rates = options.rates(settings, design, optimizer, design.epochs * per_epoch)
        if precision == "float16":
            optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
        optimizer.build(network.trainable_variables)
    network.optimizer = optimizer
    callbacks = options.callbacks(settings, job.folder)
    with contextlib.closing(tf.summary.create_file_writer(str(folder / "logs"))) as summaries:
        loop = Loop(
            learner,
            network,
            Stepper(strategy, learner, network, optimizer),
            batch_size,
            rates,
            functools.partial(learner.validator(network), watched),
            keras.callbacks.CallbackList(callbacks, model=network, epochs=design.epochs, steps=per_epoch, verbose=0),
            checkpoints.Checkpoints(folder / "checkpoints", checkpoints.by_name(network, optimizer)),
            True,
            summaries,
        )
        if loop.resume():
            events.listener().say(f"          Resuming from step {loop.step:,}.")
        else:
            design.initialize(network)
        resumed_from = loop.step
        loop.run()
    return {"history": loop.history, "resumed_from_step": resumed_from, "batch_size": batch_size}
