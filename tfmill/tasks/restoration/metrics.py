"""PSNR and SSIM of the 8-bit output, beside those of the untouched input."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import significance
from tfmill.tasks.metrics import Columns, Metric, Metrics
from tfmill.tasks.restoration.target import RestorationTarget

PERFECT = 100.0  # dB, for an image with no error, so that a mean stays finite
_SSIM_WINDOW = 11


class RestorationMetrics(Metrics[ImagePairSpec, RestorationTarget]):
    """It has a column for each metric, and `shuffled_psnr`: that of the output against another example's target."""

    def score(self, outputs: Outputs, examples: Examples, model_target: RestorationTarget) -> Columns:
        inputs, targets = zip(*map(self.spec.input.pair, examples.read()), strict=True)
        restored = [image_codec.decode(file).pixels for file in outputs["image_bytes"]]
        columns = {}
        for prefix, images in (("", restored), ("input_", inputs)):
            resized = list(map(resized_like, images, targets))
            columns[f"{prefix}psnr"] = np.array(list(map(psnr, resized, targets)))
            batches = map(ssim, image_codec.in_batches(resized), image_codec.in_batches(targets))
            columns[f"{prefix}ssim"] = np.concatenate(list(batches))
        others = [self.spec.input.pair(record).target for record in examples.read_partners()]
        columns["shuffled_psnr"] = np.array(list(map(psnr, map(resized_like, restored, others), others)))
        return columns

    def definitions(self) -> dict[str, Metric]:
        return {
            "psnr": Metric(functools.partial(_mean, "psnr"), 0.1, quantization_tolerance=0.5),
            "ssim": Metric(functools.partial(_mean, "ssim"), 0.005, quantization_tolerance=0.02),
            "input_psnr": Metric(functools.partial(_mean, "input_psnr"), 0.0),
            "input_ssim": Metric(functools.partial(_mean, "input_ssim"), 0.0),
        }

    def beats_baseline(self, columns: Columns) -> Check:
        baselines = {"the untouched input's": columns["input_psnr"]}
        if len(columns["psnr"]) > 1:
            baselines["its own shuffled predictions'"] = columns["shuffled_psnr"]
        gains = {title: columns["psnr"] - baseline for title, baseline in baselines.items()}
        title, passed = significance.hardest_baseline(gains, _is_a_gain)
        score = f"psnr {columns['psnr'].mean():.1f}"
        return significance.baseline_check(passed, score, f"{title} {baselines[title].mean():.1f}")


def resized_like(pixels: Pixels, target: Pixels) -> Pixels:
    """With the target's channels, and enlarged to its size by bicubic interpolation."""
    with_channels = image_codec.with_channels(pixels, target.shape[2])
    return image_codec.resized(with_channels, target.shape[:2], Image.Resampling.BICUBIC)


def psnr(pixels: Pixels, target: Pixels) -> float:
    error = float(np.mean(np.square(pixels.astype(np.float32) - target), dtype=np.float64))
    return min(PERFECT, 10 * float(np.log10(255**2 / error))) if error else PERFECT


def ssim(pixels: Pixels, target: Pixels) -> np.ndarray:
    """Of an image, or of each in a batch. The window shrinks for smaller images, and stays odd."""
    window = (min(_SSIM_WINDOW, *target.shape[-3:-1]) - 1) // 2 * 2 + 1
    return np.asarray(_ssim_function(window)(pixels, target), float)


@functools.cache
def _ssim_function(window: int) -> Any:
    return tf.function(lambda a, b: tf.image.ssim(a, b, 255, window), reduce_retracing=True, autograph=False)


def _is_a_gain(gains: np.ndarray) -> bool:
    """Under seven images, no sign test can reach significance. Each holds many pixels, so there all must gain."""
    return bool(significance.is_significant_gain(gains) or (len(gains) < 10 and gains.min() > 0.1))


def _mean(name: str, columns: Columns) -> float:
    return float(columns[name].mean())
