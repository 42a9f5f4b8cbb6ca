"""Shrinks examples to small grey squares, on which near-duplicate search and perceptual hashing work."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfmill.modalities.sample import Sample

Thumbnails = NDArray[np.uint8]  # examples x SIDE x SIDE
SIDE = 32
_MIN_SOURCE_SIDE = 16  # pixels; a smaller image has too little detail to tell a near-duplicate from a look-alike
_BATCH_BYTES = 2**20  # of images that are resized together
_WINDOW = 256  # samples in a frame of a spectrogram


def of_images(images: Iterable[NDArray[np.uint8]]) -> Thumbnails:
    """Returns a thumbnail for each image. The images may differ in size, and have 1 or 3 channels."""
    parts = [np.zeros((0, SIDE, SIDE), np.uint8)]
    for shape, same_shape in itertools.groupby(images, np.shape):
        batch_size = 1 + _BATCH_BYTES // math.prod(shape)
        while batch := list(itertools.islice(same_shape, batch_size)):
            parts.append(_resize_batch(np.ascontiguousarray(batch)))
    return np.concatenate(parts)


def of_samples(samples: Iterable[Sample]) -> Thumbnails:
    """Returns a thumbnail of each decoded example, which must be `searchable`."""
    images = (sample.content for sample in samples)
    return of_images(
        image if image.dtype == np.uint8 and image.shape[2] in (1, 3) else _stretched(image) for image in images
    )


def searchable(sample: Sample) -> bool:
    """Returns whether a thumbnail of the decoded example would have the detail to find its near-duplicates."""
    values = sample.content
    return values.ndim == 3 and min(values.shape[:2]) >= _MIN_SOURCE_SIDE


def of_audio(waveforms: Iterable[NDArray[np.float32]]) -> Thumbnails:
    """Returns a thumbnail of each waveform's spectrogram."""
    return of_images(map(_spectrogram, waveforms))


def _stretched(image: np.ndarray) -> NDArray[np.uint8]:
    """The mean of any number of bands of any depth, small and at full contrast, whichever of them a model uses."""
    grey = np.nan_to_num(image.mean(2, np.float32), posinf=0, neginf=0)
    small = np.asarray(Image.fromarray(grey).resize((SIDE, SIDE), Image.Resampling.BOX), np.float64)
    levels = 255 * (small - small.min()) / (np.ptp(small) or 1)
    return np.asarray(levels[..., None], np.uint8)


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
