"""Decoding, resampling and log-mel spectrograms with TensorFlow operations."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfmill.base import limits
from tfmill.modalities.audio.audio_codec import BANDS, LOUDEST, TOO_LOUD, hop, window
from tfmill.modalities.bounded_ops import checked, in_pieces

_ZERO_CROSSINGS, _KAISER_BETA = 10, 5.0  # those of scipy.signal.resample_poly, which ingest uses
_FLOOR = 1e-6
_PIECE = 2**20  # bytes that are widened to floats at a time
_NOT_WAV = "Send a PCM or float WAV file, or use the tensor signature."


class _Wav(NamedTuple):
    is_float: tf.Tensor
    channels: tf.Tensor
    width: tf.Tensor  # bytes in a sample
    rate: tf.Tensor
    start: tf.Tensor
    length: tf.Tensor  # samples in each channel


def log_mel(waveforms: tf.Tensor, rate: int) -> tf.Tensor:
    """From ... x samples to ... x frames x bands. A frame sees only its own window, so padding changes nothing."""
    size = 1 << (window(rate) - 1).bit_length()
    spectrum = tf.signal.stft(waveforms, window(rate), hop(rate), size)
    power = tf.math.real(spectrum) ** 2 + tf.math.imag(spectrum) ** 2
    return tf.math.log(power @ _bands(size, rate) + _FLOOR)


def portable_log_mel(waveforms: tf.Tensor, rate: int, step: int = 1) -> tf.Tensor:
    """`log_mel` of batch x samples, with every `step` frames averaged. By convolutions, which every runtime has."""
    size, times = 1 << (window(rate) - 1).bit_length(), np.arange(window(rate))
    angles = 2 * np.pi * np.outer(times, np.arange(size // 2 + 1)) / size
    waves = tf.constant(np.concatenate([np.cos(angles), np.sin(angles)], 1), tf.float32)
    waves, bands = waves * tf.signal.hann_window(window(rate))[:, None], _bands(size, rate)
    column = tf.reshape(waveforms, [-1, waveforms.shape[1], 1, 1])
    parts = tf.nn.conv2d(column, waves[:, None, None], [hop(rate), 1], "VALID")
    power = tf.nn.conv2d(parts * parts, tf.concat([bands, bands], 0)[None, None], 1, "VALID")
    if step > 1:
        power = tf.nn.avg_pool2d(power, [step, 1], [step, 1], "VALID")
    return tf.math.log(tf.reshape(power, [-1, power.shape[1], BANDS]) + _FLOOR)


def _bands(size: int, rate: int) -> tf.Tensor:
    return tf.signal.linear_to_mel_weight_matrix(BANDS, size // 2 + 1, rate, 20, rate / 2)


def fit(waveform: tf.Tensor, length: int) -> tf.Tensor:
    lacking = tf.maximum(length - tf.size(waveform), 0)
    padded = tf.pad(waveform, [[lacking // 2, lacking - lacking // 2]])
    energy = tf.cumsum(tf.pad(tf.cast(padded, tf.float64) ** 2, [[1, 0]]))
    start = tf.argmax(energy[length:] - energy[:-length], output_type=tf.int32)
    return tf.ensure_shape(padded[start : start + length], [length])


def in_range(waveform: tf.Tensor) -> tf.Tensor:
    """Clipped to full scale, as records hold it. NaN, or integers that were sent as floats, fail the request."""
    return tf.clip_by_value(checked(waveform, tf.abs(waveform) <= LOUDEST, f"{TOO_LOUD.capitalize()}."), -1, 1)


def from_pcm(raw: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.io.decode_raw(raw, tf.int16), tf.float32) / 32768


def seconds(length: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    """How long that many samples last. A rate or a duration past its limit fails the request."""
    low, high = limits.SAMPLE_RATES[0], limits.SAMPLE_RATES[-1]
    rate = checked(rate, (rate >= low) & (rate <= high), f"The sample rate must be {low} to {high} Hz.")
    lasts = tf.cast(length, tf.float64) / tf.cast(rate, tf.float64)
    refusal = f"The clip is longer than the limit of {limits.CLIP_SECONDS} seconds. Cut it into sentences."
    return checked(lasts, lasts <= limits.CLIP_SECONDS, refusal)


def wav_seconds(data: tf.Tensor) -> tf.Tensor:
    wav = _header(data)
    return seconds(wav.length, wav.rate)


def _header(data: tf.Tensor) -> _Wav:
    def number(position: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        raw = tf.io.decode_raw(tf.strings.substr(data, position, dtype.size), dtype, fixed_length=dtype.size)
        return tf.cast(raw[0], tf.int32)

    def body(name: bytes) -> tf.Tensor:  # a missing chunk ends in substr's error
        def skip(at: tf.Tensor) -> tuple[tf.Tensor]:
            return (at + 8 + (tf.maximum(number(at + 4, tf.int32), 0) + 1) // 2 * 2,)

        return tf.while_loop(lambda at: tf.strings.substr(data, at, 4) != name, skip, (12,))[0] + 8

    data = checked(data, tf.strings.substr(data, 0, 4) == "RIFF", _NOT_WAV)
    header, start = body(b"fmt "), body(b"data")
    kind, channels, width = (number(header + at, tf.uint16) for at in (0, 2, 14))
    kind = tf.cond(kind == 0xFFFE, lambda: number(header + 24, tf.uint16), lambda: kind)  # WAVE_FORMAT_EXTENSIBLE
    width = (width + 7) // 8  # 12 bits lie at the top of two bytes
    rate, stated, rest = number(header + 4, tf.int32), number(start - 4, tf.int32), tf.strings.length(data) - start
    size = tf.where((stated > 0) & (stated < rest), stated, rest)
    is_packed = (width * channels > 0) & (number(header + 12, tf.uint16) == width * channels)
    block = checked(width * channels, ((kind == 1) | (kind == 3)) & is_packed, _NOT_WAV)
    return _Wav(kind == 3, channels, width, rate, start, size // block)


def decode_wav(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A WAV file's mono waveform and rate. TensorFlow's own decoder takes 16-bit PCM alone."""
    is_float, channels, width, rate, start, length = _header(data)
    block = width * channels

    def mono(positions: tf.Tensor) -> tf.Tensor:
        first = tf.concat([positions[:1], [0]], 0)[0]  # an empty clip has none
        raw = tf.strings.substr(data, start + first * block, tf.size(positions) * block)

        def integers() -> tf.Tensor:
            digits = tf.reshape(tf.cast(tf.io.decode_raw(raw, tf.uint8), tf.float64), [-1, width])
            value = tf.reduce_sum(digits * 256 ** tf.cast(tf.range(-width, 0), tf.float64), 1) * 2
            return tf.cast(tf.where(width == 1, value - 1, tf.where(value >= 1, value - 2, value)), tf.float32)

        def floats() -> tf.Tensor:
            wide = lambda: tf.cast(tf.io.decode_raw(raw, tf.float64), tf.float32)  # noqa: E731
            return tf.cond(width == 8, wide, lambda: tf.io.decode_raw(raw, tf.float32))

        return tf.reduce_mean(tf.reshape(tf.cond(is_float, floats, integers), [-1, channels]), 1)

    return tf.ensure_shape(in_pieces(mono, tf.range(length), _PIECE // block, tf.float32), [None]), rate


def resample(waveform: tf.Tensor, rate: tf.Tensor, wanted: int) -> tf.Tensor:
    with tf.control_dependencies([seconds(tf.size(waveform), rate)]):
        rate = tf.identity(rate)

    def interpolated() -> tf.Tensor:
        step = tf.cast(rate, tf.float64) / wanted
        cutoff = tf.cast(tf.minimum(1 / step, 1), tf.float32)
        reach = tf.cast(tf.math.ceil(_ZERO_CROSSINGS / cutoff), tf.int32)
        times = tf.range(tf.math.ceil(tf.cast(tf.size(waveform), tf.float64) / step), dtype=tf.float64) * step
        whole, part = tf.cast(times, tf.int32), tf.cast(times % 1, tf.float32)
        padded = tf.pad(waveform, [[reach, reach + 1]])

        def add_tap(total: tf.Tensor, tap: tf.Tensor) -> tf.Tensor:  # tap by tap, to keep memory at one waveform
            x = (tf.cast(tap, tf.float32) - part) * cutoff
            inside = 1 - (x / _ZERO_CROSSINGS) ** 2
            kaiser = tf.math.bessel_i0(_KAISER_BETA * tf.sqrt(tf.maximum(inside, 0))) / float(np.i0(_KAISER_BETA))
            sinc = tf.where(tf.abs(x) < 1e-6, 1.0, tf.math.divide_no_nan(tf.sin(np.pi * x), np.pi * x))
            return total + tf.gather(padded, whole + tap + reach) * tf.where(inside > 0, sinc * kaiser * cutoff, 0)

        return tf.foldl(add_tap, tf.range(-reach, reach + 1), tf.zeros_like(part), parallel_iterations=2)

    return tf.cond(rate == wanted, lambda: waveform, interpolated)
