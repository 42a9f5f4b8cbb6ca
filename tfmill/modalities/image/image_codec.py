"""Decodes image files to upright 8-bit pixels. `image_ops` holds the same rules as TensorFlow operations."""

import contextlib
import functools
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tfmill.base import Unreadable, counted, threads
from tfmill.io import files
from tfmill.modalities.image import heif, rasters, strips, tiff_codec
from tfmill.modalities.image.decoding import DEFAULT_DECODING, PREVIEW, Decoding, Lost
from tfmill.modalities.image.rasters import Alpha, Pixels, Raster, viewable
from tfmill.modalities.image.value_ranges import from_unit_floats

__all__ = ["DEFAULT_DECODING", "PREVIEW", "Decoding", "Lost", "Pixels", "from_unit_floats", "viewable"]

# Pillow knows more, but some of those start outside programs (EPS) or match almost any bytes.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF", "ICO", "TGA")
SUFFIXES = frozenset(
    "png apng jpg jpeg jpe jfif mpo bmp dib gif webp tif tiff ppm pgm pbm pnm jp2 j2k avif heic heif ico tga".split()
)
# Images too, so they are counted as skipped and not passed over in silence.
UNSUPPORTED = frozenset("cr2 cr3 nef arw dng orf raf rw2 dcm svg psd exr hdr jxl".split())
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 100, "subsampling": 0},
    "WEBP": {"lossless": True},
    **{name: {} for name in ("PNG", "BMP", "TIFF", "PPM", "TGA")},
}
_LARGE_FILE_BYTES = 2**26
_EXIF_ORIENTATION = 0x0112
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", *tiff_codec.MAGIC)
_MAGIC_AT_8 = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")
_PNG_BIT_DEPTH = 24  # its offset in the file


class DecodedImage(NamedTuple):
    """An image's upright 8-bit pixels, Pillow's name for its format, and what decoding dropped."""

    pixels: Pixels  # height x width x 1 or 3, unless the decoding asks for other bands
    format: str
    lost: Lost


def suffix(name: str) -> str:
    """Returns a file's extension in lower case and without the dot, or "" if it has none."""
    base_name = name.rpartition("/")[2]
    _, dot, extension = base_name.rpartition(".")
    return extension.strip().lower() if dot else ""


def is_image_file(file: str) -> bool:
    """Returns whether a file is an image, by its extension or failing that by its first bytes."""
    if suffix(file) in SUFFIXES or suffix(file) in UNSUPPORTED:
        return True
    try:
        with files.open_binary(file) as stream:
            head = stream.read(16)
    except OSError:
        return False
    is_bmp = head[:2] == b"BM" and not any(head[6:10])
    return head.startswith(_MAGIC) or head[8:12] in _MAGIC_AT_8 or is_bmp


def read(file: str, decoding: Decoding = DEFAULT_DECODING, keep_alpha: bool = False) -> DecodedImage:
    """Reads an image from a local path or a bucket, as `decode` does."""
    if suffix(file) in UNSUPPORTED:
        raise Unreadable(f".{suffix(file)} images are not supported; export them as PNG or JPEG")
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        if not files.is_remote(file) and os.path.getsize(file) > _LARGE_FILE_BYTES:
            threads.DECODING_BUDGET.claim(
                threads.DECODING_BUDGET.total
            )  # or every thread would hold one while it waits
    return decode(files.read_item(file), decoding, keep_alpha)


def decode(data: bytes, decoding: Decoding = DEFAULT_DECODING, keep_alpha: bool = False) -> DecodedImage:
    """Decodes the bytes of an image file, and applies its EXIF orientation.

    Args:
        data: The file's content.
        decoding: The data set's rule for bands, pages and values of more than 8 bits.
        keep_alpha: Whether to keep an alpha channel. By default the image is composited on white.

    Raises:
        Unreadable: The file is empty, damaged, in an unknown format or past a limit.
    """
    if not data:
        raise Unreadable("the file is empty")
    decoding = Decoding.restored(decoding)
    with _translating_errors(data):
        formats = _readable_formats()
        if data.startswith(tiff_codec.MAGIC):
            return _decode_tiff(data, decoding, keep_alpha)
        with Image.open(io.BytesIO(data), formats=formats) as image:
            return _decode_frame(image, data, decoding, keep_alpha)


