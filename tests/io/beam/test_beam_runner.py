import apache_beam as beam
import pytest

from tfmill.config.settings import Beam
from tfmill.io.beam import beam_runner


def interrupt(_):
    raise KeyboardInterrupt


def test_an_interruption_within_beams_work_stays_one():
    with pytest.raises(KeyboardInterrupt), beam_runner.running(Beam()) as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(interrupt)
