"""PSNR and SSIM of the 8-bit output, beside those of the untouched input."""

import functools

import numpy as np
from PIL import Image
from scipy import ndimage

from tfmill.core.formats import pictures
from tfmill.core.formats.pictures import Pixels
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Outputs
from tfmill.core.tasks.restoration.layout import Pairs
from tfmill.core.tasks.scorer import LUCK, Check, Columns, Metric, Scorer, luck_of_gains

PERFECT = 100.0  # dB, for a picture with no error, so that a mean stays finite
_WINDOW, _SIGMA = 11, 1.5


class Scores(Scorer[Pairs]):
    def score(self, outputs: Outputs, examples: Examples, owner: Pairs) -> Columns:
        rows = []
        for answer, record in zip(outputs["image_bytes"], examples.read(), strict=True):
            given, target = self.layout.decode(record)
            restored, untouched = (like(pixels, target) for pixels in (pictures.decode(answer).pixels, given))
            rows.append([measure(pixels, target) for pixels in (restored, untouched) for measure in (psnr, ssim)])
        return dict(zip(self.metrics(), np.array(rows).T, strict=True))

    def metrics(self) -> dict[str, Metric]:
        tolerances = {"psnr": 0.1, "ssim": 0.005, "input_psnr": 0.0, "input_ssim": 0.0}
        return {name: Metric(functools.partial(_mean, name), tolerance) for name, tolerance in tolerances.items()}

    def beats_trivial(self, columns: Columns) -> Check:
        gains = columns["psnr"] - columns["input_psnr"]
        # Under seven pictures, no test of signs can rule luck out. Each holds many pixels, so there all must gain.
        passed = bool(luck_of_gains(gains) <= LUCK or (len(gains) < 10 and gains.min() > 0.1))
        verb, why = ("beats", "") if passed else ("does not beat", " by more than luck")
        text = f"psnr {columns['psnr'].mean():.2f} {verb} the untouched input's {columns['input_psnr'].mean():.2f}{why}"
        return Check("trivial", passed, text)


def _mean(name: str, columns: Columns) -> float:
    return float(columns[name].mean())


def like(pixels: Pixels, target: Pixels) -> Pixels:
    """With the target's channels, and enlarged to its size by bicubic interpolation."""
    return pictures.resized(pictures.with_channels(pixels, target.shape[2]), target.shape[:2], Image.Resampling.BICUBIC)


def psnr(pixels: Pixels, target: Pixels) -> float:
    error = float(np.mean(np.square(pixels.astype(np.float32) - target), dtype=np.float64))
    return min(PERFECT, 10 * float(np.log10(255**2 / error))) if error else PERFECT


def ssim(pixels: Pixels, target: Pixels) -> float:
    """Wang et al. (2004), as tf.image.ssim computes it. The window shrinks for smaller pictures."""
    reach = (min(_WINDOW, *target.shape[:2]) - 1) // 2
    weights = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * _SIGMA**2))
    weights /= weights.sum()
    inner = slice(reach, -reach or None)
    values = []
    for channel in range(target.shape[2]):
        x, y = (half[..., channel].astype(np.float32) / 255 for half in (pixels, target))
        rows = ndimage.correlate1d(np.stack([x, y, x * x + y * y, x * y]), weights, 1)[:, inner]
        mean_x, mean_y, squares, product = ndimage.correlate1d(rows, weights, 2)[:, :, inner]
        both, sum_of_squares = 2 * mean_x * mean_y, mean_x**2 + mean_y**2
        luminance = (both + 0.01**2) / (sum_of_squares + 0.01**2)
        values.append(np.mean(luminance * (2 * product - both + 0.03**2) / (squares - sum_of_squares + 0.03**2)))
    return float(np.mean(values))
