"""Saliency maps: where in an image a classifier found a class."""

import numpy as np
from PIL import Image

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
        heat = _occlusion_map(model, pixels, class_id)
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


def _occlusion_map(model: RunSignature, pixels: Pixels, class_id: int) -> np.ndarray:
    """How far the class's log-odds fall when each part is covered (Zeiler and Fergus, 2014).

    The cover is two cells each way, so that a small object is never cut in two.
    """
    cell_of_row, cell_of_column = (np.arange(side) * min(_CELLS, side) // side for side in pixels.shape[:2])
    cells = np.indices((cell_of_row[-1] + 1, cell_of_column[-1] + 1))
    corners = np.ndindex(max(cell_of_row[-1], 1), max(cell_of_column[-1], 1))
    covers = np.stack([(np.abs(cells - np.reshape(corner, (2, 1, 1)) - 0.5) < 1).all(0) for corner in corners])
    mean_colour = pixels.mean((0, 1)).astype(np.uint8)
    covered = np.where(covers[:, cell_of_row][:, :, cell_of_column, None], mean_colour, pixels)

    outputs = model("tensor", {"pixels": np.concatenate([pixels[None], covered])})
    probabilities = outputs["probabilities"].astype(np.float64)
    of_other_classes = np.delete(probabilities, class_id, 1).sum(1)
    log_odds = np.log(probabilities[:, class_id] + 1e-30) - np.log(of_other_classes + 1e-30)
    return np.asarray(np.tensordot(log_odds[0] - log_odds[1:], covers, 1) / covers.sum(0))
