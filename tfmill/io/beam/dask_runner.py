"""Beam on a Dask cluster.

Beam's DaskRunner computes only a graph's last leaf and drops what `finish_bundle` yields, and still reports success. So
it is safe for one chain of plain maps alone, and the caller counts what arrives.
"""

import contextlib
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfmill.base import InputError, TfmillError, counted, did_you_mean, events
from tfmill.io.beam.settings import BeamSettings

_OPTIONS = [f"dask_{name}" for name in ("client_address", "scheduler_file", "connection_timeout", "client_name")]


@contextlib.contextmanager
def running(settings: BeamSettings) -> Iterator[beam.Pipeline]:
    """Yields a pipeline for the block to build, and then runs it on the cluster and waits for it."""
    from apache_beam.runners.dask.dask_runner import DaskRunner

    if unknown := [key for key in settings.options if key not in _OPTIONS]:
        hint = did_you_mean(unknown[0], _OPTIONS) or f" It takes {', '.join(_OPTIONS)}."
        raise InputError(f"beam.runner=dask has no option {unknown[0]}.{hint}")
    options = {"dask_partition_size": 1, **settings.revealed_options()}  # by default, one worker would get 128 shards
    flags = [f"--{key}={value}" for key, value in options.items()]
    pipeline = beam.Pipeline(DaskRunner(), PipelineOptions(flags))
    yield pipeline
    try:
        result = pipeline.run()
    except OSError as error:
        raise TfmillError(f"Cannot reach Dask's scheduler: {error}") from error
    with result.client:  # closing it cancels what is left
        count = len(result.client.nthreads())
        note = "" if count else " so far; waiting for one"
        events.listener().say(f"Dask      {counted(count, 'workers')}{note}")
        result.wait_until_finish()
