"""Where in an image a pushed model found its answer."""

import numpy as np
from PIL import Image

from tfmill.io.savedmodel.session import NoSuchSignature
from tfmill.modalities.image.image_codec import Pixels
from tfmill.tasks.serving import Model

_CELLS = 7


def of(model: Model, pixels: Pixels, answer: int) -> np.ndarray:
    """A coarse grid in 0..1. The model's own account where it has one; else what covering each part costs."""
    try:
        heat = model("evidence", {"pixels": pixels[None]})["evidence"][0]
        heat = heat - np.median(heat)
    except NoSuchSignature:
        heat = _by_covering(model, pixels, answer)
    return np.asarray(np.maximum(heat, 0) / max(heat.max(), 1e-9))


def _by_covering(model: Model, pixels: Pixels, answer: int) -> np.ndarray:
    """Occlusion (Zeiler and Fergus, 2014), by a window of two cells each way, so that a part is never cut in two."""
    rows, columns = (np.arange(side) * min(_CELLS, side) // side for side in pixels.shape[:2])
    cells = np.indices((rows[-1] + 1, columns[-1] + 1))
    corners = np.ndindex(max(rows[-1], 1), max(columns[-1], 1))
    windows = np.stack([(np.abs(cells - np.reshape(at, (2, 1, 1)) - 0.5) < 1).all(0) for at in corners])
    plain = pixels.mean((0, 1)).astype(np.uint8)
    covered = np.where(windows[:, rows][:, :, columns, None], plain, pixels)
    chances = model("tensor", {"pixels": np.concatenate([pixels[None], covered])})["probabilities"].astype(np.float64)
    odds = np.log(chances[:, answer] + 1e-30) - np.log(np.delete(chances, answer, 1).sum(1) + 1e-30)
    return np.asarray(np.tensordot(odds[0] - odds[1:], windows, 1) / windows.sum(0))


def over(pixels: Pixels, heat: np.ndarray) -> Pixels:
    """The image in dim grey, glowing from red to yellow where the heat is."""
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).convert("L")
    smooth = Image.fromarray(heat.astype(np.float32)).resize(picture.size, Image.Resampling.BICUBIC)
    warmth = np.asarray(smooth).clip(0, 1)[..., None]
    glow = np.concatenate([np.ones_like(warmth), warmth**2, np.zeros_like(warmth)], -1) * 255
    return np.asarray(0.7 * np.asarray(picture)[..., None] * (1 - 0.7 * warmth) + 0.7 * warmth * glow, np.uint8)
