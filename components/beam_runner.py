"""Makes the Beam pipelines that steps run on."""

import json
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfmill.components.errors import InputError, nearest
from tfmill.components.settings import Beam

_CLASSES = {"flink": "FlinkRunner", "spark": "SparkRunner", "dataflow": "DataflowRunner", "portable": "PortableRunner"}


def pipeline(settings: Beam) -> beam.Pipeline:
    # TFX's own way to pass options is not used: it builds a source package of TFX at every step.
    if settings.runner == "local":  # named, because Beam 2.73's default tries to download Prism
        return beam.Pipeline(FnApiRunner(), options(settings))
    runner = "PortableRunner" if "job_endpoint" in settings.options else _CLASSES[settings.runner]
    return beam.Pipeline(runner, options(settings))


def options(settings: Beam) -> PipelineOptions:
    known = PipelineOptions(flags=[]).get_all_options()
    # A job server has options of its own, such as Flink's parallelism, which Beam asks it for.
    if settings.runner in ("local", "dataflow") and (unknown := [key for key in settings.options if key not in known]):
        raise InputError(f"Beam has no option {unknown[0]}.{nearest(unknown[0], known)}")
    flags = [flag for key, value in settings.options.items() for flag in _flags(key, value, known.get(key))]
    if settings.runner != "local":  # tfmill is installed on the workers, so nothing need be staged
        flags = ["--sdk_location=container", "--no_save_main_session", *flags]
    return PipelineOptions(flags=flags)


def _flags(key: str, value: Any, default: Any) -> list[str]:
    if isinstance(value, bool) and not isinstance(default, str):
        return [f"--{key}"] if value else [f"--no_{key}"] * (default is not False)
    values = value if isinstance(value, list | tuple) else [value]
    return [f"--{key}={one if isinstance(one, str) else json.dumps(one)}" for one in values]


def spread(values: Any) -> beam.PTransform:
    """The values, each free to go to another worker."""
    return beam.Create(list(values), reshuffle=True)
