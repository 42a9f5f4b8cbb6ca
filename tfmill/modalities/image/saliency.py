"""Saliency maps: where in an image a classifier found a class."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import NoSuchSignature
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.image_codec import Pixels
from tfmill.modalities.modality import RunSignature

_CELLS = 7  # along each side, for occlusion


def heat_map(model: RunSignature, pixels: Pixels, class_id: int) -> np.ndarray:
    """A coarse grid in 0..1: the model's class activation map where it has one, and else an occlusion map."""
    try:
        heat = model("evidence", {"pixels": pixels[None]})["evidence"][0]
        heat = heat - np.median(heat)
    except NoSuchSignature:
        heat = _occlude_image(model, pixels, class_id)
    return scaled(heat)


def scaled(heat: np.ndarray) -> np.ndarray:
    """What speaks for the class, in 0..1."""
    return np.asarray(np.maximum(heat, 0) / max(heat.max(), 1e-9))


def enlarged(pixels: Pixels, times: int) -> Pixels:
    """In colour, with each pixel repeated."""
    return image_codec.with_channels(pixels.repeat(times, 0).repeat(times, 1), 3)


def overlay(pixels: Pixels, heat: np.ndarray) -> Pixels:
    """The image in dim grey, glowing from red to yellow where the heat is."""
    grey = Image.fromarray(image_codec.with_channels(pixels, 1)[..., 0])
    smooth_heat = Image.fromarray(heat.astype(np.float32)).resize(grey.size, Image.Resampling.BICUBIC)
    warmth = np.asarray(smooth_heat).clip(0, 1)[..., None]
    glow = np.concatenate([np.ones_like(warmth), warmth**2, np.zeros_like(warmth)], -1) * 255
    return np.asarray(0.7 * np.asarray(grey)[..., None] * (1 - 0.7 * warmth) + 0.7 * warmth * glow, np.uint8)


def occlusion_map(
    log_odds_under: Callable[[np.ndarray], np.ndarray], cell_of_row: np.ndarray, cell_of_column: np.ndarray
) -> np.ndarray:
    """How far a class's log-odds fall when each cell is covered (Zeiler and Fergus, 2014).

    The cover is two cells each way, so that a small object is never cut in two.

    Args:
        log_odds_under: Takes covers x rows x columns, which is true where the input is to be hidden.
        cell_of_row: In rising order.
        cell_of_column: Likewise.
    """
    cells = np.indices((cell_of_row[-1] + 1, cell_of_column[-1] + 1))
    corners = np.ndindex(max(cell_of_row[-1], 1), max(cell_of_column[-1], 1))
    covers = np.stack([(np.abs(cells - np.reshape(corner, (2, 1, 1)) - 0.5) < 1).all(0) for corner in corners])
    with_none_first = np.concatenate([np.zeros_like(covers[:1]), covers])
    odds = log_odds_under(with_none_first[:, cell_of_row][:, :, cell_of_column])
    return np.asarray(np.tensordot(odds[0] - odds[1:], covers, 1) / covers.sum(0))


def log_odds(outputs: Outputs, class_id: int) -> np.ndarray:
    """Of one class, for each input of a batch."""
    probabilities = outputs["probabilities"].astype(np.float64)
    of_other_classes = np.delete(probabilities, class_id, 1).sum(1)
    return np.asarray(np.log(probabilities[:, class_id] + 1e-30) - np.log(of_other_classes + 1e-30))


def _occlude_image(model: RunSignature, pixels: Pixels, class_id: int) -> np.ndarray:
    mean_colour = pixels.mean((0, 1)).astype(np.uint8)

    def log_odds_under(covers: np.ndarray) -> np.ndarray:
        return log_odds(model("tensor", {"pixels": np.where(covers[..., None], mean_colour, pixels)}), class_id)

    return occlusion_map(log_odds_under, *(np.arange(side) * min(_CELLS, side) // side for side in pixels.shape[:2]))
