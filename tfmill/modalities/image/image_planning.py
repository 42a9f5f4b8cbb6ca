"""What conversion learns from sample images before it has a record spec: their bit depth, and a summary of each."""

from typing import NamedTuple

import numpy as np

from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_spec import remembered_bits
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import InputSpec

FULL_DEPTH = 16  # the bit depth at which samples are first decoded
_DARK = 64  # of 256 levels; an image whose brightest pixel is no brighter counts as dark


class BitDepth(NamedTuple):
    bits: int
    notes: list[str]  # warnings for the user


def choose_bit_depth(samples: list[Sample], requested: int | None, remembered: InputSpec | None) -> BitDepth:
    """Chooses how many bits the 16-bit images are taken to use. One depth holds for all, so that dark ones stay dark.

    Args:
        samples: Inputs of any kind, decoded at `FULL_DEPTH`.
        requested: The recipe's `data.bits`, which comes first.
        remembered: The input spec of the served model or of the earlier spans, whose depth comes next.
    """
    peak = max(sample.lost.peak for sample in samples)
    needed = image_codec.bits_for(peak) if peak else FULL_DEPTH
    bits = requested or remembered_bits(remembered) or needed
    notes = []
    if not requested and bits > needed:
        notes.append(
            f"The 16-bit images use only {needed} bits, and the model or the spans before took {bits}, so they "
            f"come out dark. To change that, set data.bits={needed}."
        )
    elif not requested and peak and _median_brightest_level(samples, bits) <= _DARK:
        advice = "If the bright values are faults, set data.bits."
        notes.append(f"Most 16-bit images come out dark, as the brightest value is {peak:,}. {advice}")
    if peak and bits < FULL_DEPTH:
        notes.append(f"16-bit images are taken to use {bits} bits: {2**bits - 1:,} is white.")
    return BitDepth(bits, notes)


def _median_brightest_level(samples: list[Sample], bits: int) -> int:
    """Of the 16-bit images, were they decoded with this many bits."""
    levels = sorted((int(sample.values.max()) + 1) << (FULL_DEPTH - bits) for sample in samples if sample.lost.peak)
    return levels[len(levels) // 2]


def summarized(sample: Sample) -> Sample:
    """Returns a stand-in for a sample of any kind that takes no memory.

    It keeps what a record spec is chosen by: the shape, the largest value, and whether an image is grey.
    """
    target = None if sample.target is None else _summary(sample.target)
    return sample._replace(values=_summary(sample.values), target=target)


def _summary(values: np.ndarray) -> np.ndarray:
    if values.ndim != 3:  # not an image
        return np.broadcast_to(values.max(initial=0), values.shape)
    pixel = np.full(values.shape[-1], values.max())
    if not image_codec.is_grey(values):
        pixel[1:] = 0
    return np.broadcast_to(pixel, values.shape)
