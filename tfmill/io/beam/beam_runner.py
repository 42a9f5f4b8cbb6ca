"""Makes the Beam pipelines that steps run on."""

import contextlib
import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfmill.base import InputError, events, nearest
from tfmill.config.settings import Beam
from tfmill.io import files
from tfmill.io.beam import dask_runner

_WORKER = "tfmill.components.beam_worker"


@contextlib.contextmanager
def running(settings: Beam) -> Iterator[beam.Pipeline]:
    """Runs what the block builds, and waits for it."""
    try:
        with dask_runner.running(settings) if settings.runner == "dask" else pipeline(settings) as made:
            yield made
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Beam wraps it, if it comes within a DoFn
            raise error.__context__ from None
        raise


def for_any_graph(settings: Beam, step: str) -> Beam:
    """For work that is more than one chain of maps."""
    return here(settings, step, "Beam's DaskRunner loses its results") if settings.runner == "dask" else settings


def here(settings: Beam, step: str, reason: str) -> Beam:
    if settings.runner != "local":
        events.listener().say(f"Beam      {step} runs on this machine and not on {settings.runner}, as {reason}.")
    return settings if settings.runner == "local" else Beam()


def pipeline(settings: Beam) -> beam.Pipeline:
    # TFX's own way to pass options is not used: it builds a source package of TFX at every step.
    if settings.runner == "local":  # named, because Beam 2.73's default tries to download Prism
        return beam.Pipeline(FnApiRunner(), options(settings))
    runner = "portable" if "job_endpoint" in settings.options else settings.runner
    return beam.Pipeline(f"{runner.capitalize()}Runner", options(settings))


def options(settings: Beam) -> PipelineOptions:
    known = PipelineOptions(flags=[]).get_all_options()
    # A job server has options of its own, such as Flink's parallelism, which Beam asks it for.
    if settings.runner in ("local", "dataflow") and (unknown := [key for key in settings.options if key not in known]):
        raise InputError(f"Beam has no option {unknown[0]}.{nearest(unknown[0], known)}")
    given = settings.revealed_options()
    if settings.runner == "prism":  # without a location, Beam downloads it
        given = {
            "environment_type": "PROCESS",
            **({"prism_location": found} if (found := shutil.which("prism")) else {}),
        } | given
    if given.get("environment_type") == "PROCESS" and not given.keys() & {"environment_config", "environment_options"}:
        given["environment_config"] = json.dumps({"command": _starter()})
    if settings.runner != "local":  # tfmill is installed on the workers, so nothing need be staged
        given = {"sdk_location": "container", "save_main_session": False} | given
    # As flags, Beam converts the values to their types; but its switches are not all spelt alike.
    switches = {key: value for key, value in given.items() if isinstance(value, bool) and key in known}
    flags = [
        f"--{key}" if one is True else f"--{key}={one}"
        for key, value in given.items()
        if key not in switches and value is not False
        for one in (value if isinstance(value, list | tuple) else [value])
    ]
    return PipelineOptions(flags=flags, **switches)


def _starter() -> str:
    """A program that starts a worker from this installation. Beam takes one without arguments."""
    (script := files.local_scratch() / "worker").write_text(
        f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {_WORKER} "$@"\n'
    )
    script.chmod(0o755)
    return str(script)


def spread(values: Any) -> beam.PTransform:
    """The values, each free to go to another worker."""
    return beam.Create(list(values), reshuffle=True)
