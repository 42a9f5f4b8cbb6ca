"""Decodes mask files to one code for each pixel, whichever way they were saved.

A grey pixel's code is its value, of up to 16 bits. A coloured pixel's is COLOUR plus its red, green and blue.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfmill.io import files
from tfmill.modalities.image import image_codec

Codes = NDArray[np.int32]
Ids = NDArray[np.uint8]
COLOUR = 2**24
IGNORED = 255  # the id of pixels that count neither in training nor in a score
_REACH = 9  # pixels, across which a soft edge may be smeared


class Mask(NamedTuple):
    codes: Codes
    is_lossy: bool = False
    palette: Sequence[int] = ()  # the code of each index, if the file has one


def read(file: str) -> Mask:
    data = files.read_item(file)
    with image_codec.opened(data) as image:
        is_lossy, palette = image.format in ("JPEG", "MPO", "WEBP", "AVIF", "HEIF"), list[int]()
        if image.mode == "P":
            palette = of_pixels(np.reshape(image.getpalette() or (), (1, -1, 3))).ravel().tolist()
            used = np.flatnonzero(image.histogram()[: len(palette)])
            if len({palette[at] for at in used}) < len(used):  # its colours do not tell the indices apart
                return Mask(np.asarray(image, np.int32))
        elif image.mode[0] in "IF":
            return Mask(of_numbers(np.asarray(image)))
        is_plain = image.mode == "L" and not image.has_transparency_data
        return Mask(
            of_pixels(np.atleast_3d(np.asarray(image if is_plain else image.convert("RGBA")))), is_lossy, palette
        )


def of_pixels(pixels: np.ndarray) -> Codes:
    """What is transparent is black. Black strokes on a transparent ground are white."""
    if pixels.shape[-1] == 4:
        pixels, alpha = pixels[..., :3], pixels[..., 3:]
        if alpha.min() < 255:
            pixels = pixels * alpha.astype(np.uint16) // 255 if pixels.any() else alpha
    first = pixels[..., 0].astype(np.int32)
    if pixels.shape[-1] == 1:
        return first
    green, blue = pixels[..., 1].astype(np.int32), pixels[..., 2].astype(np.int32)
    return np.where((first == green) & (first == blue), first, COLOUR | first << 16 | green << 8 | blue)


def of_numbers(values: np.ndarray) -> Codes:
    """Fractions are shares of white. A negative id is ignored."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=-1)
        values = np.rint(values * 255) if (values % 1).any() and values.max() <= 1 else np.rint(values)
    return np.asarray(np.where(values < 0, 255, np.minimum(values.astype(np.int64), 65535)), np.int32)


def colours(codes: np.ndarray, white: int = 255) -> np.ndarray:
    """Red, green and blue in 0..255."""
    codes = codes[..., None]
    return np.asarray(np.where(codes >= COLOUR, codes >> [16, 8, 0] & 255, codes * 255 // white))


def solid(codes: Codes) -> NDArray[np.bool_]:
    """The pixels that equal their four neighbours."""
    around = np.pad(codes, 1, "edge")
    sides = (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:])
    return np.asarray(np.logical_and.reduce([codes == side for side in sides]))


def ids(codes: Codes, known: Mapping[int, int]) -> Ids:
    """Any other code is part of a soft edge. It goes to the nearest known colour that this part of the mask has."""
    found, places = np.unique(codes, return_inverse=True)
    places, anchors = places.reshape(codes.shape), np.array(list(known))
    white, answers = 65535 if 65535 in known else 255, np.array(list(known.values()), np.uint8)
    distances = np.linalg.norm(colours(found, white)[:, None] - colours(anchors, white), axis=-1)
    nearest = (distances - (found[:, None] == anchors)).argmin(1)
    chosen = nearest.astype(np.uint16)[places]
    if len(used := np.unique(nearest)) > 2 and not np.isin(found, anchors).all():
        from scipy import ndimage

        # Half way from black to white lies grey, which may be a third class.
        is_solid = solid(chosen)
        near = {at: ndimage.maximum_filter(is_solid & (chosen == at), _REACH) for at in used}
        stray = ~np.logical_or.reduce([near[at] & (chosen == at) for at in used])
        costs = np.stack([distances[places[stray], at] + 1000 * ~near[at][stray] for at in used])
        chosen[stray] = used[costs.argmin(0)]
    return np.asarray(answers[chosen])


def resized(mask: Ids, size: Sequence[int]) -> Ids:
    """Each pixel takes the id at its middle, so that no new one arises."""
    return image_codec.resized(mask[..., None], size, Image.Resampling.NEAREST)[..., 0]


def encode(mask: Ids) -> bytes:
    return image_codec.encode_png(mask[..., None])


def decode(png: bytes) -> Ids:
    """What `encode`, or a model, has made."""
    with image_codec.opened(png) as image:
        return np.asarray(image)
