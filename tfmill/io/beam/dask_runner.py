"""Beam on a Dask cluster.

Beam's DaskRunner computes only a graph's last leaf and drops what `finish_bundle` yields, and still reports success. So
it is safe for one chain of plain maps alone, and the caller counts what arrives.
"""

import contextlib
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from tfmill.base import InputError, TfmillError, counted, events, nearest
from tfmill.config.settings import Beam

_OPTIONS = [f"dask_{name}" for name in ("client_address", "scheduler_file", "connection_timeout", "client_name")]


@contextlib.contextmanager
def running(settings: Beam) -> Iterator[beam.Pipeline]:
    from apache_beam.runners.dask.dask_runner import DaskRunner

    if unknown := [key for key in settings.options if key not in _OPTIONS]:
        hint = nearest(unknown[0], _OPTIONS) or f" It takes {', '.join(_OPTIONS)}."
        raise InputError(f"beam.runner=dask has no option {unknown[0]}.{hint}")
    given = {"dask_partition_size": 1, **settings.revealed_options()}  # by default, one worker would get 128 shards
    yield (pipeline := beam.Pipeline(DaskRunner(), PipelineOptions([f"--{k}={v}" for k, v in given.items()])))
    try:
        result = pipeline.run()
    except OSError as error:
        raise TfmillError(f"Cannot reach Dask's scheduler: {error}") from error
    with result.client:  # closing it cancels what is left
        count = len(result.client.nthreads())
        events.listener().say(f"Dask      {counted(count, 'workers')}{'' if count else ' so far; waiting for one'}")
        result.wait_until_finish()
