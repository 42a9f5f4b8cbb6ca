"""What the two audio modalities share: reading what users hand in, decoding in a graph, and synthetic clips."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.base import Unreadable, limits
from tfmill.io.savedmodel.session import Feed
from tfmill.modalities.audio import audio_codec, audio_ops, recordings
from tfmill.modalities.audio.audio_spec import BaseAudioSpec
from tfmill.modalities.modality import SYNTHETIC_INPUTS, Modality, RawInput, Spec
from tfmill.modalities.preprocessing import Tensors

_MOST_CHANNELS = 8


class BaseAudioModality(Modality[Spec]):
    TENSOR_NAME = "waveform"
    DTYPE = tf.float32
    HAS_WINDOWS = True
    # int8 moves wav2vec2's features of speech by a third, and passes the check on synthetic tones.
    LOWEST_PRECISION = "float32"

    @property
    def rate(self) -> int:
        assert isinstance(self.spec, BaseAudioSpec)
        return self.spec.rate

    def requests(self, record: bytes) -> dict[str, Feed]:
        waveform = self.spec.values(record)
        wav_file = audio_codec.encode_wav(waveform, self.rate)
        return {
            "serving_default": {BaseAudioSpec.FILE_INPUT: np.array([wav_file], object)},
            "tensor": {self.TENSOR_NAME: waveform[None]},
            "examples": {"examples": [record]},
        }

    def synthetic_inputs(self, shape: tuple[int | None, ...]) -> Iterator[np.ndarray]:
        """Rising tones with some hiss."""
        random = np.random.default_rng(0)
        times = np.arange(shape[1] or self.rate)
        for pitch in np.geomspace(0.02, 1, SYNTHETIC_INPUTS):
            tone = 0.3 * np.sin(pitch * times * (1 + times / len(times)))
            yield (tone + random.normal(0, 0.02, len(times))).astype(np.float32)[None]

    def waveform_of(self, raw: RawInput) -> audio_codec.Waveform:
        """Reads what a user hands to `predict` at the spec's rate, which a bare array is taken to have."""
        if isinstance(raw, str | bytes):
            clip = audio_codec.read(raw) if isinstance(raw, str) else audio_codec.decode(raw)
        else:
            clip = self._in_memory(raw)
            audio_codec.check_length(len(clip.waveform), clip.rate)
        return np.clip(audio_codec.resample(clip.waveform, clip.rate, self.rate), -1, 1)  # as records hold it

    def blocks_of(self, raw: RawInput) -> Iterator[audio_codec.Waveform]:
        """The same samples a block at a time, of a recording that may last hours."""
        blocks = recordings.read(raw) if isinstance(raw, str | bytes) else recordings.blocks_of(self._in_memory(raw))
        return recordings.resampled(blocks, self.rate)

    def _in_memory(self, raw: np.ndarray | Image.Image | tuple[np.ndarray, int]) -> audio_codec.Clip:
        if isinstance(raw, Image.Image):
            raise Unreadable("this model takes audio, and this is an image")
        return _from_array(*raw) if isinstance(raw, tuple) else _from_array(raw, self.rate)

    def decode_file(self, content: tf.Tensor) -> tf.Tensor:
        """One WAV file as a waveform at the spec's rate. Check its `audio_ops.wav_seconds` first."""
        waveform, rate = audio_ops.decode_wav(content)
        return audio_ops.resample(waveform, rate, self.rate)

    def parse_records(self, records: tf.Tensor) -> Tensors:
        """A record without a rate is taken to have the spec's."""
        features = {
            "audio": tf.io.FixedLenFeature([], tf.string),
            "sample_rate": tf.io.FixedLenFeature([], tf.int64, self.rate),
        }
        return dict(tf.io.parse_example(records, features))

    def decode_record(self, record: Tensors) -> tf.Tensor:
        """One of `parse_records` as a waveform at the spec's rate."""
        waveform = audio_ops.from_pcm(record["audio"])
        return audio_ops.resample(waveform, tf.cast(record["sample_rate"], tf.int32), self.rate)


def _from_array(samples: np.ndarray, rate: int) -> audio_codec.Clip:
    rates = limits.SAMPLE_RATES
    if rate not in rates:
        raise Unreadable(f"its rate is {rate:,} Hz, outside {rates[0]:,} to {rates[-1]:,}")
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    has_channels = samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_CHANNELS
    if not (samples.ndim == 1 or has_channels):
        raise Unreadable(f"an array of the shape {samples.shape} is not one clip")
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    if samples.dtype.kind != "f" or not (np.abs(samples) <= audio_codec.LOUDEST).all():
        raise Unreadable("samples must be int16, or floats in -1..1")
    mono = samples.mean(1) if has_channels else samples
    return audio_codec.Clip(mono.astype(np.float32), rate, "")