def _decode_tiff(data: bytes, decoding: Decoding, keep_alpha: bool) -> DecodedImage:
    page = tiff_codec.read(data, decoding)
    raster = page.raster
    if not raster:
        with Image.open(io.BytesIO(data), formats=["TIFF"]) as image:
            image.seek(page.frame)
            _load_upright(image)
            raster = _raster_of(image)
    pixels, lost = rasters.to_pixels(raster, decoding, keep_alpha)
    return DecodedImage(pixels, "TIFF", _with_page_count(lost, page.page_count, decoding))


def _decode_frame(image: Image.Image, data: bytes, decoding: Decoding, keep_alpha: bool) -> DecodedImage:
    rasters.check_size_and_reserve_memory(*image.size)
    format = image.format or ""
    has_frames = format != "MPO" and getattr(image, "is_animated", False)  # MPO's other one is a preview
    frame_count = getattr(image, "n_frames", 1) if has_frames else 1
    if decoding.page > frame_count:
        raise Unreadable(f"it has {counted(frame_count, 'frames')}, and data.page is {decoding.page}")
    if decoding.page > 1:
        image.seek(decoding.page - 1)
        rasters.check_size_and_reserve_memory(*image.size)

    if format == "PNG" and data[_PNG_BIT_DEPTH] == 16 and decoding.page <= 1:
        pixels, lost = rasters.to_pixels(_sixteen_bit_png(image, data, decoding), decoding, keep_alpha)
    else:
        pixels, lost = _load_pixels(image, decoding, keep_alpha)
    if image.info.get("bit_depth", 8) > 8:  # HEIF's decoder has reduced it
        lost = lost._replace(depth=True)
    return DecodedImage(pixels, format, _with_page_count(lost, frame_count, decoding))


def _with_page_count(lost: Lost, count: int, decoding: Decoding) -> Lost:
    return lost._replace(page_count=count) if count > 1 and not decoding.page else lost


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Opens the upright image in its own mode, for one whose values are not colours, such as a mask."""
    with _translating_errors(data), Image.open(io.BytesIO(data), formats=_readable_formats()) as image:
        rasters.check_size_and_reserve_memory(*image.size)
        _load_upright(image)
        yield image


def from_image(image: Image.Image, decoding: Decoding = DEFAULT_DECODING, keep_alpha: bool = False) -> DecodedImage:
    """Does what `decode` does, for a Pillow image that the caller has opened. That image is left unchanged."""
    with _translating_errors():
        rasters.check_size_and_reserve_memory(*image.size)
        pixels, lost = _load_pixels(image.copy(), decoding, keep_alpha)
        return DecodedImage(pixels, "", lost)


@contextlib.contextmanager
def _translating_errors(data: bytes = b"") -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        lacks_decoder = heif.has_heif_header(data) and not heif.register()
        raise Unreadable(heif.MISSING if lacks_decoder else "not an image in a known format") from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # decoders raise many kinds on damaged files
        raise Unreadable(f"damaged image: {error}") from error


def _load_pixels(image: Image.Image, decoding: Decoding, keep_alpha: bool) -> tuple[Pixels, Lost]:
    _load_upright(image)
    if image.mode[0] in "IF" or decoding.bands or decoding.band_count:
        return rasters.to_pixels(_raster_of(image), decoding, keep_alpha)

    def eight_bit_strip(rows: slice) -> Pixels:
        pixels = _grey_or_colour(_strip(image, rows))
        is_opaque = pixels.shape[-1] in rasters.GREY_OR_COLOUR
        return pixels if is_opaque or keep_alpha else rasters.on_white(pixels)

    return strips.joined(eight_bit_strip, image.size[::-1]), Lost()


def encode_png(pixels: Pixels) -> bytes:
    """Returns the bytes of a PNG file."""
    stream = io.BytesIO()
    _to_pillow(pixels).save(stream, "PNG")
    return stream.getvalue()


def name_to_save(original: str, file: Path) -> Path:
    """Returns `file`, with .png added if the image `original` has a format that `save` turns into PNG."""
    try:
        with files.open_binary(original) as stream, Image.open(stream, formats=_readable_formats()) as image:
            keeps_format = image.format in (*_SAVE_OPTIONS, "MPO")
            return file if keeps_format else file.with_name(f"{file.name}.png")
    except Exception:  # reading it will say what is wrong
        return file


def save(pixels: Pixels, format: str, file: Path) -> Path:
    """Writes an image in `format` at its best quality, or as PNG if that cannot be done faithfully. Returns `file`."""
    if format == "MPO":
        format = "JPEG"
    elif format not in _SAVE_OPTIONS:
        format = "PNG"
    with files.atomic_write(file) as partial, partial.open("wb") as stream:
        _to_pillow(pixels).save(stream, format, **_SAVE_OPTIONS[format])
    return file


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Converts an image to colour (`channels` is 3) or to grey (1). One with other bands gets false colours."""
    if pixels.shape[-1] != channels:
        pixels = viewable(pixels)
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return np.repeat(pixels, 3, -1)
    return strips.joined(lambda rows: np.asarray(_to_pillow(pixels[rows]).convert("L"))[..., None], pixels.shape)


