"""An example as a small grey square, by which it is compared with others."""

import itertools
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Thumbnails = NDArray[np.uint8]  # examples x SIDE x SIDE
SIDE = 32
_STRIP = 2**20  # bytes of images that are scaled together
_WINDOW = 256  # samples


def of_pictures(pictures: Iterable[NDArray[np.uint8]]) -> Thumbnails:
    parts = [np.zeros((0, SIDE, SIDE), np.uint8)]
    for shape, same in itertools.groupby(pictures, np.shape):
        while some := list(itertools.islice(same, 1 + _STRIP // math.prod(shape))):
            parts.append(_of_one_shape(np.stack(some)))
    return np.concatenate(parts)


def _of_one_shape(pictures: NDArray[np.uint8]) -> Thumbnails:
    """Scaled across as one tall strip, and then down as one wide strip: small images cost less than calls do."""
    count, height, width, channels = pictures.shape
    method = Image.Resampling.BOX if min(height, width) > SIDE else Image.Resampling.BILINEAR
    tall = Image.frombytes("L" if channels == 1 else "RGB", (width, count * height), pictures.data).convert("L")
    narrow = np.asarray(tall.resize((SIDE, count * height), method)).reshape(count, height, SIDE)
    wide = Image.fromarray(narrow.swapaxes(0, 1).reshape(height, -1)).resize((count * SIDE, SIDE), method)
    return np.asarray(wide).reshape(SIDE, count, SIDE).swapaxes(0, 1)


def of_sounds(waveforms: Iterable[NDArray[np.float32]]) -> Thumbnails:
    """Spectrograms, of the lower half of the frequencies, which lossy formats keep best."""

    def one(waveform: NDArray[np.float32]) -> NDArray[np.uint8]:
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(waveform, _WINDOW // 2), _WINDOW)[:: _WINDOW // 4]
        strength = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))[:, : _WINDOW // 4, None]) ** 0.5
        return np.asarray(255 * strength / (strength.max() + 1e-9), np.uint8)

    return of_pictures(map(one, waveforms))
