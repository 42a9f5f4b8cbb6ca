"""A training process, as `launch` starts it. Arguments: the attempt's folder, and a file descriptor to report to."""

import contextlib
import os
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

from tfmill.base import InputError, TfmillError, events
from tfmill.io import files
from tfmill.training import launch
from tfmill.training.cluster import TPU_PACKAGES, Cluster
from tfmill.training.launch import Outcome

_HEARTBEAT_SECONDS = 2
_CONNECTION_ERRORS = ("UnavailableError", "AbortedError", "CancelledError", "DeadlineExceededError")  # of tf.errors


class Worker:
    """Trains one job, while a thread writes its heartbeat and watches those of the other workers.

    Args:
        attempt: The folder with the job, which all workers share.
        reporter: Sends events and the outcome to the parent process.
    """

    def __init__(self, attempt: Path, reporter: events.Forwarder) -> None:
        self._attempt = attempt
        self._reporter = reporter
        self._parent_pid = os.getppid()
        self._cluster = Cluster.from_environment() or Cluster(size=1, rank=0)
        self._all_have_finished = False

    def run(self) -> NoReturn:
        """Trains, reports the outcome and ends the process."""
        threading.Thread(target=self._watch_heartbeats, daemon=True).start()
        try:
            _prefer_tpu_packages()
            from tfmill.training import train

            with events.listening(self._reporter):
                job = launch.read_job(self._attempt)
                result = train.train(job, self._agree)
                self._exit(Outcome(result=result))
        except TfmillError as error:
            self._exit(Outcome(error=str(error), status=error.exit_status))
        except Exception as error:
            traceback.print_exc()
            self._exit(Outcome(error=_describe(error)))

    def _agree(self, digest: str) -> None:
        """Waits for all workers to finish, and checks that the digests of their weights are equal."""
        digest_files = [self._attempt / f"weights-{rank}" for rank in range(self._cluster.size)]
        files.write_json(digest_files[self._cluster.rank], digest)
        while not all(file.exists() for file in digest_files):
            time.sleep(0.1)
        self._all_have_finished = True
        if len({files.read_json(file) for file in digest_files}) > 1:
            raise TfmillError("The workers ended with different weights. Does a layer keep state of its own?")

    def _watch_heartbeats(self) -> None:
        """Ends the process if its parent or another worker is gone, on which TensorFlow could wait for ever."""
        started = time.monotonic()
        last_heartbeats: dict[int, str] = {}
        deadlines = dict.fromkeys(range(self._cluster.size), started + launch.JOINING)
        while os.getppid() == self._parent_pid:
            now = time.monotonic()
            with contextlib.suppress(OSError, TfmillError):
                self._heartbeat_file(self._cluster.rank).write_text(str(now))
            for rank in range(self._cluster.size):
                heartbeat = self._read_heartbeat(rank)
                if heartbeat and heartbeat != last_heartbeats.get(rank):
                    last_heartbeats[rank] = heartbeat
                    deadlines[rank] = now + launch.SILENCE
                if now > deadlines[rank] and not self._all_have_finished:
                    problem = "stopped answering" if rank in last_heartbeats else "never started"
                    self._exit(Outcome(error=f"Worker {rank} {problem}."))
            time.sleep(_HEARTBEAT_SECONDS)
        os._exit(1)

    def _heartbeat_file(self, rank: int) -> Path:
        return self._attempt / f"beat-{rank}"

    def _read_heartbeat(self, rank: int) -> str | None:
        try:
            return self._heartbeat_file(rank).read_text()
        except (OSError, TfmillError):
            return None

    def _exit(self, outcome: Outcome) -> NoReturn:
        if self._cluster.rank == 0:
            with contextlib.suppress(OSError, TfmillError):
                files.write_json(self._attempt / Outcome.FILE, outcome.to_dict())
        self._reporter.send(outcome.to_dict())
        os._exit(0)  # TensorFlow's own shutdown waits for the other workers


def _describe(error: Exception) -> str:
    kind = type(error).__name__
    if kind in _CONNECTION_ERRORS:
        return "Lost contact with another worker."
    return f"{kind}: {str(error)[-1500:]}"


def _prefer_tpu_packages() -> None:
    """tensorflow-tpu ends at 2.20, and TFX needs 2.21. Training uses no TFX, and 2.21 reads what it saves."""
    folder = os.environ.get(TPU_PACKAGES)
    if not folder:
        return
    if not Path(folder, "tensorflow").is_dir():
        raise InputError(f"{TPU_PACKAGES} names {folder}, which holds no TensorFlow.")
    sys.path.insert(0, folder)
    os.environ.setdefault("TPU_LIBRARY_PATH", f"{folder}/libtpu/libtpu.so")


def main() -> None:
    """Runs the worker that the command line describes. Without a file descriptor, its events are dropped."""
    attempt = files.path(sys.argv[1])
    report_to = int(sys.argv[2]) if len(sys.argv) > 2 else os.devnull
    with open(report_to, "w", buffering=1) as pipe:
        Worker(attempt, events.Forwarder(pipe)).run()
