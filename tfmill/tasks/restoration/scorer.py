"""PSNR and SSIM of the 8-bit output, beside those of the untouched input."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks.restoration.layout import Pairs
from tfmill.tasks.scorer import LUCK, Columns, Metric, Scorer, luck_of_gains, trivial

PERFECT = 100.0  # dB, for an image with no error, so that a mean stays finite
_WINDOW = 11


class Scores(Scorer[Pairs]):
    def score(self, outputs: Outputs, examples: Examples, owner: Pairs) -> Columns:
        given, targets = zip(*map(self.layout.decode, examples.read()), strict=True)
        restored, columns = [image_codec.decode(answer).pixels for answer in outputs["image_bytes"]], {}
        for prefix, side in (("", restored), ("input_", given)):
            sized = list(map(like, side, targets))
            columns[f"{prefix}psnr"] = np.array(list(map(psnr, sized, targets)))
            columns[f"{prefix}ssim"] = np.concatenate(list(map(ssim, *map(image_codec.in_batches, (sized, targets)))))
        others = [self.layout.decode(record)[1] for record in examples.read_partners()]
        columns["shuffled_psnr"] = np.array(list(map(psnr, map(like, restored, others), others)))
        return columns

    def metrics(self) -> dict[str, Metric]:
        tolerances = {"psnr": 0.1, "ssim": 0.005, "input_psnr": 0.0, "input_ssim": 0.0}
        return {name: Metric(functools.partial(_mean, name), tolerance) for name, tolerance in tolerances.items()}

    def beats_trivial(self, columns: Columns) -> Check:
        baselines = {"the untouched input's": columns["input_psnr"]}
        if len(columns["psnr"]) > 1:
            baselines["its own shuffled answers'"] = columns["shuffled_psnr"]
        strongest_first = sorted(baselines, key=lambda title: -baselines[title].mean())
        unbeaten = [title for title in strongest_first if not _is_a_gain(columns["psnr"] - baselines[title])]
        title = (unbeaten or strongest_first)[0]
        return trivial(not unbeaten, f"psnr {columns['psnr'].mean():.1f}", f"{title} {baselines[title].mean():.1f}")


def _is_a_gain(gains: np.ndarray) -> bool:
    """Under seven images, no test of signs can rule luck out. Each holds many pixels, so there all must gain."""
    return bool(luck_of_gains(gains) <= LUCK or (len(gains) < 10 and gains.min() > 0.1))


def _mean(name: str, columns: Columns) -> float:
    return float(columns[name].mean())


def like(pixels: Pixels, target: Pixels) -> Pixels:
    """With the target's channels, and enlarged to its size by bicubic interpolation."""
    return image_codec.resized(
        image_codec.with_channels(pixels, target.shape[2]), target.shape[:2], Image.Resampling.BICUBIC
    )


def psnr(pixels: Pixels, target: Pixels) -> float:
    error = float(np.mean(np.square(pixels.astype(np.float32) - target), dtype=np.float64))
    return min(PERFECT, 10 * float(np.log10(255**2 / error))) if error else PERFECT


def ssim(pixels: Pixels, target: Pixels) -> np.ndarray:
    """Of an image, or of each in a batch. The window shrinks for smaller images."""
    return np.asarray(_ssim((min(_WINDOW, *target.shape[-3:-1]) - 1) // 2 * 2 + 1)(pixels, target), float)


@functools.cache
def _ssim(window: int) -> Any:
    return tf.function(lambda a, b: tf.image.ssim(a, b, 255, window), reduce_retracing=True, autograph=False)
