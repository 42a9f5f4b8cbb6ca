"""Decodes image files to upright 8-bit pixels. `picture_ops` holds the same rule as TensorFlow operations."""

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

Pixels = NDArray[np.uint8]

# Pillow knows more, but some of those start outside programs (EPS) or match almost any bytes.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF", "ICO", "TGA")
SUFFIXES = frozenset(
    "png apng jpg jpeg jpe jfif mpo bmp dib gif webp tif tiff ppm pgm pbm pnm jp2 j2k avif heic heif ico tga".split()
)
# Images too, so they are counted as skipped and not passed over in silence.
UNSUPPORTED = frozenset("cr2 cr3 nef arw dng orf raf rw2 dcm svg psd exr hdr jxl".split())
_WRITTEN: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 100, "subsampling": 0},
    "WEBP": {"lossless": True},
    **{name: {} for name in ("PNG", "BMP", "TIFF", "PPM", "TGA")},
}
_LARGE_FILE = 2**26  # bytes
_MAGIC = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")
_MAGIC_AT_8 = (b"WEBP", b"heic", b"heix", b"mif1", b"avif")
LOSSES = {  # what storing them can drop
    "lost_depth": "images have more than 8 bits per channel, and are stored with 8.",
    "lost_colour": "colour images are stored as grey; data.channels=3 keeps colour.",
    "lost_highlights": "images have values above the range of data.bits, which are stored as white.",
    "lost_pages": "images have several pages or frames, and only the first is read.",
}
# Pillow keeps only the high bytes of 16-bit colour. Told the other byte order, it gives the low ones.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B"}


class Lost(NamedTuple):
    """What a file held beyond its 8-bit pixels."""

    depth: bool = False  # more than 8 bits per channel
    peak: int = 0  # the largest value, if it has 16 bits
    pages: bool = False

    def joined(self, other: "Lost") -> "Lost":
        return Lost(self.depth or other.depth, max(self.peak, other.peak), self.pages or other.pages)

    def flags(self, bits: int, colour: bool) -> dict[str, int]:
        """By the keys of LOSSES."""
        return {
            "lost_depth": int(self.depth),
            "lost_colour": int(colour),
            "lost_highlights": int(self.peak >= 2**bits),
            "lost_pages": int(self.pages),
        }


class DecodedImage(NamedTuple):
    pixels: Pixels  # height x width x 1 or 3
    format: str
    lost: Lost


def suffix(name: str) -> str:
    _, dot, ending = name.rpartition("/")[2].rpartition(".")
    return ending.strip().lower() if dot else ""


def looks_like_one(file: str) -> bool:
    """By its name, or failing that by its first bytes."""
    if suffix(file) in SUFFIXES or suffix(file) in UNSUPPORTED:
        return True
    try:
        with files.reading(file) as stream:
            head = stream.read(16)
    except OSError:
        return False
    return head.startswith(_MAGIC) or head[8:12] in _MAGIC_AT_8 or (head[:2] == b"BM" and not any(head[6:10]))


