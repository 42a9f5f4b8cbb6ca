"""WAV decoding, resampling and log-mel spectrograms as TensorFlow operations, so that a served model can hold them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.audio import framing
from tfmill.modalities.audio.audio_codec import BANDS, LOUDEST, TOO_LOUD, frames, hop, window, window_count
from tfmill.modalities.audio.framing import KAISER_BETA, ZERO_CROSSINGS
from tfmill.modalities.bounded_ops import checked, in_pieces
from tfmill.modalities.windows import Windows

_POWER_FLOOR = 1e-6  # added before the logarithm
_PIECE = 2**20  # bytes that are widened to floats at a time, or samples that are interpolated
_NOT_WAV = "Send a PCM or float WAV file, or use the tensor signature."
_WAVE_FORMAT_PCM = 1
_WAVE_FORMAT_IEEE_FLOAT = 3
_WAVE_FORMAT_EXTENSIBLE = 0xFFFE


class _WavHeader(NamedTuple):
    is_float: tf.Tensor
    channels: tf.Tensor
    sample_bytes: tf.Tensor
    rate: tf.Tensor
    start: tf.Tensor  # the position of the first sample
    length: tf.Tensor  # samples in each channel


def log_mel(waveforms: tf.Tensor, rate: int) -> tf.Tensor:
    """Computes log-mel spectrograms. A frame sees only its own window, so padding a clip changes none of its frames.

    Args:
        waveforms: Floats of the shape ... x samples.
        rate: Their sample rate.

    Returns:
        Floats of the shape ... x frames x BANDS.
    """
    fft_length = _fft_length(rate)
    spectrum = tf.signal.stft(waveforms, window(rate), hop(rate), fft_length)
    power = tf.math.real(spectrum) ** 2 + tf.math.imag(spectrum) ** 2
    return tf.math.log(power @ _mel_filterbank(fft_length, rate, BANDS) + _POWER_FLOOR)


def portable_log_mel(waveforms: tf.Tensor, rate: int, step: int = 1, bands: int = BANDS) -> tf.Tensor:
    """Computes `log_mel` with convolutions in place of the FFT, as every runtime has those.

    Args:
        waveforms: Floats of the shape batch x samples.
        rate: Their sample rate.
        step: How many consecutive frames have their power averaged into one.
        bands: How many mel bands it has.
    """
    fft_length = _fft_length(rate)
    angles = 2 * np.pi * np.outer(np.arange(window(rate)), np.arange(fft_length // 2 + 1)) / fft_length
    dft_basis = tf.constant(np.concatenate([np.cos(angles), np.sin(angles)], 1), tf.float32)
    dft_kernel = dft_basis * tf.signal.hann_window(window(rate))[:, None]
    filterbank = _mel_filterbank(fft_length, rate, bands)

    count = frames(framing.length(waveforms), rate)
    spectrum = framing.frames_times(waveforms, dft_kernel, hop(rate), count)
    # The channels are the real parts and then the imaginary ones, so the filterbank twice over also adds their squares.
    power = tf.nn.conv2d(spectrum * spectrum, tf.concat([filterbank, filterbank], 0)[None, None], 1, "VALID")
    if step > 1:
        power = tf.nn.avg_pool2d(power, [step, 1], [step, 1], "VALID")
    return tf.math.log(tf.reshape(power, [-1, framing.length(power), bands]) + _POWER_FLOOR)


def _fft_length(rate: int) -> int:
    """The smallest power of two that holds a window."""
    return 1 << (window(rate) - 1).bit_length()


def _mel_filterbank(fft_length: int, rate: int, bands: int) -> tf.Tensor:
    return tf.signal.linear_to_mel_weight_matrix(bands, fft_length // 2 + 1, rate, 20, rate / 2)


def split(waveform: tf.Tensor, length: int) -> tf.Tensor:
    """Cuts a clip into windows of `length` samples, as `audio_codec.split` does."""
    padded = _pad(waveform, length)
    samples = tf.size(padded, tf.int64)
    count = window_count(samples, length)
    starts = tf.range(count) * (samples - length) // tf.maximum(count - 1, 1)
    return tf.gather(padded, tf.cast(starts, tf.int32)[:, None] + tf.range(length))


def split_each(to_waveform: Callable[[Any], tf.Tensor], clips: Any, length: int) -> Windows:
    """Decodes one clip of a batch at a time, which bounds the memory, and cuts it into windows of `length` samples."""
    total = tf.shape(tf.nest.flatten(clips)[0])[0]

    def add_clip(index: tf.Tensor, windows: tf.TensorArray, counts: tf.TensorArray) -> tuple[Any, ...]:
        of_clip = split(to_waveform(tf.nest.map_structure(lambda tensor: tensor[index], clips)), length)
        return index + 1, windows.write(index, of_clip), counts.write(index, tf.shape(of_clip)[0])

    no_windows = tf.TensorArray(tf.float32, total, infer_shape=False, element_shape=[None, length])
    no_counts = tf.TensorArray(tf.int32, total, element_shape=[])
    _, windows, counts = tf.while_loop(
        lambda index, *_: index < total, add_clip, (0, no_windows, no_counts), parallel_iterations=1
    )
    return Windows.from_counts(tf.reshape(windows.concat(), [-1, length]), counts.stack())


def _pad(waveform: tf.Tensor, length: int) -> tf.Tensor:
    missing = tf.maximum(length - tf.size(waveform), 0)
    return tf.pad(tf.ensure_shape(waveform, [None]), [[missing // 2, missing - missing // 2]])


def fit(waveform: tf.Tensor, length: int) -> tf.Tensor:
    """Brings a clip to `length` samples, as `audio_codec.fit` does."""
    padded = _pad(waveform, length)
    cumulative_energy = tf.cumsum(tf.pad(tf.cast(padded, tf.float64) ** 2, [[1, 0]]))
    start = tf.argmax(cumulative_energy[length:] - cumulative_energy[:-length], output_type=tf.int32)
    return tf.ensure_shape(padded[start : start + length], [length])


def in_range(waveform: tf.Tensor) -> tf.Tensor:
    """Clips a waveform to full scale, as records hold it. NaN, or integers sent as floats, fail the request."""
    waveform = checked(waveform, tf.abs(waveform) <= LOUDEST, f"{TOO_LOUD.capitalize()}.")
    return tf.clip_by_value(waveform, -1, 1)


def from_pcm(raw: tf.Tensor, padded_bytes: tf.Tensor | int | None = None) -> tf.Tensor:
    """Decodes 16-bit little-endian PCM, as records hold it. A batch of several lengths needs `padded_bytes`."""
    return tf.cast(tf.io.decode_raw(raw, tf.int16, fixed_length=padded_bytes), tf.float32) / 32768


def seconds(length: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """Returns the duration of `length` samples. A sample rate or a duration past its limit fails the request."""
    lowest = limits.SAMPLE_RATES[0]
    highest = limits.SAMPLE_RATES[-1]
    rate = checked(rate, (rate >= lowest) & (rate <= highest), f"The sample rate must be {lowest} to {highest} Hz.")
    duration = tf.cast(length, tf.float64) / tf.cast(rate, tf.float64)
    refusal = f"The clip is longer than the limit of {limits.CLIP_SECONDS} seconds. Cut it into sentences."
    return checked(duration, duration <= limits.CLIP_SECONDS, refusal)


def wav_seconds(data: tf.Tensor) -> tf.Tensor:
    """Returns the duration of a WAV file from its header, with the checks of `seconds`."""
    header = _read_header(data)
    return seconds(header.length, header.rate)


def decode_wav(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Decodes a WAV file of integer or float samples. TensorFlow's own decoder takes 16-bit PCM alone.

    Returns:
        The mono waveform, and its sample rate.
    """
    header = _read_header(data)
    block_bytes = header.sample_bytes * header.channels

    def decode_mono(positions: tf.Tensor) -> tf.Tensor:
        first = tf.concat([positions[:1], [0]], 0)[0]  # an empty clip has none
        raw = tf.strings.substr(data, header.start + first * block_bytes, tf.size(positions) * block_bytes)
        samples = tf.cond(
            header.is_float,
            lambda: _float_samples(raw, header.sample_bytes),
            lambda: _integer_samples(raw, header.sample_bytes),
        )
        return tf.reduce_mean(tf.reshape(samples, [-1, header.channels]), 1)

    waveform = in_pieces(decode_mono, tf.range(header.length), _PIECE // block_bytes, tf.float32)
    return tf.ensure_shape(waveform, [None]), header.rate


def _integer_samples(raw: tf.Tensor, sample_bytes: tf.Tensor) -> tf.Tensor:
    digits = tf.reshape(tf.cast(tf.io.decode_raw(raw, tf.uint8), tf.float64), [-1, sample_bytes])
    place_values = 256 ** tf.cast(tf.range(-sample_bytes, 0), tf.float64)
    unsigned = tf.reduce_sum(digits * place_values, 1) * 2  # in 0..2
    twos_complement = tf.where(unsigned >= 1, unsigned - 2, unsigned)
    return tf.cast(tf.where(sample_bytes == 1, unsigned - 1, twos_complement), tf.float32)  # 8-bit PCM is unsigned


def _float_samples(raw: tf.Tensor, sample_bytes: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        sample_bytes == 8,
        lambda: tf.cast(tf.io.decode_raw(raw, tf.float64), tf.float32),
        lambda: tf.io.decode_raw(raw, tf.float32),
    )


def _read_header(data: tf.Tensor) -> _WavHeader:
    data = checked(data, tf.strings.substr(data, 0, 4) == "RIFF", _NOT_WAV)
    fields = _find_chunk(data, b"fmt ")
    start = _find_chunk(data, b"data")

    format_tag = _integer_at(data, fields, tf.uint16)
    encoding = tf.cond(
        format_tag == _WAVE_FORMAT_EXTENSIBLE, lambda: _integer_at(data, fields + 24, tf.uint16), lambda: format_tag
    )
    channels = _integer_at(data, fields + 2, tf.uint16)
    rate = _integer_at(data, fields + 4, tf.int32)
    block_align = _integer_at(data, fields + 12, tf.uint16)
    sample_bytes = (_integer_at(data, fields + 14, tf.uint16) + 7) // 8  # 12 bits lie at the top of two bytes

    stated_bytes = _integer_at(data, start - 4, tf.int32)
    remaining_bytes = tf.strings.length(data) - start
    data_bytes = tf.where((stated_bytes > 0) & (stated_bytes < remaining_bytes), stated_bytes, remaining_bytes)

    is_float = encoding == _WAVE_FORMAT_IEEE_FLOAT
    block_bytes = sample_bytes * channels
    is_packed = (block_bytes > 0) & (block_align == block_bytes)
    block_bytes = checked(block_bytes, ((encoding == _WAVE_FORMAT_PCM) | is_float) & is_packed, _NOT_WAV)
    return _WavHeader(is_float, channels, sample_bytes, rate, start, data_bytes // block_bytes)


def _integer_at(data: tf.Tensor, position: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    raw = tf.io.decode_raw(tf.strings.substr(data, position, dtype.size), dtype, fixed_length=dtype.size)
    return tf.cast(raw[0], tf.int32)


def _find_chunk(data: tf.Tensor, name: bytes) -> tf.Tensor:
    """Where the body of that RIFF chunk begins. A missing chunk ends in substr's error."""

    def is_another_chunk(position: tf.Tensor) -> tf.Tensor:
        return tf.strings.substr(data, position, 4) != name

    def skip_chunk(position: tf.Tensor) -> tuple[tf.Tensor]:
        size = tf.maximum(_integer_at(data, position + 4, tf.int32), 0)
        return (position + 8 + (size + 1) // 2 * 2,)  # chunks are padded to an even size

    return tf.while_loop(is_another_chunk, skip_chunk, (12,))[0] + 8


def resample(waveform: tf.Tensor, rate: tf.Tensor, wanted: int) -> tf.Tensor:
    """Converts a waveform from the sample rate `rate` to `wanted`, by Kaiser-windowed sinc interpolation.

    A sample rate or a duration past its limit fails the request.
    """
    longest = limits.CLIP_SAMPLES / wanted
    refusal = f"The clip is longer than the limit of {longest:.0f} seconds at this model's sample rate."
    rate = checked(rate, seconds(tf.size(waveform), rate) <= longest, refusal)
    return tf.cond(rate == wanted, lambda: waveform, lambda: _sinc_interpolate(waveform, rate, wanted))


def _sinc_interpolate(waveform: tf.Tensor, rate: tf.Tensor, wanted: int) -> tf.Tensor:
    step = tf.cast(rate, tf.float64) / wanted  # input samples for each output sample
    cutoff = tf.cast(tf.minimum(1 / step, 1), tf.float32)
    radius = tf.cast(tf.math.ceil(ZERO_CROSSINGS / cutoff), tf.int32)
    output_length = tf.cast(tf.math.ceil(tf.cast(tf.size(waveform), tf.float64) / step), tf.int32)
    padded = tf.pad(waveform, [[radius, radius + 1]])

    def interpolate(outputs: tf.Tensor) -> tf.Tensor:
        positions = tf.cast(outputs, tf.float64) * step
        indices = tf.cast(positions, tf.int32)
        fractions = tf.cast(positions % 1, tf.float32)

        def add_tap(total: tf.Tensor, tap: tf.Tensor) -> tf.Tensor:  # tap by tap, to keep memory at one piece
            weights = _windowed_sinc((tf.cast(tap, tf.float32) - fractions) * cutoff) * cutoff
            return total + tf.gather(padded, indices + tap + radius) * weights

        return tf.foldl(add_tap, tf.range(-radius, radius + 1), tf.zeros_like(fractions), parallel_iterations=2)

    return tf.ensure_shape(in_pieces(interpolate, tf.range(output_length), _PIECE, tf.float32), [None])


def _windowed_sinc(x: tf.Tensor) -> tf.Tensor:
    inside = 1 - (x / ZERO_CROSSINGS) ** 2  # positive within the window
    kaiser = tf.math.bessel_i0(KAISER_BETA * tf.sqrt(tf.maximum(inside, 0))) / float(np.i0(KAISER_BETA))
    sinc = tf.where(tf.abs(x) < 1e-6, 1.0, tf.math.divide_no_nan(tf.sin(np.pi * x), np.pi * x))
    return tf.where(inside > 0, sinc * kaiser, 0)
