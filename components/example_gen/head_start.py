"""Does ExampleGen's work in a second process while a local run's own process imports TensorFlow and TFX."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from tfmill.io import files, forking
from tfmill.store.results import Converted
from tfmill.store.reuse import Output
from tfmill.store.run import Run


class Ingested(NamedTuple):
    """The records, and how long it took to make or find them."""

    output: Output[Converted]
    seconds: float


_call: ContextVar[forking.Call[Ingested] | None] = ContextVar("head_start", default=None)


@contextlib.contextmanager
def converting(run: Run) -> Iterator[None]:
    """Starts to convert the run's data, if that is safe. The ExampleGen within the block collects the outcome.

    The caller holds the work folder's lock, has recovered any push that was cut short, and found that the process had
    one thread when the run began. The threads that numpy and Arrow start later are safe in a fork.
    """
    if not _can_fork(run):
        yield
        return
    from tfmill.data.records import ingestion  # before the fork, so that Beam is imported once

    def ingest() -> Ingested:
        started = time.monotonic()
        output = ingestion.ingest(run, run.recipe.data)
        return Ingested(output, time.monotonic() - started)

    with forking.calling(ingest, "converting the data") as call:
        token = _call.set(call)
        try:
            yield
        finally:
            _call.reset(token)


def collect() -> Ingested | None:
    """Shows the events of the conversion that `converting` started, and waits for it. It is None if there is none."""
    call = _call.get()
    return call.result() if call else None


def _can_fork(run: Run) -> bool:
    """Connections to a bucket or a cluster cannot be shared with a child, and a loaded TensorFlow leaves no gain."""
    recipe = run.recipe
    is_remote = files.is_remote(run.workdir.root) or files.is_remote(recipe.data.path) or recipe.beam.runner != "local"
    return not is_remote and "tensorflow" not in sys.modules and threading.active_count() == 1
