"""Decodes image files to upright 8-bit pixels. `image_ops` holds the same rules as TensorFlow operations."""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from tfmill.base import Unreadable, limits, threads
from tfmill.io import files
from tfmill.modalities.image import heif, strips

Pixels = NDArray[np.uint8]  # height x width x channels
Decoding = int  # how many of their bits 16-bit images use
DEFAULT_DECODING = 16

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
_TIFF_BITS_PER_SAMPLE = 258
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")
_MAGIC_AT_8 = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")
LOSSES = {  # what storing images can drop
    "lost_depth": "images have more than 8 bits per channel, and are stored with 8.",
    "lost_colour": "colour images are stored as grey; data.channels=3 keeps colour.",
    "lost_highlights": "images have values above the range of data.bits, which are stored as white.",
    "lost_pages": "images have several pages or frames, and only the first is read.",
}
# Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it gives the low ones.
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B"}


class Lost(NamedTuple):
    """What an image file held beyond its 8-bit pixels."""

    depth: bool = False  # more than 8 bits per channel
    peak: int = 0  # the largest value, if it has 16 bits
    pages: bool = False

    def joined(self, other: "Lost") -> "Lost":
        """Returns what was lost from either of two images, such as an input and its target."""
        return Lost(self.depth or other.depth, max(self.peak, other.peak), self.pages or other.pages)

    def flags(self, bits: int, colour: bool) -> dict[str, int]:
        """Returns 1 or 0 for each key of LOSSES.

        Args:
            bits: How many bits of a 16-bit image the data set uses.
            colour: Whether a colour image is stored as grey.
        """
        return {
            "lost_depth": int(self.depth),
            "lost_colour": int(colour),
            "lost_highlights": int(self.peak >= 2**bits),
            "lost_pages": int(self.pages),
        }


class DecodedImage(NamedTuple):
    """An image's upright 8-bit pixels, Pillow's name for its format, and what decoding dropped."""

    pixels: Pixels  # height x width x 1 or 3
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


