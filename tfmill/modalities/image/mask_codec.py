"""Decodes segmentation masks to one code for each pixel, whichever way they were saved, and codes to class ids.

A grey pixel's code is its value, of up to 16 bits. A coloured pixel's is COLOUR plus its red, green and blue.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfmill.base import Unreadable, limits
from tfmill.io import files
from tfmill.modalities.image import image_codec

Codes = NDArray[np.int32]
Ids = NDArray[np.uint8]
COLOUR = 2**24
IGNORED = 255  # the id of pixels that count neither in training nor in a score
CLASS_DISTANCE = 48  # in levels: colours that are closer may be one class, under noise or soft edges
_SAME_ASPECT_RATIO = 0.02  # the largest difference of their logarithms
_EDGE_WIDTH = 9  # pixels, across which a soft edge may be smeared
_ABSENT_PENALTY = 1000  # more than any distance between two colours
_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF")


class Mask(NamedTuple):
    """A decoded mask file, before its codes are mapped to class ids."""

    codes: Codes
    is_lossy: bool = False
    palette: Sequence[int] = ()  # the code of each index, if the file has one; -1 for an index that is not used


def read(file: str) -> Mask:
    """Reads a grey, colour, palette, integer or float mask.

    Raises:
        Unreadable: The file is no image, is damaged, or is past a limit.
    """
    data = files.read_item(file)
    with image_codec.opened(data) as image:
        palette: list[int] = []
        if image.mode == "P":
            palette_pixels = np.reshape(image.getpalette() or (), (1, -1, 3))
            palette = of_pixels(palette_pixels).ravel().tolist()
            used_indices = np.flatnonzero(image.histogram()[: len(palette)])
            used_codes = {palette[index] for index in used_indices}
            if len(used_codes) < len(used_indices):  # its colours do not tell the indices apart
                return Mask(np.asarray(image, np.int32))
            palette = np.where(np.isin(range(len(palette)), used_indices), palette, -1).tolist()
        elif image.mode[0] in "IF":
            return Mask(of_numbers(np.asarray(image)))
        is_opaque_grey = image.mode == "L" and not image.has_transparency_data
        pixels = np.asarray(image if is_opaque_grey else image.convert("RGBA"))
        is_lossy = image.format in _LOSSY_FORMATS and not (image.format == "WEBP" and b"VP8L" in data[:64])
        return Mask(of_pixels(np.atleast_3d(pixels)), is_lossy, palette)


def of_pixels(pixels: np.ndarray) -> Codes:
    """Returns the codes of 8-bit pixels with 1, 3 or 4 channels.

    Transparent pixels count as black, and black strokes on a transparent background as white.
    """
    if pixels.shape[-1] == 4:
        alpha = pixels[..., 3:]
        pixels = pixels[..., :3]
        if alpha.min() < 255:
            pixels = pixels * alpha.astype(np.uint16) // 255 if pixels.any() else alpha
    if pixels.shape[-1] == 1:
        return pixels[..., 0].astype(np.int32)
    red, green, blue = (pixels[..., channel].astype(np.int32) for channel in range(3))
    is_grey = (red == green) & (red == blue)
    return np.where(is_grey, red, COLOUR | red << 16 | green << 8 | blue)


def code_of(red: int, green: int, blue: int) -> int:
    """Returns the code of a colour."""
    return int(of_pixels(np.array([[[red, green, blue]]], np.uint8)).item())


def of_numbers(values: np.ndarray) -> Codes:
    """Returns the codes of integers or floats. Fractions in 0..1 are grey levels; negatives and NaN are IGNORED."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=-1)
        are_fractions = (values % 1).any() and values.max() <= 1
        values = np.rint(values * 255 if are_fractions else values)
    return np.asarray(np.where(values < 0, IGNORED, np.minimum(values.astype(np.int64), 65535)), np.int32)


