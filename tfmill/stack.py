"""Turns a wrong or half-installed stack into one message with the fix."""

import contextlib
import gc
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from tfmill import platform_check
from tfmill.base import TfmillError

PINS = Path(__file__).parent / "requirements.txt"
# These work only in each other's company. Of the rest it is enough that they import.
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
    if problems := [problem for name in _SERIES if (problem := _problem(name))]:
        raise broken("; ".join(problems))


@contextlib.contextmanager
def checked() -> Iterator[None]:
    check()
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, *thresholds[1:])  # at its usual 700, it walks TFX's million objects over and over
    try:
        yield
    except ImportError as error:
        raise broken(str(error)) from error
    finally:
        gc.set_threshold(*thresholds)


def _problem(name: str) -> str:
    import importlib.metadata

    try:
        found = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return f"{name} is missing"
    fits = any(f"{found}.".startswith(f"{series}.") for series in _SERIES[name])
    return "" if fits else f"{name} is {found}, not {_SERIES[name][-1]}"


def broken(what: str) -> TfmillError:
    fix = shlex.join([sys.executable, "-m", "pip", "install", "--no-deps", "-r", str(PINS)])
    usual = ["Install the pinned versions:", f"  {fix}", "If that changes nothing, add --force-reinstall."]
    advice = [problem] if (problem := platform_check.problem_here()) else usual
    return TfmillError(f"tfmill's libraries are not installed as it needs them: {what}.", *advice)
