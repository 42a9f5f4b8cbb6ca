"""`python -m benchmarks.pytorch.audio_references` gives the numbers that transformers computes."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import processes, tiny_audio
from tests.conftest import HUB
from tests.tasks.classification import tiny
from tfmill import InputError
from tfmill.modalities.audio import audio_codec, framing
from tfmill.modalities.audio.audio_spec import AudioSpec, VariableAudioSpec
from tfmill.models.backbones import hub, loading, whisper
from tfmill.models.engine import choice
from tfmill.models.engine.backbone_graph import BackboneGraph
from tfmill.models.feature_extractor import FeatureExtractor

REFERENCES = json.loads(Path(__file__).with_name("audio_references.json").read_text())
SPEECH = VariableAudioSpec(16_000)


def outputs(folder):
    backbone = loading.load(folder, SPEECH)
    waveform = tiny_audio.chirp(2) if backbone.head else np.pad(tiny_audio.chirp(29), (0, 16_000))
    last_block, _ = np.split(backbone(waveform[None], backbone.size, dense=True).map[0, :, 0], 2, 1)
    return tiny_audio.digest(last_block @ backbone.head.kernel + backbone.head.bias if backbone.head else last_block)


def print_published(name):
    weights = loading.identify(hub.named(name))
    print(json.dumps([outputs(loading.locate(weights)), weights.revision, weights.licence]))


@pytest.mark.parametrize("name", tiny_audio.BACKBONES)
def test_each_architecture_computes_what_transformers_does(name):
    assert outputs(tiny_audio.BACKBONES[name](name)) == pytest.approx(REFERENCES[name], abs=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in REFERENCES if name.startswith(hub.SCHEME) and "small" not in name])
def test_the_published_weights_do_too_at_their_pinned_revision(name):
    environment = {name: value for name, value in (os.environ | HUB).items() if value}
    script = f"from {__name__} import print_published; print_published({name!r})"
    script = f"import sys; sys.path.insert(0, {str(processes.ROOT)!r}); import huggingface_hub.constants; {script}"
    values, revision, licence = json.loads(processes.call(sys.executable, "-c", script, env=environment))
    assert values == pytest.approx(REFERENCES[name], abs=5e-3)
    assert (revision, licence) == (hub.PINNED[name], "apache-2.0")


@pytest.mark.parametrize("rate", [8000, 11_025, 44_100])
def test_resampling_in_a_portable_graph_equals_that_of_conversion(rate):
    waveform = tiny_audio.chirp(0.33, rate)
    expected = audio_codec.resample(waveform, rate, 16_000)
    np.testing.assert_allclose(framing.resample(waveform[None], rate, 16_000)[0], expected, atol=1e-3)


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_whispers_spectrogram_of_a_sound_is_the_same_at_any_rate(rate):
    waveform = tiny_audio.chirp(1, 8000)

    def below_3_khz(rate):
        return whisper.LogMel(rate, 80)(audio_codec.resample(waveform, 8000, rate)[None], None)[0, 2:-2, 0, :50]

    np.testing.assert_allclose(below_3_khz(rate), below_3_khz(16_000), atol=0.02)


@pytest.mark.parametrize(("name", "engine"), [("wav2vec2", "int8"), ("whisper", "int8"), ("wav2vec2", "tensorflow")])
def test_an_engine_takes_clips_of_any_length_and_keeps_float32(name, engine):
    spec = VariableAudioSpec(8000)
    backbone = loading.load(tiny_audio.BACKBONES[name](name), spec)
    function = FeatureExtractor(backbone, (None,), backbone.size, dense=True).graph
    BackboneGraph.of_function(function).write(Path("graph.npz"))
    built = choice.obtain(BackboneGraph.read(Path("graph.npz")), spec.MODALITY(spec), engine)
    assert built.title.startswith("OpenVINO in float32" if engine == "int8" else "TensorFlow")
    clips = [tiny_audio.chirp(seconds, 8000) for seconds in (0.025, 0.025, 1.3, 0.4, 0.7)]  # one frame first
    for clip, frames in zip(clips, built.maps_of_each(clips), strict=True):
        np.testing.assert_allclose(frames, function(clip[None]).map[0], atol=2e-3)


def test_a_backbone_for_another_kind_of_input_or_a_shorter_window_is_refused():
    with pytest.raises(InputError, match="no audio backbone"):
        loading.load(tiny.dinov2(Path("dinov2")), SPEECH)
    with pytest.raises(InputError, match="no image backbone"):
        loading.load(tiny_audio.whisper("whisper"))
    with pytest.raises(InputError, match="at most 30 seconds"):
        loading.load(Path("whisper"), AudioSpec((160, 40, 1), 16_000, 31.0))
