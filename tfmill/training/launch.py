"""Runs a job in fresh processes: a strategy over several workers must exist before any other TensorFlow operation.

Workers find the job, and each other's heartbeats, in a folder that they share.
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
_JOB = "job.json"
WORKER = "tfmill.components.trainer.worker"  # which images of every release have


class Outcome(Stored):
    """How a worker ended. The chief also leaves it in a file, for a parent on another machine."""

    FILE: ClassVar = "chief.json"

    result: Trained | None = None
    error: str = ""
    status: int = 1


def lead(job: Job, jobs: Path) -> Trained:
    """Trains as the chief. Without TF_CONFIG, `train.workers` processes start on this machine."""
    cluster, attempt = Cluster.from_environment(), jobs / uuid.uuid4().hex
    count = cluster.size if cluster else job.settings.workers
    variables: list[dict[str, str]] = [{}]
    if not cluster and count > 1:
        from tfmill.training import gpus  # and TensorFlow, which a run that finds nothing changed does without

        each = zip(_on_loopback(count), gpus.shares(count, job.settings.devices), strict=True)
        variables = [{"TF_CONFIG": config, **share} for config, share in each]
    files.remove(jobs)
    files.write_json(attempt / _JOB, dataclasses.asdict(job))
    try:
        return _run(attempt, variables)
    finally:
        files.remove(jobs)


def lead_on_vertex(job: Job, jobs: Path) -> Trained:
    """Has Vertex AI start the workers, and waits for them."""
    attempt = jobs / uuid.uuid4().hex
    files.write_json(attempt / _JOB, dataclasses.asdict(job))
    try:
        vertex_api.run_workers(job.recipe.cloud, job.settings.workers, ["python", "-m", WORKER, str(attempt)])
        return _outcome(files.read_json(attempt / Outcome.FILE), 0)
    finally:
        files.remove(attempt)


def follow(jobs: Path, is_over: Callable[[], bool]) -> bool:
    """Trains as another worker once the chief is ready, through a search's trials too. False if nothing is trained."""
    beats, helped = dict[Path, bytes](), set[Path]()
    events.listener().say(f"Waiting for the chief, which must use the same work folder, {jobs.parent}.")
    while not is_over():
        for beat in jobs.glob("*/beat-0"):  # one that a killed chief left behind never changes
            with contextlib.suppress(FileNotFoundError):
                if beat not in helped and beats.setdefault(beat, now := beat.read_bytes()) != now:
                    is_last = read_job(beat.parent).study is None
                    _run(beat.parent, [{}])
                    helped.add(beat)
                    if is_last:
                        return True
        time.sleep(0.5)
    return bool(helped)


def read_job(attempt: Path) -> Job:
    return Job(**files.read_json(attempt / _JOB))


def _on_loopback(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]}
    return [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": at}}) for at in range(count)]


def _run(attempt: Path, variables: list[dict[str, str]]) -> Trained:
    """Starts one process for each set of variables, and relays what the first says until it ends."""
    reading, writing = os.pipe()
    processes = [
        subprocess.Popen(
            [sys.executable, "-P", "-m", WORKER, str(attempt), *[str(writing)] * (not at)],
            env=os.environ | own,
            pass_fds=[writing] * (not at),
            start_new_session=True,  # Ctrl-C is ours to handle
        )
        for at, own in enumerate(variables)
    ]
    os.close(writing)
    try:
        with open(reading) as messages:
            last = events.relay(messages)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return _outcome(last, processes[0].returncode)


def _outcome(last: object, status: int) -> Trained:
    if (outcome := Outcome.model_validate(last)).result:
        return outcome.result
    message = outcome.error or f"The training process died (status {status})."
    if outcome.status == InputError.exit_status:
        raise InputError(*message.split("\n"))
    raise TfmillError(*message.split("\n"), "Nothing was pushed. The same command carries on from the last checkpoint.")
