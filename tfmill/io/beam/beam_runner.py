"""Makes the Beam pipelines that steps run on."""

import contextlib
import json
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfmill.base import InputError, did_you_mean, events
from tfmill.io import temp_folders
from tfmill.io.beam import dask_runner
from tfmill.io.beam.settings import BeamSettings

S = TypeVar("S", bound=BeamSettings)
_WORKER_MODULE = "tfmill.components.beam_worker"


@contextlib.contextmanager
def running(settings: BeamSettings) -> Iterator[beam.Pipeline]:
    """Yields a pipeline for the block to build, and then runs it and waits for it."""
    try:
        runs_on_exit = dask_runner.running(settings) if settings.runner == "dask" else pipeline(settings)
        with runs_on_exit as beam_pipeline:
            yield beam_pipeline
    except RuntimeError as error:
        if isinstance(error.__context__, KeyboardInterrupt):  # Beam wraps it, if it comes within a DoFn
            raise error.__context__ from None
        raise


def for_any_graph(settings: S, step: str) -> S:
    """Returns settings that are safe for more than one chain of maps: the local runner takes Dask's place."""
    if settings.runner == "dask":
        return fall_back_to_local(settings, step, "Beam's DaskRunner loses its results")
    return settings


def fall_back_to_local(settings: S, step: str, reason: str) -> S:
    """Returns settings for the local runner, and tells the user why if the recipe names another one."""
    if settings.runner == "local":
        return settings
    events.listener().say(f"Beam      {step} runs on this machine and not on {settings.runner}, as {reason}.")
    return settings.on_this_machine()


def pipeline(settings: BeamSettings) -> beam.Pipeline:
    """Returns an empty pipeline for any runner but Dask."""
    # TFX's own way to pass options is not used: it builds a source package of TFX at every step.
    if settings.runner == "local":  # named, because Beam 2.73's default tries to download Prism
        return beam.Pipeline(FnApiRunner(), options(settings))
    runner = "portable" if "job_endpoint" in settings.options else settings.runner
    return beam.Pipeline(f"{runner.capitalize()}Runner", options(settings))


def options(settings: BeamSettings) -> PipelineOptions:
    """Returns the recipe's options, over the defaults that its runner needs.

    Raises:
        InputError: If Beam does not know an option.
    """
    known = PipelineOptions(flags=[]).get_all_options()
    unknown = [key for key in settings.options if key not in known]
    # A job server has options of its own, such as Flink's parallelism, which Beam asks it for.
    if unknown and settings.runner in ("local", "dataflow"):
        raise InputError(f"Beam has no option {unknown[0]}.{did_you_mean(unknown[0], known)}")

    values = _default_options(settings.runner) | settings.revealed_options()
    has_worker_command = values.keys() & {"environment_config", "environment_options"}
    if values.get("environment_type") == "PROCESS" and not has_worker_command:
        values["environment_config"] = json.dumps({"command": _write_worker_script()})

    # As flags, Beam converts the values to their types; but its boolean switches are not all spelt alike.
    switches = {key: value for key, value in values.items() if isinstance(value, bool) and key in known}
    others = {key: value for key, value in values.items() if key not in switches}
    return PipelineOptions(flags=_as_flags(others), **switches)


def _default_options(runner: str) -> dict[str, object]:
    if runner == "local":
        return {}
    # tfmill is installed on the workers, so nothing need be staged.
    defaults: dict[str, object] = {"sdk_location": "container", "save_main_session": False}
    if runner == "prism":
        defaults["environment_type"] = "PROCESS"
        if location := shutil.which("prism"):  # without a location, Beam downloads it
            defaults["prism_location"] = location
    return defaults


def _as_flags(values: Mapping[str, object]) -> list[str]:
    flags = []
    for key, value in values.items():
        if value is False:
            continue
        for entry in value if isinstance(value, list | tuple) else [value]:
            flags.append(f"--{key}" if entry is True else f"--{key}={entry}")
    return flags


def _write_worker_script() -> str:
    """Writes a program that starts a worker from this installation. Beam takes only one without arguments."""
    script = temp_folders.until_exit() / "worker"
    script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m {_WORKER_MODULE} "$@"\n')
    script.chmod(0o755)
    return str(script)


def spread(values: Iterable[Any]) -> beam.PTransform:
    """Returns a transform that emits the values, each free to go to another worker."""
    return beam.Create(list(values), reshuffle=True)
