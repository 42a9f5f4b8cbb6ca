"""Reads TIFF files with tifffile: any type of value, any number of bands, and any page."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import json
import logging
import math
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from tfmill.base import Unreadable, counted
from tfmill.modalities.image import rasters, strips
from tfmill.modalities.image.decoding import Decoding
from tfmill.modalities.image.rasters import Alpha, Raster

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's

# Values of the tags PhotometricInterpretation, ExtraSamples and Compression.
_MIN_IS_WHITE = 0
_MIN_IS_BLACK = 1
_RGB = 2
_PALETTE = 3
_CMYK = 5
_ALPHA_BY_MARK = {1: Alpha.PREMULTIPLIED, 2: Alpha.MARKED}
_BYTE_COMPRESSIONS = (1, 5, 8, 32773, 32946, 34925, 50000)  # none, LZW, Deflate, PackBits, LZMA and Zstandard
_IMAGE_COMPRESSIONS = {7: "JPEG", 34712: "JPEG2000", 34933: "PNG", 50001: "WEBP"}

_ORIENTATION = 274
_GDAL_NO_DATA = 42113
_MOST_PAGES = 4096  # that are looked at
_FEW_BANDS = 16


class Page(NamedTuple):
    """The page that was read.

    Attributes:
        raster: None if it is in a form that Pillow's libtiff converts better, such as YCbCr, Lab or a fax.
        frame: Its place among all the file's images, as Pillow counts them.
        page_count: How many pages the file has, without thumbnails, masks and the levels of a pyramid.
    """

    raster: Raster | None
    frame: int
    page_count: int


def read(data: bytes, decoding: Decoding) -> Page:
    """Reads the page that `decoding` names. Pages of one band each are read as one image if it names those bands.

    Raises:
        Unreadable: The file lacks that page, or is past a limit. A damaged file raises tifffile's own errors.
    """
    with _tifffile().TiffFile(io.BytesIO(data), is_lsm=False, is_ndpi=False, is_scanimage=False) as file:
        pages = _full_pages(file)
        if _are_rows(pages):
            return Page(Raster(_stacked(pages, data), colours=0), 0, 1)
        if _are_bands(pages, decoding):
            planes = _stacked(pages[: max(decoding.bands)], data)
            return Page(Raster(np.moveaxis(planes, 0, -1), colours=0, no_data=_no_data(pages[0])), 0, 1)
        if decoding.page > len(pages):
            raise Unreadable(f"it has {counted(len(pages), 'pages')}, and data.page is {decoding.page}")
        page = pages[max(decoding.page, 1) - 1]
        _reserve_memory(page)
        raster = _raster(page, data) if _is_for_tifffile(page) and not _was_read_otherwise(page, decoding) else None
        return Page(raster, page.treeindex[0], len(pages))


@functools.cache
def _tifffile() -> ModuleType:
    """It is imported at the first TIFF, which most data sets never have."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs each odd tag of each file
    return tifffile


def _full_pages(file: TiffFile) -> list[TiffPage]:
    images = {file.pages.first.offset: file.pages.first}
    with contextlib.suppress(Exception):  # viewers too show the pages before a damaged one
        others = itertools.islice(file.pages, 1, _MOST_PAGES)
        children = file.pages.first.pages if file.pages.first.is_reduced else None  # a thumbnail may hold its image
        for image in itertools.chain(others, itertools.islice(children or (), _MOST_PAGES)):
            if image.offset in images:  # a damaged file's pages can form a loop
                break
            images[image.offset] = image.aspage()
    unmarked = [image for image in images.values() if not image.is_reduced and not image.is_mask]
    first, *others_unmarked = unmarked or [file.pages.first]
    return [first, *(image for image in others_unmarked if not _is_smaller_copy(image, first))]


def _is_smaller_copy(page: TiffPage, first: TiffPage) -> bool:
    """Slide scanners and older programs do not mark their thumbnails and pyramids."""
    factor = first.imagewidth / max(1, page.imagewidth)
    return factor >= 1.9 and abs(first.imagelength / factor - page.imagelength) <= 2


def _are_planes(pages: list[TiffPage]) -> bool:
    first = pages[0]
    is_plane = len(first.shape) == 2 and first.photometric == _MIN_IS_BLACK and _is_for_tifffile(first)
    return is_plane and len(pages) > 1 and all(page.hash == first.hash for page in pages)


def _are_rows(pages: list[TiffPage]) -> bool:
    """`tifffile.imwrite` saves an array of height x width x bands with a page for each row, and notes its shape."""
    description = pages[0].shaped_description
    if not description or not description.startswith("{") or not _are_planes(pages):
        return False
    noted = json.loads(description)
    if noted.get("shape") != [len(pages), *pages[0].shape] or noted.get("axes", "C")[-1] not in "CS":
        return False
    height, width, bands = noted["shape"]
    return bool("axes" in noted or (bands < min(height, width) and (height == width or bands <= _FEW_BANDS)))


def _are_bands(pages: list[TiffPage], decoding: Decoding) -> bool:
    """Microscopes save each channel as a page."""
    return bool(decoding.bands) and not decoding.page and _are_planes(pages)


def _stacked(pages: list[TiffPage], data: bytes) -> np.ndarray:
    _reserve_memory(pages[0], len(pages))
    return np.stack([_stored_values(page, data)[..., 0] for page in pages])


