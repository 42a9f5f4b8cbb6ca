"""An example as a small grey square, by which it is compared with others."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Thumbnails = NDArray[np.uint8]  # examples x SIDE x SIDE
SIDE = 32
_WINDOW = 256  # samples


def of_pictures(pictures: Iterable[NDArray[np.uint8]]) -> Thumbnails:
    def one(pixels: NDArray[np.uint8]) -> bytes:
        height, width, channels = pixels.shape
        grey = Image.frombytes("L" if channels == 1 else "RGB", (width, height), pixels.data).convert("L")
        method = Image.Resampling.BOX if min(height, width) > SIDE else Image.Resampling.BILINEAR
        return grey.resize((SIDE, SIDE), method).tobytes()

    return np.frombuffer(b"".join(map(one, pictures)), np.uint8).reshape(-1, SIDE, SIDE)


def of_sounds(waveforms: Iterable[NDArray[np.float32]]) -> Thumbnails:
    """Spectrograms, of the lower half of the frequencies, which lossy formats keep best."""

    def one(waveform: NDArray[np.float32]) -> NDArray[np.uint8]:
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(waveform, _WINDOW // 2), _WINDOW)[:: _WINDOW // 4]
        strength = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))[:, : _WINDOW // 4, None]) ** 0.5
        return np.asarray(255 * strength / (strength.max() + 1e-9), np.uint8)

    return of_pictures(map(one, waveforms))
