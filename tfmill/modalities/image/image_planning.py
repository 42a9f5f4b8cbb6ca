"""Stand-ins for sample inputs, from which a record spec can be chosen without holding them in memory."""

import numpy as np

from tfmill.modalities.image import image_codec
from tfmill.modalities.sample import Sample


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