def _is_for_tifffile(page: TiffPage) -> bool:
    is_known_compression = page.compression in _BYTE_COMPRESSIONS or page.compression in _IMAGE_COMPRESSIONS
    is_known_colour = page.photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _CMYK)
    return is_known_compression and is_known_colour


def _was_read_otherwise(page: TiffPage, decoding: Decoding) -> bool:
    """Whether a model was trained on Pillow's reading of such a page, which is not the specification's."""
    if not decoding.legacy_tiffs or decoding.bands or decoding.value_ranges:
        return False
    has_grey_planes = page.photometric == _MIN_IS_BLACK and page.shaped[0] > 1  # of which it reads the first
    is_deep_negative = page.photometric == _MIN_IS_WHITE and page.bitspersample > 8  # which it does not invert
    return has_grey_planes or is_deep_negative or page.dtype == np.int8


def _reserve_memory(page: TiffPage, count: int = 1) -> None:
    """A tile is decoded whole, even if it is larger than its image."""
    if page.dtype is None or page.dtype.kind not in "biuf":
        raise Unreadable("its values are not real numbers of a known type")
    if not math.prod(page.shaped):
        raise Unreadable("the image is empty")
    if page.imagedepth > 1 or page.tiledepth > 1:
        raise Unreadable("it is a volume; save each slice as an image or a page")
    width = max(page.imagewidth, page.tilewidth)
    height = max(page.imagelength, page.tilelength)
    rasters.check_size_and_reserve_memory(width, height, count * page.samplesperpixel * page.dtype.itemsize)


def _stored_values(page: TiffPage, data: bytes) -> np.ndarray:
    """Height x width x bands, whether the file holds them band by band or pixel by pixel."""
    _check_segments(page, data)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes x height x width x bands in each
    return planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)


def _check_segments(page: TiffPage, data: bytes) -> None:
    """Refuses what tifffile would fill with zeros, and strips or tiles that are image files with too large a size."""
    if not page.is_contiguous and min(len(page.dataoffsets), len(page.databytecounts)) < math.prod(page.chunked):
        raise Unreadable("damaged image: some of its strips or tiles are missing")
    segment_format = _IMAGE_COMPRESSIONS.get(page.compression)
    most_pixels = max(page.imagewidth, page.tilewidth) * max(page.imagelength, page.tilelength)
    for start, length in zip(page.dataoffsets, page.databytecounts, strict=False):
        if length and start + length > len(data) and not page.is_contiguous:
            raise Unreadable("damaged image: the file is truncated")
        if length and segment_format:
            with Image.open(io.BytesIO(data[start : start + length]), formats=[segment_format]) as segment:
                if segment.width * segment.height > 4 * most_pixels:
                    raise Unreadable("damaged image: a strip or tile is larger than the image")


def _raster(page: TiffPage, data: bytes) -> Raster:
    values = rasters.upright(_stored_values(page, data), page.tags.valueof(_ORIENTATION, 1))
    if page.photometric == _PALETTE:
        return _from_palette(page, values)
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == _CMYK and values.shape[-1] >= 4 and values.dtype.kind == "u":
        return Raster(strips.joined(lambda rows: _from_cmyk(values[rows]), values.shape), colours=3)
    if page.photometric == _MIN_IS_WHITE:
        white = 1 if values.dtype.kind == "f" else 2 ** max(8, page.bitspersample) - 1
        inverted = ~values[..., :1] if values.dtype.kind == "i" else white - values[..., :1]
        values = np.dstack([inverted, values[..., 1:]])

    band_count = values.shape[-1]
    alpha = _alpha(page, values)
    is_colour = page.photometric == _RGB and band_count >= 3
    is_grey = band_count == 1 or (band_count == 2 and alpha != Alpha.NONE)
    return Raster(values, 3 if is_colour else int(is_grey), alpha, _no_data(page))


def _alpha(page: TiffPage, values: np.ndarray) -> Alpha:
    if page.extrasamples and page.extrasamples[-1] in _ALPHA_BY_MARK:
        return _ALPHA_BY_MARK[page.extrasamples[-1]]
    if page.photometric != _RGB or values.shape[-1] != 4:
        return Alpha.NONE
    is_padding = values[..., 3].min() == 255 == values[..., 3].max()
    return Alpha.MARKED if is_padding or not page.extrasamples else Alpha.NONE


def _from_palette(page: TiffPage, values: np.ndarray) -> Raster:
    if page.colormap is None:
        raise Unreadable("damaged image: its palette is missing")
    stored = page.colormap.T
    palette = (stored >> 8 if stored.max() > 255 else stored).astype(np.uint8)  # some programs write 8 bits
    colours = strips.joined(lambda rows: palette.take(values[rows, :, 0], 0, mode="clip"), values.shape)
    if values.shape[-1] == 2 and values.dtype == np.uint8 and _alpha(page, values) != Alpha.NONE:
        return Raster(np.dstack([colours, values[..., 1]]), 3, Alpha.CERTAIN)
    return Raster(colours, colours=3)


def _from_cmyk(values: np.ndarray) -> rasters.Pixels:
    inks = (values[..., :4] >> (8 * values.itemsize - 8)).astype(np.uint8)
    return np.asarray(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()).convert("RGB"))


def _no_data(page: TiffPage) -> float | None:
    try:
        return float(page.tags.valueof(_GDAL_NO_DATA))
    except (TypeError, ValueError):
        return None
