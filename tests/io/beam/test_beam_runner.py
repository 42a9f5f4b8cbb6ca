import apache_beam as beam
import pytest

from tfmill.config.settings import Beam
from tfmill.io.beam import beam_runner


def interrupt(_):
    raise KeyboardInterrupt


def test_ctrl_c_within_beams_work_is_still_a_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt), beam_runner.running(Beam()) as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(interrupt)
