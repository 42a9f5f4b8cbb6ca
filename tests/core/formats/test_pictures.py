import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.making import encoded, noise
from tfmill.core.base.errors import Unreadable
from tfmill.core.formats import picture_ops, pictures

PHOTO = np.asarray(Image.fromarray(noise(0, (5, 8, 3))).resize((40, 20), Image.Resampling.BICUBIC))


def decoded(data):
    return pictures.decode(data).pixels


def served(data):
    return picture_ops.with_channels(picture_ops.decode(tf.constant(data)), 3).numpy()


def oriented(orientation, byte_order=">"):
    entry = struct.pack(f"{byte_order}HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, orientation, 0, 0)
    return encoded(PHOTO, "JPEG", exif=b"Exif\0\0" + {">": b"MM", "<": b"II"}[byte_order] + entry)


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "JPEG2000", "TGA"])
def test_lossless_formats_give_their_pixels(format):
    assert (decoded(encoded(PHOTO, format, lossless=True)) == PHOTO).all()


def test_exif_orientation_6_turns_the_picture_clockwise():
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
def test_alpha_is_laid_on_white(channels):
    pixels = np.zeros((2, 3, channels), np.uint8)
    pixels[..., -1] = [0, 128, 255]
    assert decoded(encoded(pixels))[0, :, 0].tolist() == [255, 127, 0]


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_and_reported(format):
    picture = pictures.decode(encoded(np.array([[0, 32768, 65535]] * 2, np.uint16), format))
    assert picture.pixels[0, :, 0].tolist() == [0, 128, 255]
    assert picture.lost.depth


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "not a picture"),
        (encoded(noise(1, (64, 64, 3)), "JPEG")[:1900], "truncated"),
        (encoded(noise(1, (64, 64, 3)))[:5000], "truncated"),
        (encoded(np.full((2, 2), 7.5, np.float32), "TIFF"), "0..1"),
    ],
    ids=["empty", "page", "jpeg", "png", "float"],
)
def test_bad_files_come_with_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decoded(data)


def test_a_picture_past_the_limit_is_refused_from_its_header():
    data = encoded(PHOTO)
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + data[24:29]
    with pytest.raises(Unreadable, match="limit of 250,000,000"):
        decoded(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


SERVED = {
    **{f"exif-{n}{order}": oriented(n, order) for n in range(1, 9) for order in "<>"},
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
    assert (served(SERVED[name]) == decoded(SERVED[name])).all()


def test_the_served_model_reads_cmyk_within_rounding():
    data = encoded(Image.fromarray(PHOTO).convert("CMYK"), "JPEG")
    assert np.abs(served(data).astype(int) - decoded(data)).max() <= 1


def test_the_served_model_refuses_a_palette_bmp_it_would_misread():
    with pytest.raises(tf.errors.InvalidArgumentError, match="24-bit BMP"):
        served(encoded(Image.fromarray(PHOTO).convert("P"), "BMP"))


def test_stretch_crop_and_pad():
    wide = np.repeat(np.array([[10, 100, 100, 250]], np.uint8), 2, 0)[..., None]
    assert picture_ops.fit_array(wide, (2, 2, 1), "crop")[..., 0].tolist() == [[100, 100]] * 2
    assert picture_ops.fit_array(wide, (4, 4, 1), "pad")[:, 0, 0].tolist() == [0, 10, 10, 0]
    left, right = picture_ops.fit_array(wide, (2, 2, 1), "stretch")[0, :, 0]
    assert 10 < left < 100 < right < 250


def test_colour_to_grey_equals_pillows():
    grey = picture_ops.fit_array(PHOTO, (20, 40, 1), "stretch")
    assert (grey[..., 0] == np.asarray(Image.fromarray(PHOTO).convert("L"))).all()


@given(st.integers(1, 50), st.integers(1, 50), st.sampled_from(["stretch", "crop", "pad"]), st.integers(1, 255))
def test_any_size_fits_and_keeps_its_colour(height, width, how, value):
    fitted = picture_ops.fit_array(np.full((height, width, 1), value, np.uint8), (9, 7, 3), how)
    assert fitted.shape == (9, 7, 3)
    assert set(np.unique(fitted)) - ({0} if how == "pad" else set()) == {value}


@given(st.sampled_from(sorted(SERVED)), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_a_picture_or_a_reason_never_a_crash(name, position, byte):
    data = bytearray(SERVED[name])
    data[position % len(data)] = byte
    try:
        assert decoded(bytes(data)).dtype == np.uint8
    except Unreadable as reason:
        assert str(reason)
