"""Checks the installed libraries, and turns a wrong or half-finished install into one message with the fix."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from tfmill import platform_check
from tfmill.base import TfmillError
from tfmill.workarounds import heap, lazy_imports

PINS = Path(__file__).parent / "requirements.txt"
# The release series in which these libraries work with each other. Of the rest, it is enough that they import.
_SERIES = {
    "tensorflow": ("2.21",),
    "tfx": ("1.21",),
    "tensorflow-transform": ("1.21",),
    "tfx-bsl": ("1.21",),
    "tf-keras": ("2.21",),
    "apache-beam": ("2.73",),
    "keras": ("3",),
    "protobuf": ("6",),
    "ml-metadata": ("1.17", "1.21"),
    "tensorflow-data-validation": ("1.16", "1.21"),
}


def check() -> None:
    """Checks the versions of TensorFlow, TFX and their companions, without importing them.

    Raises:
        TfmillError: If one is missing or of the wrong series.
    """
    problems = list(filter(None, map(_problem, _SERIES)))
    if problems:
        raise install_error("; ".join(problems))


@contextlib.contextmanager
def checked() -> Iterator[None]:
    """Wraps work that imports the libraries: checks their versions first, and explains a failed import."""
    check()
    try:
        with heap.collecting_rarely(), lazy_imports.deferring():
            yield
    except ImportError as error:
        raise install_error(str(error)) from error


def _problem(name: str) -> str:
    import importlib.metadata

    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return f"{name} is missing"
    fits = any(f"{version}.".startswith(f"{series}.") for series in _SERIES[name])
    return "" if fits else f"{name} is {version}, not {_SERIES[name][-1]}"


def install_error(what: str) -> TfmillError:
    """Returns the error for a faulty install, with the way to fix it. `what` says what is wrong."""
    summary = f"tfmill's libraries are not installed as it needs them: {what}."
    if platform_problem := platform_check.problem_here():
        return TfmillError(summary, platform_problem)
    command = shlex.join([sys.executable, "-m", "pip", "install", "--no-deps", "-r", str(PINS)])
    advice = ["Install the pinned versions:", f"  {command}", "If that changes nothing, add --force-reinstall."]
    return TfmillError(summary, *advice)
