"""Runs a training job in fresh processes: a multi-worker strategy must exist before any other TensorFlow operation.

Each attempt at a job has a folder that all workers share. There they find the job, and each other's heartbeats.
"""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from tfmill.base import InputError, TfmillError, events
from tfmill.cloud import vertex_api
from tfmill.io import files
from tfmill.store.results import Trained
from tfmill.store.stored import Stored
from tfmill.training.cluster import Cluster
from tfmill.training.job import Job

SILENCE = 30  # seconds without a heartbeat, after which a worker counts as dead
JOINING = 600  # seconds that a worker may take to start
_JOB_FILE = "job.json"
WORKER = "tfmill.components.trainer.worker"  # a module that the container images of every release have


class Outcome(Stored):
    """How a worker ended. The chief also leaves it in a file, for a parent on another machine."""

    FILE: ClassVar = "chief.json"

    result: Trained | None = None
    error: str = ""
    status: int = 1  # the exit status that goes with the error


def run_as_chief(job: Job, jobs: Path) -> Trained:
    """Trains as the chief. Without TF_CONFIG, all `train.workers` processes start on this machine.

    Args:
        job: What to train.
        jobs: The folder for attempts. It is emptied before and after.

    Raises:
        TfmillError: A worker failed or died. It is an `InputError` if the worker's was one.
    """
    environments = _local_environments(job)
    files.remove(jobs)
    attempt = _new_attempt(job, jobs)
    try:
        return _run_processes(attempt, environments)
    finally:
        files.remove(jobs)


def run_on_vertex(job: Job, jobs: Path) -> Trained:
    """Has Vertex AI start the workers, and waits for them. Arguments and errors are those of `run_as_chief`."""
    attempt = _new_attempt(job, jobs)
    try:
        vertex_api.run_workers(job.recipe.cloud, job.settings.workers, ["python", "-m", WORKER, str(attempt)])
        return _result_or_raise(files.read_json(attempt / Outcome.FILE), 0)
    finally:
        files.remove(attempt)


def follow(jobs: Path, is_over: Callable[[], bool]) -> bool:
    """Waits for the chief, and trains as another worker: in each trial of a search, and in the final training.

    Args:
        jobs: The folder in which the chief's attempts appear.
        is_over: Tells whether the chief's run has ended.

    Returns:
        Whether anything was trained.
    """
    first_heartbeats: dict[Path, bytes] = {}
    joined: set[Path] = set()
    events.listener().say(f"Waiting for the chief, which must use the same work folder, {jobs.parent}.")
    while not is_over():
        for heartbeat_file in jobs.glob("*/beat-0"):
            attempt = heartbeat_file.parent
            if attempt in joined:
                continue
            with contextlib.suppress(FileNotFoundError):
                heartbeat = heartbeat_file.read_bytes()
                if first_heartbeats.setdefault(attempt, heartbeat) == heartbeat:
                    continue  # one that a killed chief left behind never changes
                is_final_training = read_job(attempt).study is None
                _run_processes(attempt, [{}])
                joined.add(attempt)
                if is_final_training:
                    return True
        time.sleep(0.5)
    return bool(joined)


def read_job(attempt: Path) -> Job:
    """Returns the job that the chief wrote to an attempt's folder."""
    return Job(**files.read_json(attempt / _JOB_FILE))


def _new_attempt(job: Job, jobs: Path) -> Path:
    attempt = jobs / uuid.uuid4().hex
    files.write_json(attempt / _JOB_FILE, dataclasses.asdict(job))
    return attempt


def _local_environments(job: Job) -> list[dict[str, str]]:
    """The extra environment variables of each process that is to start on this machine."""
    workers = job.settings.workers
    if Cluster.from_environment() or workers <= 1:
        return [{}]
    from tfmill.training import gpus  # and TensorFlow, which a run that finds nothing changed does without

    tf_configs = _on_loopback(workers)
    gpu_variables = gpus.worker_environments(workers, job.settings.devices)
    return [{"TF_CONFIG": config, **variables} for config, variables in zip(tf_configs, gpu_variables, strict=True)]


def _on_loopback(count: int) -> list[str]:
    """A TF_CONFIG for each of so many workers, on free ports of this machine."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}}) for rank in range(count)]


def _run_processes(attempt: Path, environments: list[dict[str, str]]) -> Trained:
    """Starts one process for each environment, and relays the first one's events until it ends."""
    read_end, write_end = os.pipe()
    processes = [_start_process(attempt, environments[0], report_to=write_end)]
    processes += [_start_process(attempt, environment) for environment in environments[1:]]
    os.close(write_end)
    try:
        with open(read_end) as messages:
            last_message = events.relay(messages)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return _result_or_raise(last_message, processes[0].returncode)


def _start_process(attempt: Path, environment: dict[str, str], report_to: int | None = None) -> subprocess.Popen[bytes]:
    descriptors = [] if report_to is None else [report_to]
    return subprocess.Popen(
        [sys.executable, "-P", "-m", WORKER, str(attempt), *map(str, descriptors)],
        env=os.environ | environment,
        pass_fds=descriptors,
        start_new_session=True,  # Ctrl-C is ours to handle
    )


def _result_or_raise(last_message: object, status: int) -> Trained:
    outcome = Outcome.model_validate(last_message)
    if outcome.result:
        return outcome.result
    message = outcome.error or f"The training process died (status {status})."
    if outcome.status == InputError.exit_status:
        raise InputError(*message.split("\n"))
    raise TfmillError(*message.split("\n"), "Nothing was pushed. The same command carries on from the last checkpoint.")
