"""Keeps the newest version that works in memory."""

import contextlib
import gc
import threading
import time
import weakref
from collections import Counter
from collections.abc import Hashable
from pathlib import Path

import numpy as np

from tfmill import tasks
from tfmill.base import InputError, TfmillError, events
from tfmill.io import files
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.serving import warm_up
from tfmill.serving.predictor import Predictor
from tfmill.store import versions
from tfmill.store.results import Exported

_POLL = {False: 1.0, True: 2.0}  # seconds, by whether it is a bucket, where each look is paid for
_PATIENCE = 30  # seconds in which a version without a graph is taken to be on its way


class Live:
    """A warm version. It is unloaded once the last request that uses it lets go of it."""

    def __init__(self, folder: Path, number: int) -> None:
        if not (folder / versions.GRAPH).exists():
            raise InputError(f"it has no {versions.GRAPH}")
        self.number, self.card = number, versions.Version.open(folder).card
        self.task = tasks.restore(self.card)
        self.model = SavedModelSession(folder)
        self.predictor = Predictor(self.task.model, self.model)
        weakref.finalize(self, self.model.__exit__)
        for signature, feed in warm_up.read(folder / Exported.FOLDER):
            if any(
                one.dtype.kind == "f" and not np.isfinite(one).all() for one in self.model(signature, feed).values()
            ):
                raise InputError("it answers NaN or infinity")


class Follower:
    def __init__(self, model: files.Location) -> None:
        self.folder, self.loads = versions.home(model), Counter(served=0, passed_over=0)
        self._is_one_version = (self.folder / versions.GRAPH).exists()
        self._listener, self._trouble = events.listener(), ""
        self._serving: Hashable = None
        self._broken, self._incomplete = dict[str, Hashable](), dict[str, float]()
        if not self._look():
            raise InputError(f"No version of {model} can be served.")

    def follow(self, until: threading.Event) -> None:
        while not self._is_one_version and not until.wait(_POLL[files.is_remote(self.folder)]):
            try:
                with files.explained():
                    trouble = "" if self._look() else f"{self.folder} holds no version that can be served."
            except Exception as error:  # such as a bucket that is out of reach for a while
                trouble = f"Cannot look for new versions: {error}"
            if trouble and trouble != self._trouble:
                self._listener.warn(f"{trouble} Version {self.live.number} keeps serving.")
            self._trouble = trouble

    def _look(self) -> bool:
        """Whether the folder holds the version that is live afterwards."""
        for folder in [self.folder] if self._is_one_version else reversed(versions.numbered(self.folder)):
            if (stamp := _stamp(folder)) == self._serving:
                return True
            if stamp != self._broken.get(folder.name) and not self._is_arriving(folder) and self._load(folder, stamp):
                gc.collect()  # the graph of the version before is full of cycles
                return True
        return False

    def _is_arriving(self, folder: Path) -> bool:
        if files.is_remote(folder) and versions.arrival_mark(folder).exists():
            return True
        if not self._serving or (folder / versions.GRAPH).exists():
            self._incomplete.pop(folder.name, None)
            return False
        return time.monotonic() - self._incomplete.setdefault(folder.name, time.monotonic()) < _PATIENCE

    def _load(self, folder: Path, stamp: Hashable) -> bool:
        number = int(folder.name) if folder.name.isascii() and folder.name.isdigit() else 1
        with contextlib.ExitStack() as stack:
            here = stack.enter_context(files.temporary()) if files.is_remote(folder) else folder
            if here != folder:  # a failure here is not the version's, so it is tried again
                files.copy(folder, here)
            try:
                self.live = Live(here, number)
            except Exception as error:  # TensorFlow's loader raises all kinds
                reason = str(error) if isinstance(error, TfmillError) else f"{type(error).__name__}: {error}"
                self._broken[folder.name] = stamp
                self.loads["passed_over"] += 1
                first_line = reason.replace(str(here), str(folder)).strip().splitlines()[0][:400]
                self._listener.warn(f"Passed over version {number}, which is broken: {first_line}")
                return False
        self._serving = stamp
        self.loads["served"] += 1
        restores = f", a rollback to version {back}" if (back := self.live.card.restores) else ""
        self._listener.say(f"Loaded    version {number}{restores}")
        return True


def _stamp(folder: Path) -> Hashable:
    """It changes when the files do, so a version that was still being copied gets another try."""
    if files.is_remote(folder):
        return str(folder), frozenset(files.checksums(folder).items())
    each = ((name, file.stat()) for name, file in files.below(folder).items())
    return str(folder), frozenset((name, one.st_size, one.st_mtime_ns) for name, one in each)
