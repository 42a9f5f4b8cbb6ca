"""Shrinks examples to small grey squares, on which near-duplicate search and perceptual hashing work."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Thumbnails = NDArray[np.uint8]  # examples x SIDE x SIDE
SIDE = 32
_BATCH_BYTES = 2**20  # of images that are resized together
_WINDOW = 256  # samples in a frame of a spectrogram


def of_images(images: Iterable[NDArray[np.uint8]]) -> Thumbnails:
    """Returns a thumbnail for each image. The images may differ in size, and have 1 or 3 channels."""
    parts = [np.zeros((0, SIDE, SIDE), np.uint8)]
    for shape, same_shape in itertools.groupby(images, np.shape):
        batch_size = 1 + _BATCH_BYTES // math.prod(shape)
        while batch := list(itertools.islice(same_shape, batch_size)):
            parts.append(_resize_batch(np.stack(batch)))
    return np.concatenate(parts)


def of_audio(waveforms: Iterable[NDArray[np.float32]]) -> Thumbnails:
    """Returns a thumbnail of each waveform's spectrogram."""
    return of_images(map(_spectrogram, waveforms))


def _resize_batch(images: NDArray[np.uint8]) -> Thumbnails:
    """Resizes the width as one tall strip, then the height as one wide strip: small images cost less than calls do."""
    count, height, width, channels = images.shape
    method = Image.Resampling.BOX if min(height, width) > SIDE else Image.Resampling.BILINEAR
    mode = "L" if channels == 1 else "RGB"

    tall_strip = Image.frombytes(mode, (width, count * height), images.data).convert("L")
    tall_strip = tall_strip.resize((SIDE, count * height), method)
    narrow_images = np.asarray(tall_strip).reshape(count, height, SIDE)

    wide_strip = Image.fromarray(narrow_images.swapaxes(0, 1).reshape(height, -1))
    wide_strip = wide_strip.resize((count * SIDE, SIDE), method)
    return np.asarray(wide_strip).reshape(SIDE, count, SIDE).swapaxes(0, 1)


def _spectrogram(waveform: NDArray[np.float32]) -> NDArray[np.uint8]:
    """A grey image of the lower half of the frequencies, which lossy formats keep best."""
    padded = np.pad(waveform, _WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[:: _WINDOW // 4]
    spectrum = np.fft.rfft(frames * np.hanning(_WINDOW))
    magnitude = np.abs(spectrum[:, : _WINDOW // 4, None]) ** 0.5
    return np.asarray(255 * magnitude / (magnitude.max() + 1e-9), np.uint8)