def read(file: str, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    if suffix(file) in UNSUPPORTED:
        raise Unreadable(f".{suffix(file)} images are not supported; export them as PNG or JPEG")
    with contextlib.suppress(OSError):  # reading it will say what is wrong
        if not files.is_remote(file) and os.path.getsize(file) > _LARGE_FILE:
            threads.DECODED.claim(threads.DECODED.total)  # or every thread would hold one while it waits
    return decode(files.read_item(file), bits, keep_alpha)


def decode(data: bytes, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    """`bits` is how many of them a 16-bit image uses. With None, its own values decide."""
    if not data:
        raise Unreadable("the file is empty")
    with _decoding(data), Image.open(io.BytesIO(data), formats=_formats()) as image:
        _admit(*image.size)
        has_pages = image.format != "MPO" and getattr(image, "is_animated", False)  # MPO's other one is a preview
        lost = Lost(_is_deep(image, data), pages=has_pages)
        low_bytes = _low_bytes(data) if lost.depth and image.mode in ("RGB", "RGBA") else None
        return _loaded(image, lost, low_bytes, bits, keep_alpha)


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """The upright image in its own mode, for one whose values are no colours."""
    with _decoding(data), Image.open(io.BytesIO(data), formats=_formats()) as image:
        _admit(*image.size)
        image.load()
        _turn_upright(image)
        yield image


def from_image(image: Image.Image, bits: int | None = 16, keep_alpha: bool = False) -> DecodedImage:
    """As `decode`, for an image that the caller has opened. That one stays as it is."""
    with _decoding():
        _admit(*image.size)
        return _loaded(image.copy(), Lost(), None, bits, keep_alpha)


@contextlib.contextmanager
def _decoding(data: bytes = b"") -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError:
        lacks_decoder = heif.looks_like_one(data) and not heif.register()
        raise Unreadable(heif.MISSING if lacks_decoder else "not an image in a known format") from None
    except (Unreadable, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise Unreadable(f"damaged image: {error}") from error


def _loaded(
    image: Image.Image, lost: Lost, low_bytes: Image.Image | None, bits: int | None, keep_alpha: bool
) -> DecodedImage:
    image.load()
    _turn_upright(image)
    if image.mode.startswith("I") or low_bytes is not None:
        pixels, peak = _from_sixteen_bits(image, low_bytes, bits, keep_alpha)
        lost = lost._replace(peak=peak)
    else:
        pixels = strips.joined(lambda rows: _eight_bits(_strip(image, rows), keep_alpha), image.size[::-1])
    return DecodedImage(pixels if pixels.ndim == 3 else pixels[..., None], image.format or "", lost)


def encode_png(pixels: Pixels) -> bytes:
    stream = io.BytesIO()
    _image(pixels).save(stream, "PNG")
    return stream.getvalue()


def name_to_save(original: str, file: Path) -> Path:
    """`file`, with .png added if the original has a format that `save` turns into PNG."""
    try:
        with files.reading(original) as stream, Image.open(stream, formats=_formats()) as image:
            return file if image.format in (*_WRITTEN, "MPO") else file.with_name(f"{file.name}.png")
    except Exception:  # reading it will say what is wrong
        return file


def save(pixels: Pixels, format: str, file: Path) -> Path:
    """In `format` at its best quality. What we cannot write faithfully becomes a PNG."""
    format = "JPEG" if format == "MPO" else format if format in _WRITTEN else "PNG"
    with files.replacing(file) as partial, partial.open("wb") as stream:
        _image(pixels).save(stream, format, **_WRITTEN[format])
    return file


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    if pixels.shape[-1] == channels:
        return pixels
    if channels == 3:
        return np.repeat(pixels, 3, -1)
    return strips.joined(lambda rows: np.asarray(_image(pixels[rows]).convert("L"))[..., None], pixels.shape)


def resized(pixels: Pixels, size: Sequence[int], method: Image.Resampling) -> Pixels:
    if pixels.shape[:2] == tuple(size):
        return pixels
    return np.asarray(_image(pixels).resize((size[1], size[0]), method)).reshape(*size, -1)


def in_batches(pictures: Sequence[Pixels]) -> list[Pixels]:
    """One batch if all have one shape, else one each."""
    return [np.stack(pictures)] if len({one.shape for one in pictures}) == 1 else [one[None] for one in pictures]


def _image(pixels: Pixels) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def on_white(pixels: np.ndarray) -> Pixels:
    """Removes the last channel, alpha, by laying the image on white."""
    colour, alpha = pixels[..., :-1].astype(np.uint16), pixels[..., -1:].astype(np.uint16)
    return np.asarray((colour * alpha + 255 * (255 - alpha) + 127) // 255, np.uint8)


def from_unit_floats(values: np.ndarray) -> Pixels:
    if not np.isfinite(values).all():
        raise Unreadable("it holds NaN or infinity")
    if values.min() < -0.002 or values.max() > 1.002:
        raise Unreadable(f"floats must lie in 0..1, and these span {values.min():g}..{values.max():g}")
    return np.asarray(np.rint(values.clip(0, 1) * 255.0), np.uint8)


def bits_for(peak: int) -> int:
    """The fewest usual bits that hold this value."""
    return next(bits for bits in limits.BITS if peak < 2**bits)


def narrowed(wide: np.ndarray, bits: int) -> Pixels:
    """The highest 8 of the bits in use."""
    return np.asarray(np.minimum(wide >> (bits - 8), 255), np.uint8)


def is_grey(pixels: Pixels) -> bool:
    return pixels.shape[-1] == 1 or all(
        (pixels[rows] == pixels[rows, ..., :1]).all() for rows in strips.of(pixels.shape)
    )


@functools.cache
def _formats() -> list[str]:
    reads_heif = heif.register()  # if not, the program may still have registered a decoder that is not safe
    Image.init()
    Image.MAX_IMAGE_PIXELS = None  # our own limit is checked before decoding
    # malloc would keep smaller blocks for the thread that freed them.
    Image.core.set_block_size(2**26)  # type: ignore[attr-defined]
    return [name for name in _FORMATS if name in Image.OPEN and (name != "HEIF" or reads_heif)]


def _admit(width: int, height: int) -> None:
    if width * height > limits.PIXELS_PER_PICTURE:
        raise Unreadable(f"{width}x{height} is over the limit of {limits.PIXELS_PER_PICTURE:,} pixels")
    if max(width, height) > limits.PICTURE_SIDE:
        raise Unreadable(f"{width}x{height} is over the limit of {limits.PICTURE_SIDE:,} pixels on a side")
    threads.DECODED.claim(width * height)


def _strip(image: Image.Image, rows: slice) -> Image.Image:
    return image if rows.stop - rows.start == image.height else image.crop((0, rows.start, image.width, rows.stop))


def _is_deep(image: Image.Image, data: bytes) -> bool:
    if image.format == "PNG":
        return data[24] == 16
    bits = getattr(image, "tag_v2", {}).get(258) or (image.info.get("bit_depth", 8),)  # TIFF's, or HEIF's
    return image.mode[0] in "IF" or max(bits) > 8


def _turn_upright(image: Image.Image) -> None:
    if image.format == "PNG" and "exif" not in image.info:
        return
    try:
        turned = image.getexif().get(0x0112, 1) != 1
    except Exception:  # viewers too show an image whose EXIF is damaged, as it is stored
        return
    if turned:
        for tag in set(image.getexif()) - {0x0112}:  # Pillow writes the rest back, and fails on odd ones
            del image.getexif()[tag]
        ImageOps.exif_transpose(image, in_place=True)


def _low_bytes(data: bytes) -> Image.Image | None:
    with Image.open(io.BytesIO(data), formats=_formats()) as image:
        tiles = []
        for tile in image.tile:
            mode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            if not re.fullmatch(r"RGB[AX]?;16[BLN]", str(mode)):
                return None
            other = f"{mode[:-1]}{_OTHER_ORDER[mode[-1]]}"
            tiles.append(tile._replace(args=(other, *rest) if rest else other))
        image.tile = tiles
        image.load()
        _turn_upright(image)
        return image if tiles else None


def _from_sixteen_bits(
    image: Image.Image, low_bytes: Image.Image | None, bits: int | None, keep_alpha: bool
) -> tuple[Pixels, int]:
    """Its pixels, and its largest value."""
    if image.mode == "I" and image.format != "PPM":
        raise Unreadable("signed or 32-bit integer pixels have no agreed range; save them with 8 or 16 bits")

    def wide(rows: slice) -> NDArray[np.uint16]:
        values = np.asarray(_strip(image, rows)).astype(np.uint16)
        return values[..., None] if low_bytes is None else (values << 8 | np.asarray(_strip(low_bytes, rows)))[..., :3]

    def narrow(rows: slice) -> Pixels:
        values = wide(rows)
        return _with_transparency(narrowed(values, bits or bits_for(peak)), values, _strip(image, rows), keep_alpha)

    peak = max(int(wide(rows).max()) for rows in strips.of(image.size[::-1]))
    return strips.joined(narrow, image.size[::-1]), peak


def _with_transparency(pixels: Pixels, wide: NDArray[np.uint16], image: Image.Image, keep_alpha: bool) -> Pixels:
    if image.mode == "RGBA":
        with_alpha = np.dstack([pixels, np.asarray(image)[..., 3]])
        return with_alpha if keep_alpha else on_white(with_alpha)
    if (clear := image.info.get("transparency")) is not None:
        pixels[(wide == clear).all(-1)] = 255
    return pixels


def _eight_bits(image: Image.Image, keep_alpha: bool) -> Pixels:
    if image.mode == "F":
        return from_unit_floats(np.asarray(image))
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if image.has_transparency_data:
        with_alpha = np.asarray(image.convert(f"{mode}A"))
        return with_alpha if keep_alpha else on_white(with_alpha)
    return np.asarray(image if image.mode == mode else image.convert(mode))
