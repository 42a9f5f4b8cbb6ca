"""Runs a job: fits the task's estimator, and saves the model."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from tfmill import tasks
from tfmill.base import events
from tfmill.config.choices import PRETRAINED
from tfmill.data.quality.duplicates import fingerprints, grouping
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.io import files, temp_folders
from tfmill.modalities.constants import Constants
from tfmill.models.candidates import Candidate
from tfmill.models.estimator import AnyData, FittedModel, TrainingData
from tfmill.models.workers import Workers
from tfmill.store import versions
from tfmill.store.postprocess_params import PostprocessParams
from tfmill.store.records import Records
from tfmill.store.results import Trained
from tfmill.tasks.task import BoundTask
from tfmill.training import cluster, contest, hardware, saving, validation_split
from tfmill.training.job import Job
from tfmill.training.loop import Diverged
from tfmill.training.runtime import TrainerRuntime


def train(job: Job, agree: Callable[[str], None] = lambda digest: None) -> Trained:
    """Trains the job's model. The chief of a final training also writes it to the job's folder.

    Args:
        job: What to train.
        agree: Is given a hash of the trained weights, to hold against the other workers'.

    Raises:
        Diverged: The loss or the weights became NaN. A search's trial returns without a score instead.
    """
    if job.resolved.rivals:
        return _train_the_best(job, agree)
    runtime, data = prepare(job)
    try:
        fitted = runtime.task.model.estimator().fit(data)
    except Diverged:
        if not job.is_trial:
            raise
        agree("")
        return _result(runtime, data)
    return _finish(job, runtime, data, fitted, agree)


def prepare(job: Job) -> tuple[TrainerRuntime, AnyData]:
    """Sets up the hardware, which must come before any other use of TensorFlow, and gathers the examples."""
    machine = hardware.set_up(job.settings, job.accelerator)
    return _gather(job, machine, Records.open(files.path(job.examples)))


def _gather(job: Job, machine: hardware.Hardware, records: Records) -> tuple[TrainerRuntime, AnyData]:
    settings = job.settings
    task = tasks.restore(records.description)
    examples, validation = validation_split.split(records, task, settings, job.resolved, job.is_trial)
    examples = examples.local()
    runtime = TrainerRuntime(job, machine, records, task)
    if settings.freeze is not None and settings.model_choice != PRETRAINED:
        runtime.note("train.freeze does not apply, as this model is not pretrained.")
    data = TrainingData(
        task.spec,
        settings,
        examples,
        validation,
        Constants.from_dict(job.constants),
        job.resolved,
        metric=job.recipe.gate.metric,
        checks_labels=job.recipe.health.labels,
        cache=files.path(job.cache) if job.cache else None,
        find_groups=functools.cache(lambda: grouping.within(examples, task.spec, job.recipe.health.near_copies)),
        scored_examples=len(records.split(records.gate_split)),
        workers=_workers(job, records),
        runtime=runtime,
    )
    return runtime, data


def _train_the_best(job: Job, agree: Callable[[str], None]) -> Trained:
    """Each candidate gets the examples and the runtime that it would get if the recipe named it."""
    machine = hardware.set_up(job.settings, job.accelerator)
    records = Records.open(files.path(job.examples))
    jobs = job.for_candidates()
    runtimes, entrants = zip(*(_gather(one, machine, records) for one in jobs), strict=True)
    task = runtimes[0].task
    estimator = task.model.estimator()
    assert isinstance(estimator, Candidate)
    with temp_folders.for_block() as scratch:

        def trial_runtime(position: int) -> TrainerRuntime:
            trial = dataclasses.replace(jobs[position], folder=str(scratch / str(position)), export_check=None)
            runtime = TrainerRuntime(trial, machine, records, task)
            runtime.is_final = False
            return runtime

        best, fitted, reason, trials = contest.run(estimator, entrants, trial_runtime)
    winner = dataclasses.replace(jobs[best], folder=job.folder)
    return _finish(winner, runtimes[best], entrants[best], fitted, agree).replace(reason=reason, trials=trials)


def _finish(
    job: Job, runtime: TrainerRuntime, data: AnyData, fitted: FittedModel, agree: Callable[[str], None]
) -> Trained:
    runtime.finish(fitted)
    agree(runtime.weights_digest)
    result = _result(runtime, data)
    if job.is_trial:
        assert fitted.validate and data.validation
        scores = fitted.validate(data.validation)
        is_finite = np.isfinite(list(scores.values())).all()
        return result.replace(validated=scores if is_finite else {}, epochs=runtime.epochs)
    if not runtime.is_final:
        return result
    _save(job, runtime.task, fitted, data)
    return result.replace(**_about_the_saved(job, runtime, fitted))


def _result(runtime: TrainerRuntime, data: AnyData) -> Trained:
    assert runtime.announced
    return Trained(
        model=runtime.announced.title,
        precision=runtime.precision,
        strategy=runtime.machine.title,
        notes=runtime.notes,
        tuned=PostprocessParams(),
        history=runtime.history,
        resumed_from_step=runtime.resumed_from_step,
        examples={"train": len(data.train), "validation": len(data.validation or ())},
        parameters=sum(math.prod(weight.shape) for weight in runtime.announced.network.weights),
    )


def _workers(job: Job, records: Records) -> Workers:
    member = cluster.Cluster.from_environment()
    if member and cluster.choose_strategy(job.settings) == "multi_worker":
        return Workers(job.recipe.beam, records.everything, member.rank, member.size)
    return Workers(job.recipe.beam, records.everything)


def _save(job: Job, task: BoundTask, fitted: FittedModel, data: AnyData) -> None:
    """Writes the SavedModel, and the fingerprints of all that it has seen."""
    folder = files.path(job.folder)
    with events.listener().progress("Exporting", None), files.writing_folder(folder / Trained.MODEL) as local_folder:
        saving.save(fitted, task, local_folder)
    seen = [Fingerprints.of(examples, task.spec) for examples in (data.train, data.validation) if examples]
    if job.warm_start:
        seen.append(fingerprints.trained_on(versions.Version.open(files.path(job.warm_start))))
    functools.reduce(operator.or_, seen).write(folder / Trained.TRAINED_ON)


def _about_the_saved(job: Job, runtime: TrainerRuntime, fitted: FittedModel) -> dict[str, object]:
    fields: dict[str, object] = {
        "tuned": fitted.params,
        "backbone": job.resolved.weights,
        "view": fitted.view,
        "selection": fitted.selection,
        "examined": fitted.label_issues,
    }
    if job.warm_start:
        fields["started_from"] = versions.Version.open(files.path(job.warm_start)).number
    if runtime.batch_size:
        fields["batch_size"] = runtime.batch_size
    return fields
