"""Makes the Beam pipelines that steps run on."""

from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tfmill.core.base import InputError, nearest
from tfmill.core.recipe.settings import Beam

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
    given = dict(settings.options)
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


def spread(values: Any) -> beam.PTransform:
    """The values, each free to go to another worker."""
    return beam.Create(list(values), reshuffle=True)
