"""What a model is asked about: a file by its name or its bytes, or what a program holds in memory."""

import numpy as np
from PIL import Image

from tfmill.base import InputError, Unreadable, limits
from tfmill.data.formats.rows import Rows
from tfmill.modalities.audio import audio_codec
from tfmill.modalities.image import image_codec, raw_images

Given = str | bytes | np.ndarray | Image.Image | tuple[np.ndarray, int]  # the last is a waveform with its rate


def picture(given: Given, bits: int = 16, keep_alpha: bool = False) -> image_codec.DecodedImage:
    """By the rules of ingest."""
    if isinstance(given, str):
        return image_codec.read(given, bits, keep_alpha)
    if isinstance(given, bytes):
        return image_codec.decode(given, bits, keep_alpha)
    if isinstance(given, tuple):
        raise Unreadable("this model takes images, and this is a waveform with its rate")
    if isinstance(given, Image.Image):
        if not given.width * given.height:
            raise Unreadable("the image is empty")
        return image_codec.from_image(given, bits, keep_alpha)
    if not given.size or not (given.ndim == 2 or (given.ndim == 3 and min(given.shape[::2]) <= 4)):
        raise Unreadable(f"an array of the shape {given.shape} is not one image")
    try:
        white = raw_images.white_of("the array", given[None])
    except InputError as error:
        raise Unreadable(str(error)) from error
    rows = Rows(given.shape, given.dtype.str, given.ndim == 3 and given.shape[2] > 4, white)
    return image_codec.DecodedImage(rows.sample(given.tobytes(), bits).values, "", image_codec.Lost())


def waveform(given: Given, rate: int) -> audio_codec.Waveform:
    """At `rate`, which a bare array is taken to have."""
    if isinstance(given, Image.Image):
        raise Unreadable("this model takes sound, and this is an image")
    if isinstance(given, str | bytes):
        clip = audio_codec.read(given) if isinstance(given, str) else audio_codec.decode(given)
    else:
        clip = _clip(*given) if isinstance(given, tuple) else _clip(given, rate)
    return np.clip(audio_codec.resample(clip.waveform, clip.rate, rate), -1, 1)  # as records hold it


def _clip(samples: np.ndarray, rate: int) -> audio_codec.Clip:
    if rate not in (rates := limits.SAMPLE_RATES):
        raise Unreadable(f"its rate is {rate:,} Hz, outside {rates[0]:,} to {rates[-1]:,}")
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    if not (samples.ndim == 1 or (samples.ndim == 2 and 0 < samples.shape[1] <= 8)):
        raise Unreadable(f"an array of the shape {samples.shape} is not one clip")
    if len(samples) > limits.CLIP_SECONDS * rate:
        raise Unreadable(f"it is longer than the limit of {limits.CLIP_SECONDS} seconds; cut it into sentences")
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    if samples.dtype.kind != "f" or not (np.abs(samples) <= audio_codec.LOUDEST).all():
        raise Unreadable("samples must be int16, or floats in -1..1")
    return audio_codec.Clip((samples.mean(1) if samples.ndim == 2 else samples).astype(np.float32), rate, "")
