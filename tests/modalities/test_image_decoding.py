"""Image files decode to the same upright 8-bit pixels in ingest and in a served model."""

import os
import struct
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.making import encoded, noise
from tests.processes import call
from tfmill.base.errors import Unreadable
from tfmill.modalities.image import image_codec, image_ops

PHOTO = np.asarray(Image.fromarray(noise(0, (5, 8, 3))).resize((40, 20), Image.Resampling.BICUBIC))


def decoded(data):
    return image_codec.decode(data).pixels


def served(data):
    return image_ops.with_channels(image_ops.decode(tf.constant(data)), 3).numpy()


def exif(orientation, byte_order=">"):
    entry = struct.pack(f"{byte_order}HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, orientation, 0, 0)
    return b"Exif\0\0" + {">": b"MM", "<": b"II"}[byte_order] + entry


def oriented(orientation, byte_order=">", format="JPEG", **options):
    return encoded(PHOTO, format, exif=exif(orientation, byte_order), lossless=True, **options)


def with_exif_after_the_pixels(png):
    chunk = b"eXIf" + exif(6)[6:]
    return png[:-12] + struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[-12:]


def with_masks(*masks):
    """A 32-bit BMP with the longest header."""
    pixels = noise(2, (5, 7, 4)).tobytes()
    header = struct.pack("<IiiHHI20x4I", 124, 7, 5, 1, 32, 3, *masks).ljust(124, b"\0")
    return b"BM" + struct.pack("<I4xI", 138 + len(pixels), 138) + header + pixels


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "JPEG2000", "TGA"])
def test_lossless_formats_give_their_pixels(format):
    assert (decoded(encoded(PHOTO, format, lossless=True)) == PHOTO).all()


def test_exif_orientation_6_turns_the_image_clockwise():
    assert (decoded(oriented(6)) == np.rot90(decoded(oriented(1)), -1)).all()
    assert decoded(oriented(6)).shape == (40, 20, 3)


def test_red_cmyk_is_red():
    pixels = decoded(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    assert np.abs(pixels.astype(int) - [255, 0, 0]).max() <= 3


def test_a_palette_gives_colours():
    image = Image.new("P", (2, 1))
    image.putpalette([200, 10, 20, 1, 2, 250])
    image.putpixel((1, 0), 1)
    assert decoded(encoded(image)).tolist() == [[[200, 10, 20], [1, 2, 250]]]


@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_composited_on_white(channels):
    pixels = np.zeros((2, 3, channels), np.uint8)
    pixels[..., -1] = [0, 128, 255]
    assert decoded(encoded(pixels))[0, :, 0].tolist() == [255, 127, 0]


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_reported(format):
    image = image_codec.decode(encoded(np.array([[0, 32768, 65535]] * 2, np.uint16), format))
    assert image.pixels[0, :, 0].tolist() == [0, 128, 255]
    assert image.lost.depth


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (encoded(noise(1, (64, 64, 3)), "JPEG")[:1900], "truncated"),
        (encoded(noise(1, (64, 64, 3)))[:5000], "truncated"),
        (encoded(np.full((2, 2), 7.5, np.float32), "TIFF"), "0..1"),
    ],
    ids=["empty", "page", "jpeg", "png", "float"],
)
def test_bad_files_come_with_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decoded(data)


