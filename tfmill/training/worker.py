"""A training process. Arguments: the attempt's folder, and a file descriptor to report to."""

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

_BEAT = 2  # seconds
_LOST = ("UnavailableError", "AbortedError", "CancelledError", "DeadlineExceededError")  # of tf.errors


class Worker:
    def __init__(self, attempt: Path, reporter: events.Forwarder) -> None:
        self._attempt, self._reporter, self._parent = attempt, reporter, os.getppid()
        self._cluster = Cluster.from_environment() or Cluster(1, 0)
        self._trained = False

    def run(self) -> NoReturn:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            _prefer_tpu_packages()
            from tfmill.training import train

            with events.listening(self._reporter):
                self._end(Outcome(result=train.train(launch.read_job(self._attempt), self._agree)))
        except TfmillError as error:
            self._end(Outcome(error=str(error), status=error.exit_status))
        except Exception as error:
            traceback.print_exc()
            reason = f"{type(error).__name__}: {str(error)[-1500:]}"
            self._end(Outcome(error="Lost contact with another worker." if type(error).__name__ in _LOST else reason))

    def _agree(self, digest: str) -> None:
        """Waits for all workers to finish, and checks that they hold the same weights."""
        files.write_json(self._attempt / f"weights-{self._cluster.rank}", digest)
        marks = [self._attempt / f"weights-{rank}" for rank in range(self._cluster.size)]
        while not all(mark.exists() for mark in marks):
            time.sleep(0.1)
        self._trained = True
        if len(set(map(files.read_json, marks))) > 1:
            raise TfmillError("The workers ended with different weights. Does a layer keep state of its own?")

    def _watch(self) -> None:
        """TensorFlow can wait for ever on a worker that is gone."""
        started, seen = time.monotonic(), dict[int, tuple[str, float]]()
        while os.getppid() == self._parent:
            now = time.monotonic()
            with contextlib.suppress(OSError, TfmillError):
                (self._attempt / f"beat-{self._cluster.rank}").write_text(str(now))
            for rank in range(self._cluster.size):
                beat = None
                with contextlib.suppress(OSError, TfmillError):
                    beat = (self._attempt / f"beat-{rank}").read_text()
                if beat and seen.get(rank, ("", 0))[0] != beat:
                    seen[rank] = (beat, now)
                deadline = seen[rank][1] + launch.SILENCE if rank in seen else started + launch.JOINING
                if now > deadline and not self._trained:
                    problem = "stopped answering" if rank in seen else "never started"
                    self._end(Outcome(error=f"Worker {rank} {problem}."))
            time.sleep(_BEAT)
        os._exit(1)

    def _end(self, outcome: Outcome) -> NoReturn:
        if not self._cluster.rank:
            with contextlib.suppress(OSError, TfmillError):
                files.write_json(self._attempt / Outcome.FILE, outcome.to_dict())
        self._reporter.send(outcome.to_dict())
        os._exit(0)  # TensorFlow's own shutdown waits for the other workers


def _prefer_tpu_packages() -> None:
    """tensorflow-tpu ends at 2.20, and TFX needs 2.21. Training uses no TFX, and 2.21 reads what it saves."""
    if folder := os.environ.get(TPU_PACKAGES):
        if not Path(folder, "tensorflow").is_dir():
            raise InputError(f"{TPU_PACKAGES} names {folder}, which holds no TensorFlow.")
        sys.path.insert(0, folder)
        os.environ.setdefault("TPU_LIBRARY_PATH", f"{folder}/libtpu/libtpu.so")


def main() -> None:
    with open(int(sys.argv[2]) if sys.argv[2:] else os.devnull, "w", buffering=1) as pipe:
        Worker(files.path(sys.argv[1]), events.Forwarder(pipe)).run()
