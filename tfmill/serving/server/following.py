"""Keeps the newest version that works in memory."""

import contextlib
import gc
import itertools
import threading
import time
import weakref
from collections import Counter
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.base import InputError, TfmillError, events
from tfmill.evaluation.engine_session import EngineSession
from tfmill.io import files, temp_folders
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.modality import RunSignature
from tfmill.serving import warm_up
from tfmill.serving.predictor import Predictor
from tfmill.store import versions
from tfmill.store.results import Exported

_POLL_SECONDS = 1.0
_BUCKET_POLL_SECONDS = 2.0  # where each listing is paid for
_ARRIVAL_SECONDS = 30  # for so long, a version without a graph is taken to be still being copied
_MAX_REASON_LENGTH = 400


class LiveVersion:
    """A version that is loaded and warmed up. It is unloaded once the last request that uses it lets go of it.

    Raises:
        InputError: The folder holds no graph, or a warm-up request gives NaN or infinity.
    """

    def __init__(self, folder: Path, number: int) -> None:
        if not (folder / versions.GRAPH).exists():
            raise InputError(f"it has no {versions.GRAPH}")
        self.number = number
        self.card = versions.Version.open(folder).card
        self.task = tasks.restore(self.card)
        saved = SavedModelSession(folder)
        weakref.finalize(self, saved.__exit__)
        self.signatures = saved.signatures
        self.session = EngineSession(saved, self.task.model).load()
        self.predictor = Predictor(self.task.model, self.session)
        wanted = self.task.model.REQUEST_SIGNATURE
        self.request_signature = wanted if wanted in saved.signatures else "tensor"
        requests = dict(warm_up.read(folder / Exported.FOLDER))
        if "tensor" in requests:
            requests[self.request_signature] = requests["tensor"]
        sessions: set[RunSignature] = {saved, self.session}
        for session, request in itertools.product(sessions, requests.items()):
            for output in session(*request).values():
                if output.dtype.kind == "f" and not np.isfinite(output).all():
                    raise InputError("it predicts NaN or infinity")


class Follower:
    """Loads the newest version that works, and then each newer one that is pushed.

    Args:
        model: A work folder or its serving folder; or one version's folder, which is never replaced.

    Attributes:
        live: The version to serve.
        loads: How many versions were `served`, and how many were `passed_over` as broken.

    Raises:
        InputError: No version can be served.
    """

    def __init__(self, model: files.Location) -> None:
        self.folder = versions.resolve_folder(model)
        self.loads = Counter(served=0, passed_over=0)
        self._is_one_version = (self.folder / versions.GRAPH).exists()
        self._listener = events.listener()
        self._live_fingerprint: Hashable = None
        self._broken_fingerprints: dict[str, Hashable] = {}  # by the folder's name
        self._incomplete_since: dict[str, float] = {}  # likewise
        if not self._refresh():
            raise InputError(f"No version of {model} can be served.")

    def follow(self, until: threading.Event) -> None:
        """Polls for new versions until the event is set. A problem that lasts is reported once."""
        if self._is_one_version:
            return
        interval = _BUCKET_POLL_SECONDS if files.is_remote(self.folder) else _POLL_SECONDS
        last_problem = ""
        while not until.wait(interval):
            try:
                with files.explaining_path_errors():
                    problem = "" if self._refresh() else f"{self.folder} holds no version that can be served."
            except Exception as error:  # such as a bucket that is out of reach for a while
                problem = f"Cannot look for new versions: {error}"
            if problem and problem != last_problem:
                self._listener.warn(f"{problem} Version {self.live.number} keeps serving.")
            last_problem = problem

    def _refresh(self) -> bool:
        """Makes the newest version that works the live one. Returns False if the folder holds none."""
        newest_first = [self.folder] if self._is_one_version else reversed(versions.numbered(self.folder))
        for folder in newest_first:
            fingerprint = _fingerprint(folder)
            if fingerprint == self._live_fingerprint:
                return True
            if fingerprint == self._broken_fingerprints.get(folder.name) or self._is_arriving(folder):
                continue
            if self._load(folder, fingerprint):
                gc.collect()  # the graph of the version before is full of cycles
                return True
        return False

    def _is_arriving(self, folder: Path) -> bool:
        if files.is_remote(folder) and versions.arrival_mark(folder).exists():
            return True
        if not self._live_fingerprint or (folder / versions.GRAPH).exists():
            self._incomplete_since.pop(folder.name, None)
            return False
        now = time.monotonic()
        return now - self._incomplete_since.setdefault(folder.name, now) < _ARRIVAL_SECONDS

    def _load(self, folder: Path, fingerprint: Hashable) -> bool:
        """Makes a version the live one, or warns that it is broken and returns False."""
        number = int(folder.name) if folder.name.isascii() and folder.name.isdigit() else 1
        with contextlib.ExitStack() as stack:
            local_folder = folder
            if files.is_remote(folder):
                local_folder = stack.enter_context(temp_folders.for_block())
                files.copy(folder, local_folder)  # a failure here is not the version's, so it is tried again
            try:
                self.live = LiveVersion(local_folder, number)
            except Exception as error:  # TensorFlow's loader raises all kinds
                self._broken_fingerprints[folder.name] = fingerprint
                self.loads["passed_over"] += 1
                reason = str(error) if isinstance(error, TfmillError) else f"{type(error).__name__}: {error}"
                reason = reason.replace(str(local_folder), str(folder))
                first_line = reason.strip().splitlines()[0][:_MAX_REASON_LENGTH]
                self._listener.warn(f"Passed over version {number}, which is broken: {first_line}")
                return False
        self._live_fingerprint = fingerprint
        self.loads["served"] += 1
        restored = self.live.card.restores
        rollback_note = f", a rollback to version {restored}" if restored else ""
        self._listener.say(f"Loaded    version {number}{rollback_note}")
        return True


def _fingerprint(folder: Path) -> Hashable:
    """It changes when the files do, so a version that was still being copied gets another try."""
    if files.is_remote(folder):
        return str(folder), frozenset(files.checksums(folder).items())
    statuses = {name: file.stat() for name, file in files.list_files(folder).items()}
    return str(folder), frozenset((name, status.st_size, status.st_mtime_ns) for name, status in statuses.items())