def test_an_image_past_the_limit_is_refused_from_its_header():
    data = encoded(PHOTO)
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    with pytest.raises(Unreadable, match="limit of 250,000,000"):
        decoded(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


SERVED = {
    **{f"exif-{n}{order}": oriented(n, order) for n in range(1, 9) for order in "<>"},
    **{
        f"exif-{n}{order}-{kind}": oriented(n, order, kind)
        for n in (3, 6)
        for order in "<>"
        for kind in ("PNG", "WEBP")
    },
    "exif-late": with_exif_after_the_pixels(encoded(PHOTO)),
    "exif-behind-a-profile": b"\xff\xd8" + (b"\xff\xe2\xff\xff" + bytes(65533)) * 3 + oriented(6)[2:],
    "xmp-jpeg": encoded(PHOTO, "JPEG", xmp=b'<x tiff:Orientation="8"/>'),
    "xmp-webp": encoded(PHOTO, "WEBP", lossless=True, xmp=b"<tiff:Orientation>3</tiff:Orientation>"),
    "exif-over-xmp": oriented(1, xmp=b'<x tiff:Orientation="8"/>'),
    "gif-clear": encoded(Image.fromarray(PHOTO).quantize(4), "GIF", transparency=1),
    "gif-grey-clear": encoded(PHOTO[..., 0], "GIF", transparency=int(PHOTO[0, 0, 0])),
    "bmp-alpha": with_masks(0xFF0000, 0xFF00, 0xFF, 0xFF000000),
    "bmp-padded": with_masks(0xFF0000, 0xFF00, 0xFF, 0),
    "bmp-32": encoded(noise(2, (5, 7, 4)), "BMP"),
    **{f"png-{mode}": encoded(Image.fromarray(PHOTO).convert(mode)) for mode in ("1", "L", "P", "RGB")},
    "few-colours": encoded(Image.fromarray(PHOTO).quantize(4)),
    "few-colours-clear": encoded(Image.fromarray(PHOTO).quantize(4), transparency=1),
    "colour-key": encoded(PHOTO, transparency=tuple(PHOTO[0, 0].tolist())),
    "rgba": encoded(noise(2, (5, 7, 4))),
    "grey-alpha": encoded(noise(2, (5, 7, 2))),
    "sixteen": encoded(noise(3, (5, 7)).astype(np.uint16) * 251),
    "grey-jpeg": encoded(PHOTO[..., 0], "JPEG"),
    "bmp": encoded(PHOTO, "BMP"),
    "gif": encoded(PHOTO, "GIF"),
    "webp-clear": encoded(noise(2, (5, 7, 4)), "WEBP", lossless=True),
    "gif-moving": encoded(PHOTO, "GIF", save_all=True, append_images=[Image.fromarray(255 - PHOTO)]),
    "webp": encoded(PHOTO, "WEBP", lossless=True),
}


@pytest.mark.parametrize("name", SERVED)
def test_the_served_model_decodes_as_ingest_does(name):
    np.testing.assert_array_equal(served(SERVED[name]), image_codec.with_channels(decoded(SERVED[name]), 3))


def test_the_served_model_reads_cmyk_within_rounding():
    data = encoded(Image.fromarray(PHOTO).convert("CMYK"), "JPEG")
    assert np.abs(served(data).astype(int) - decoded(data)).max() <= 1


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (encoded(Image.fromarray(PHOTO).convert("P"), "BMP"), "24-bit BMP"),
        (with_masks(0xFF, 0xFF00, 0xFF0000, 0xFF000000), "24-bit BMP"),
        (SERVED["gif"][:6] + struct.pack("<HH", 50, 30) + SERVED["gif"][10:], "first frame fills it"),
    ],
    ids=["palette", "red first", "frame within a canvas"],
)
def test_the_served_model_refuses_what_it_would_misread(data, advice):
    assert decoded(data).size
    with pytest.raises(tf.errors.InvalidArgumentError, match=advice):
        served(data)


def test_without_a_decoder_heic_is_refused_with_the_package_to_install():
    with pytest.raises(Unreadable, match=r"pip install .* pillow-heif"):
        decoded(b"\0\0\0\x18ftypheic" + bytes(100))


@pytest.mark.slow
def test_heic_is_read_once_the_decoder_is_installed():
    call(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", "decoder", "pillow-heif")
    program = """
import pillow_heif
from tfmill.modalities.image import image_codec
from tfmill.store import reuse
pillow_heif.from_bytes("RGB", (64, 32), bytes([200, 30, 30]) * 2048).save("red.heic")
pixels = image_codec.read("red.heic").pixels
print(pixels.shape, pixels.mean((0, 1)).argmax(), "pillow-heif" in reuse.libraries())
"""
    assert call(sys.executable, "-c", program, env=os.environ | {"PYTHONPATH": "decoder"}) == "(32, 64, 3) 0 True\n"


def test_another_aspect_ratio_is_stretched_cropped_or_padded():
    wide = np.repeat(np.array([[10, 100, 100, 250]], np.uint8), 2, 0)[..., None]
    assert image_ops.fit_array(wide, (2, 2, 1), "crop")[..., 0].tolist() == [[100, 100]] * 2
    assert image_ops.fit_array(wide, (4, 4, 1), "pad")[:, 0, 0].tolist() == [0, 10, 10, 0]
    left, right = image_ops.fit_array(wide, (2, 2, 1), "stretch")[0, :, 0]
    assert 10 < left < 100 < right < 250


def test_colour_to_grey_equals_pillows():
    grey = image_ops.fit_array(PHOTO, (20, 40, 1), "stretch")
    assert (grey[..., 0] == np.asarray(Image.fromarray(PHOTO).convert("L"))).all()


@given(st.integers(1, 50), st.integers(1, 50), st.sampled_from(["stretch", "crop", "pad"]), st.integers(1, 255))
def test_any_size_fits_and_keeps_its_colour(height, width, how, value):
    fitted = image_ops.fit_array(np.full((height, width, 1), value, np.uint8), (9, 7, 3), how)
    assert fitted.shape == (9, 7, 3)
    assert set(np.unique(fitted)) - ({0} if how == "pad" else set()) == {value}


@given(st.sampled_from(sorted(SERVED)), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_an_image_or_a_reason_never_a_crash(name, position, byte):
    data = bytearray(SERVED[name])
    data[position % len(data)] = byte
    try:
        assert decoded(bytes(data)).dtype == np.uint8
    except Unreadable as reason:
        assert str(reason)