def resized(pixels: Pixels, size: Sequence[int], method: Image.Resampling) -> Pixels:
    """Resizes an image with Pillow. `size` is the height and the width."""
    if pixels.shape[:2] == tuple(size):
        return pixels
    if pixels.shape[-1] not in rasters.GREY_OR_COLOUR:
        return np.dstack([resized(band[..., None], size, method) for band in np.moveaxis(pixels, -1, 0)])
    height, width = size
    image = _to_pillow(pixels).resize((width, height), method)
    return np.asarray(image).reshape(height, width, -1)


def in_batches(images: Sequence[Pixels]) -> list[Pixels]:
    """Returns one batch if all images have the same shape, and otherwise a batch for each."""
    if len({image.shape for image in images}) == 1:
        return [np.stack(images)]
    return [image[None] for image in images]


def _to_pillow(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def is_grey(pixels: Pixels) -> bool:
    """Returns whether all channels are equal in every pixel."""
    if pixels.shape[-1] == 1:
        return True
    return all((pixels[rows] == pixels[rows, ..., :1]).all() for rows in strips.of(pixels.shape))


@functools.cache
def _readable_formats() -> list[str]:
    reads_heif = heif.register()  # if not, the program may still have registered a decoder that is not safe
    Image.init()
    Image.MAX_IMAGE_PIXELS = None  # our own limit is checked before decoding
    # malloc would keep smaller blocks for the thread that freed them.
    Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
    return [name for name in _FORMATS if name in Image.OPEN and (name != "HEIF" or reads_heif)]


def _strip(image: Image.Image, rows: slice) -> Image.Image:
    if rows.stop - rows.start == image.height:
        return image
    return image.crop((0, rows.start, image.width, rows.stop))


def _orientation(image: Image.Image) -> int:
    if image.format == "PNG" and "exif" not in image.info:
        return 1
    try:
        stated = image.getexif().get(_EXIF_ORIENTATION, 1)
    except Exception:  # viewers too show an image whose EXIF is damaged, as it is stored
        return 1
    return int(stated) if stated in range(1, 9) else 1


def _load_upright(image: Image.Image) -> None:
    image.load()
    if _orientation(image) != 1:
        for tag in set(image.getexif()) - {_EXIF_ORIENTATION}:  # Pillow writes the rest back, and fails on odd ones
            del image.getexif()[tag]
        ImageOps.exif_transpose(image, in_place=True)


def _grey_or_colour(image: Image.Image) -> Pixels:
    """With alpha as a further channel, if it has transparency."""
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))


def _raster_of(image: Image.Image) -> Raster:
    if image.mode[0] not in "IF":
        return _with_certain_alpha(_grey_or_colour(image.convert("RGBA") if image.has_transparency_data else image))
    values = np.atleast_3d(np.asarray(image))
    has_sixteen_bits = image.mode.startswith("I;16") or (image.mode == "I" and image.format == "PPM")
    return Raster(values.astype(np.uint16, copy=False) if has_sixteen_bits else values, colours=1)


def _sixteen_bit_png(image: Image.Image, data: bytes, decoding: Decoding) -> Raster:
    """Pillow keeps only the high bytes of colour. It still checks the file first, and finds its orientation."""
    import imagecodecs

    image.load()
    turn = _orientation(image)
    image.close()
    values = np.atleast_3d(imagecodecs.png_decode(data))
    if decoding.bands and values.shape[-1] == 2:  # data.bands counts red, green, blue and alpha in any PNG
        values = values[..., [0, 0, 0, 1]]
    return _with_certain_alpha(rasters.upright(values, turn))


def _with_certain_alpha(values: np.ndarray) -> Raster:
    channels = values.shape[-1]
    if channels in rasters.GREY_OR_COLOUR:
        return Raster(values, channels)
    return Raster(values, channels - 1, Alpha.CERTAIN)