def colours(codes: np.ndarray, white: int = 255) -> np.ndarray:
    """Returns the red, green and blue of each code, in 0..255. `white` is the code of the brightest grey."""
    codes = codes[..., None]
    return np.asarray(np.where(codes >= COLOUR, codes >> [16, 8, 0] & 255, codes * 255 // white))


def distances(codes: Sequence[int], others: Sequence[int], white: int = 255) -> np.ndarray:
    """Returns codes x others: how far their colours are apart, in levels of the channel that differs most."""
    return np.asarray(
        np.abs(colours(np.array(codes, int), white)[:, None] - colours(np.array(others, int), white)).max(-1)
    )


def are_far_apart(codes: Sequence[int]) -> bool:
    """Returns whether the codes are colours or grey levels that noise could not confuse, as ids are not."""
    return len(codes) <= 256 and int(np.count_nonzero(distances(codes, codes) < CLASS_DISTANCE)) == len(codes)


def as_strays(codes: Codes, strays: Sequence[int]) -> Codes:
    """Marks the pixels of these codes, by their bitwise complement. `ids` ignores them, unless it knows the code."""
    return np.where(np.isin(codes, strays), ~codes, codes)


def solid(codes: Codes) -> NDArray[np.bool_]:
    """Returns which pixels equal their four neighbours, and so lie on no edge."""
    padded = np.pad(codes, 1, "edge")
    neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    return np.asarray(np.logical_and.reduce([codes == neighbour for neighbour in neighbours]))


def ids(codes: Codes, known: Mapping[int, int]) -> Ids:
    """Maps each pixel's code to a class id.

    An unknown code is part of a soft edge, left by anti-aliasing or lossy compression. It takes the nearest known
    colour that this part of the mask has.

    Args:
        codes: The mask, height x width.
        known: The class id of each code that stands for a class.
    """
    unique_codes = np.unique(codes)
    inverse = np.searchsorted(unique_codes, codes)
    is_known = np.array([code < 0 or code in known for code in unique_codes.tolist()])
    exact_ids = np.array([known.get(max(code, ~code), IGNORED) for code in unique_codes.tolist()], np.uint8)
    if is_known.all():
        return np.asarray(exact_ids[inverse])

    known_codes = np.array(list(known))
    white = 65535 if 65535 in known else 255
    offsets = np.linalg.norm(colours(unique_codes, white)[:, None] - colours(known_codes, white), axis=-1)
    is_exact = unique_codes[:, None] == known_codes  # which decides between codes that round to one colour
    nearest = (offsets - is_exact).argmin(1)
    assigned = nearest.astype(np.int32)[inverse]
    present = np.unique(nearest)
    if len(present) > 2:
        _reassign_edges(assigned, present, offsets, inverse, ~is_known[inverse])
    class_ids = np.array(list(known.values()), np.uint8)
    return np.where(codes < 0, exact_ids[inverse], class_ids[assigned])


def _reassign_edges(
    assigned: np.ndarray, present: np.ndarray, offsets: np.ndarray, inverse: np.ndarray, is_unknown: np.ndarray
) -> None:
    """Changes in place the pixels on soft edges whose colour has no solid area nearby.

    Half way from black to white lies grey, which may be a third class.

    Args:
        assigned: For each pixel, the index of a known code.
        present: The indices that occur in `assigned`.
        offsets: The distances between colours, the mask's unique codes x the known codes.
        inverse: For each pixel, its row in `offsets`.
        is_unknown: Which pixels have no known code.
    """
    from scipy import ndimage

    # Between ids that are close, a ramp would pass for an area once it is assigned. So there only exact pixels count.
    is_sure = ~is_unknown | (np.sort(offsets[:, present], axis=1)[:, 1] >= CLASS_DISTANCE / 2)[inverse]
    is_solid = solid(np.where(is_sure, assigned, -1)) & is_sure
    is_near = {index: ndimage.maximum_filter(is_solid & (assigned == index), _EDGE_WIDTH) for index in present}
    is_stray = ~np.logical_or.reduce([is_near[index] & (assigned == index) for index in present])
    is_stray &= ndimage.maximum_filter(is_unknown, _EDGE_WIDTH)
    costs = [offsets[inverse[is_stray], index] + _ABSENT_PENALTY * ~is_near[index][is_stray] for index in present]
    assigned[is_stray] = present[np.stack(costs).argmin(0)]


def check_size(mask_size: tuple[int, ...], image_size: tuple[int, ...]) -> None:
    """Raises `Unreadable` unless a mask has its image's proportions, and is within the limit."""
    mask_height, mask_width = mask_size
    height, width = image_size
    if abs(math.log(mask_height * width / (mask_width * height))) > _SAME_ASPECT_RATIO:
        raise Unreadable(f"it is {width}x{height}, and its mask is {mask_width}x{mask_height}")
    if mask_height * mask_width > limits.SERVED_PIXELS:
        raise Unreadable(f"its mask of {mask_width}x{mask_height} is over the limit of {limits.SERVED_PIXELS:,} pixels")


def resized(mask: Ids, size: Sequence[int]) -> Ids:
    """Resizes to a height and width by nearest-neighbour interpolation, so that no new id arises."""
    return image_codec.resized(mask[..., None], size, Image.Resampling.NEAREST)[..., 0]


def encode(mask: Ids) -> bytes:
    """Returns the class ids as a grey PNG."""
    return image_codec.encode_png(mask[..., None])


def decode(png: bytes) -> Ids:
    """Returns the class ids in a PNG that `encode`, or a model, has made."""
    with image_codec.opened(png) as image:
        return np.asarray(image)