def read(file: str, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    """Reads an image from a local path or a bucket, as `decode` does."""
    if suffix(file) in UNSUPPORTED:
        raise Unreadable(f".{suffix(file)} images are not supported; export them as PNG or JPEG")
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        if not files.is_remote(file) and os.path.getsize(file) > _LARGE_FILE_BYTES:
            threads.DECODING_BUDGET.claim(
                threads.DECODING_BUDGET.total
            )  # or every thread would hold one while it waits
    return decode(files.read_item(file), bits, keep_alpha)


def decode(data: bytes, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    """Decodes the bytes of an image file, and applies its EXIF orientation.

    Args:
        data: The file's content.
        bits: How many bits a 16-bit image uses. With None, its largest value decides.
        keep_alpha: Whether to keep an alpha channel. By default the image is composited on white.

    Raises:
        Unreadable: The file is empty, damaged, in an unknown format or past a limit.
    """
    if not data:
        raise Unreadable("the file is empty")
    with _translating_errors(data), Image.open(io.BytesIO(data), formats=_readable_formats()) as image:
        _check_size_and_reserve_memory(*image.size)
        has_pages = image.format != "MPO" and getattr(image, "is_animated", False)  # MPO's other one is a preview
        lost = Lost(_has_over_eight_bits(image, data), pages=has_pages)
        low_bytes = _low_bytes(data) if lost.depth and image.mode in ("RGB", "RGBA") else None
        return _load_pixels(image, lost, low_bytes, bits, keep_alpha)


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """Opens the upright image in its own mode, for one whose values are not colours, such as a mask."""
    with _translating_errors(data), Image.open(io.BytesIO(data), formats=_readable_formats()) as image:
        _check_size_and_reserve_memory(*image.size)
        image.load()
        _turn_upright(image)
        yield image


def from_image(image: Image.Image, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    """Does what `decode` does, for a Pillow image that the caller has opened. That image is left unchanged."""
    with _translating_errors():
        _check_size_and_reserve_memory(*image.size)
        return _load_pixels(image.copy(), Lost(), None, bits, keep_alpha)


@contextlib.contextmanager
def _translating_errors(data: bytes = b"") -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        lacks_decoder = heif.has_heif_header(data) and not heif.register()
        raise Unreadable(heif.MISSING if lacks_decoder else "not an image in a known format") from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise Unreadable(f"damaged image: {error}") from error


def _load_pixels(
    image: Image.Image, lost: Lost, low_bytes: Image.Image | None, bits: int | None, keep_alpha: bool
) -> DecodedImage:
    image.load()
    _turn_upright(image)
    if image.mode.startswith("I") or low_bytes is not None:
        pixels, peak = _from_sixteen_bits(image, low_bytes, bits, keep_alpha)
        lost = lost._replace(peak=peak)
    else:
        pixels = strips.joined(lambda rows: _from_eight_bits(_strip(image, rows), keep_alpha), image.size[::-1])
    return DecodedImage(pixels if pixels.ndim == 3 else pixels[..., None], image.format or "", lost)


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
    """Converts grey to colour (`channels` is 3) or colour to grey (1)."""
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return np.repeat(pixels, 3, -1)
    return strips.joined(lambda rows: np.asarray(_to_pillow(pixels[rows]).convert("L"))[..., None], pixels.shape)


def resized(pixels: Pixels, size: Sequence[int], method: Image.Resampling) -> Pixels:
    """Resizes an image with Pillow. `size` is the height and the width."""
    if pixels.shape[:2] == tuple(size):
        return pixels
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


def on_white(pixels: np.ndarray) -> Pixels:
    """Removes the last channel, alpha, by compositing the image on white."""
    colour = pixels[..., :-1].astype(np.uint16)
    alpha = pixels[..., -1:].astype(np.uint16)
    return np.asarray((colour * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def from_unit_floats(values: np.ndarray) -> Pixels:
    """Scales floats in 0..1 to 8 bits.

    Raises:
        Unreadable: A value is out of that range, or is not finite.
    """
    if not np.isfinite(values).all():
        raise Unreadable("it holds NaN or infinity")
    if values.min() < -0.002 or values.max() > 1.002:
        raise Unreadable(f"floats must lie in 0..1, and these span {values.min():g}..{values.max():g}")
    return np.asarray(np.rint(values.clip(0, 1) * 255.0), np.uint8)


def bits_for(peak: int) -> int:
    """Returns the smallest of the usual bit depths that holds the value `peak`."""
    return next(bits for bits in limits.BIT_DEPTHS if peak < 2**bits)


def narrowed(wide: np.ndarray, bits: int) -> Pixels:
    """Reduces 16-bit values to the highest 8 of the `bits` in use. Larger values become white."""
    return np.asarray(np.minimum(wide >> (bits - 8), 255), np.uint8)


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


def _check_size_and_reserve_memory(width: int, height: int) -> None:
    if width * height > limits.PIXELS_PER_IMAGE:
        raise Unreadable(f"{width}x{height} is over the limit of {limits.PIXELS_PER_IMAGE:,} pixels")
    if max(width, height) > limits.IMAGE_FILE_SIDE:
        raise Unreadable(f"{width}x{height} is over the limit of {limits.IMAGE_FILE_SIDE:,} pixels on a side")
    threads.DECODING_BUDGET.claim(width * height)


def _strip(image: Image.Image, rows: slice) -> Image.Image:
    if rows.stop - rows.start == image.height:
        return image
    return image.crop((0, rows.start, image.width, rows.stop))


def _has_over_eight_bits(image: Image.Image, data: bytes) -> bool:
    if image.format == "PNG":
        return data[24] == 16
    tiff_bits = getattr(image, "tag_v2", {}).get(_TIFF_BITS_PER_SAMPLE)
    heif_bits = (image.info.get("bit_depth", 8),)
    return image.mode[0] in "IF" or max(tiff_bits or heif_bits) > 8


def _turn_upright(image: Image.Image) -> None:
    if image.format == "PNG" and "exif" not in image.info:
        return
    try:
        is_rotated = image.getexif().get(_EXIF_ORIENTATION, 1) != 1
    except Exception:  # viewers too show an image whose EXIF is damaged, as it is stored
        return
    if is_rotated:
        for tag in set(image.getexif()) - {_EXIF_ORIENTATION}:  # Pillow writes the rest back, and fails on odd ones
            del image.getexif()[tag]
        ImageOps.exif_transpose(image, in_place=True)


def _low_bytes(data: bytes) -> Image.Image | None:
    """The low byte of each value of a 16-bit colour image, if Pillow can be made to read it."""
    with Image.open(io.BytesIO(data), formats=_readable_formats()) as image:
        tiles = []
        for tile in image.tile:
            raw_mode, *other_args = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            if not re.fullmatch(r"RGB[AX]?;16[BLN]", str(raw_mode)):
                return None
            swapped_mode = f"{raw_mode[:-1]}{_OTHER_BYTE_ORDER[raw_mode[-1]]}"
            tiles.append(tile._replace(args=(swapped_mode, *other_args) if other_args else swapped_mode))
        image.tile = tiles
        image.load()
        _turn_upright(image)
        return image if tiles else None


def _from_sixteen_bits(
    image: Image.Image, low_bytes: Image.Image | None, bits: int | None, keep_alpha: bool
) -> tuple[Pixels, int]:
    """Returns the 8-bit pixels, and the largest 16-bit value."""
    if image.mode == "I" and image.format != "PPM":
        raise Unreadable("signed or 32-bit integer pixels have no agreed range; save them with 8 or 16 bits")

    def sixteen_bit_strip(rows: slice) -> NDArray[np.uint16]:
        values = np.asarray(_strip(image, rows)).astype(np.uint16)
        if low_bytes is None:
            return values[..., None]
        return np.asarray(values << 8 | np.asarray(_strip(low_bytes, rows)))[..., :3]

    shape = (image.height, image.width)
    peak = max(int(sixteen_bit_strip(rows).max()) for rows in strips.of(shape))

    def eight_bit_strip(rows: slice) -> Pixels:
        values = sixteen_bit_strip(rows)
        pixels = narrowed(values, bits or bits_for(peak))
        return _with_transparency(pixels, values, _strip(image, rows), keep_alpha)

    return strips.joined(eight_bit_strip, shape), peak


def _with_transparency(pixels: Pixels, wide: NDArray[np.uint16], image: Image.Image, keep_alpha: bool) -> Pixels:
    if image.mode == "RGBA":
        with_alpha = np.dstack([pixels, np.asarray(image)[..., 3]])
        return with_alpha if keep_alpha else on_white(with_alpha)
    transparent_colour = image.info.get("transparency")
    if transparent_colour is not None:
        pixels[(wide == transparent_colour).all(-1)] = 255
    return pixels


def _from_eight_bits(image: Image.Image, keep_alpha: bool) -> Pixels:
    if image.mode == "F":
        return from_unit_floats(np.asarray(image))
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        with_alpha = np.asarray(image.convert(f"{mode}A"))
        return with_alpha if keep_alpha else on_white(with_alpha)
    return np.asarray(image if image.mode == mode else image.convert(mode))
