"""Hands a loaded model from one step of a run to the next, where they share a process."""

import contextlib
import contextvars
from collections.abc import Iterator
from pathlib import Path

from tfmill.io.savedmodel.session import SavedModelSession

_sessions = contextvars.ContextVar[dict[str, SavedModelSession]]("sessions")


@contextlib.contextmanager
def within_run() -> Iterator[None]:
    """Keeps the models that `opened` loads within the block, until its end. Their files must not change meanwhile."""
    token = _sessions.set({})
    try:
        yield
    finally:
        for session in _sessions.get().values():
            session.__exit__()
        _sessions.reset(token)


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[SavedModelSession]:
    """Yields the model in a folder. Outside `within_run` it is loaded for this block alone."""
    sessions = _sessions.get(None)
    if sessions is None:
        with SavedModelSession(folder) as session:
            yield session
        return
    if str(folder) not in sessions:
        sessions[str(folder)] = SavedModelSession(folder)
    yield sessions[str(folder)]
