"""Records that other tools wrote reach the model in the form that it takes."""

import pytest

from tests.making import encoded, noise
from tfmill.base import Unreadable
from tfmill.config.settings import Data
from tfmill.io import example_proto
from tfmill.modalities.audio.audio_spec import VariableAudioSpec
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.serving.batch import record_adapters

IMAGE_SPEC = ImageSpec((8, 8, 3), "stretch")
PIXELS = noise(0, (5, 7, 3))
RECORD = {"image/encoded": [encoded(PIXELS)]}


def test_an_encoded_image_becomes_its_pixels_and_shape():
    adapter = record_adapters.choose(IMAGE_SPEC, [RECORD], Data(), "file")
    adapted = example_proto.parse(adapter.adapt(RECORD))
    assert adapted == {"image": [PIXELS.tobytes()], "height": [5], "width": [7], "channels": [3]}


def test_a_record_without_the_files_image_feature_is_unreadable():
    adapter = record_adapters.choose(IMAGE_SPEC, [RECORD], Data(), "file")
    with pytest.raises(Unreadable, match="no image"):
        adapter.adapt({"label": [1]})


def test_audio_records_and_empty_files_need_no_adapter():
    assert record_adapters.choose(VariableAudioSpec(8000), [{"audio": [b"\0\0"]}], Data(), "file") is None
    assert record_adapters.choose(IMAGE_SPEC, [], Data(), "file") is None
