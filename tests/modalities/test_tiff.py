"""TIFF files give their pixels however they are laid out, and no band or page is dropped unasked."""

import io
import struct
import sys

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image

import tfmill
from tests.making import by_source, converted, encoded, noise, put
from tests.processes import call
from tfmill.base import Unreadable
from tfmill.base.questions import Ambiguous
from tfmill.config.settings import Train
from tfmill.modalities.image import image_augmentation, image_codec, image_inputs, image_ops
from tfmill.modalities.image.decoding import DEFAULT_DECODING, Decoding
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.models import model_selection

RGB = noise(0, (20, 36, 3))
GREY = RGB[..., 0]
BANDS = noise(1, (20, 36, 13))


def tiff(*pages, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, bigtiff=options.pop("bigtiff", False)) as writer:
        for page in pages:
            values, own_options = page if isinstance(page, tuple) else (page, {})
            writer.write(values, **{"metadata": None, **options, **own_options})
    return stream.getvalue()


def with_bands(values, **options):
    return tiff(values, photometric="minisblack", planarconfig="contig", **options)


def with_fourth_band(band, mark="unassalpha"):
    return tiff(np.dstack([RGB, band]), photometric="rgb", extrasamples=[mark])


def decoded(data, decoding=DEFAULT_DECODING):
    return image_codec.decode(data, decoding).pixels


def put_all(files):
    for number, file in enumerate(files):
        put(f"data/train/{'ab'[number % 2]}/{number}.tif", file)


def first_record(**settings):
    return by_source(converted("data", **settings)[1])["train/a/0.tif"]["pixels"]


def readings_of_data():
    with pytest.raises(Ambiguous) as asked:
        converted("data")
    settings = [reading.settings for reading in asked.value.readings]
    return [{key.removeprefix("data."): value for key, value in one.items()} for one in settings]


PALETTE = noise(2, (3, 256))
LAYOUTS = {
    "planar": (tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), RGB),
    "planar-16": (tiff(RGB.transpose(2, 0, 1) * np.uint16(257), photometric="rgb", planarconfig="separate"), RGB),
    "tiled": (tiff(RGB, tile=(16, 16), compression="zlib", predictor=True), RGB),
    "big": (tiff(RGB, bigtiff=True), RGB),
    **{name: (tiff(RGB, compression=name), RGB) for name in ("lzw", "zstd", "packbits", "png", "jpeg2000")},
    "palette": (tiff(GREY, colormap=PALETTE * np.uint16(257)), PALETTE.T[GREY]),
    "cmyk": (tiff(np.dstack([255 - RGB, 0 * GREY]), photometric="separated"), RGB),
    "min-is-white": (tiff(255 - GREY, photometric="miniswhite"), GREY),
    "min-is-white-16": (tiff((255 - GREY) * np.uint16(257), photometric="miniswhite"), GREY),
    "bilevel": (tiff(GREY > 99, photometric="miniswhite"), 255 * (GREY <= 99)),
    "fax": (encoded(Image.fromarray(GREY > 99), "TIFF", compression="group4"), 255 * (GREY > 99)),
    "pyramid": (tiff(RGB, (RGB[::2, ::2], {"subfiletype": 1})), RGB),
    "unmarked-thumbnail": (tiff(RGB, RGB[::4, ::4]), RGB),
    "thumbnail-as-parent": (tiff((RGB[::4, ::4], {"subfiletype": 1, "subifds": 1}), RGB), RGB),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_gives_its_pixels_and_has_no_further_pages(name):
    data, expected = LAYOUTS[name]
    image = image_codec.decode(data)
    np.testing.assert_array_equal(image.pixels, np.atleast_3d(expected))
    assert not image.lost.page_count


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_a_png_is(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    png = encoded(RGB, exif=exif)
    data = tiff(RGB, extratags=[(274, "H", 1, orientation)])
    np.testing.assert_array_equal(decoded(data), decoded(png))


def claiming(data, **tags):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        offsets = {file.pages.first.tags[name].valueoffset: value for name, value in tags.items()}
    changed = bytearray(data)
    for offset, value in offsets.items():
        struct.pack_into("<I", changed, offset, value)
    return bytes(changed)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (claiming(tiff(RGB), ImageWidth=60_000, ImageLength=60_000), "limit of 250,000,000 pixels"),
        (claiming(tiff(RGB, tile=(16, 16)), TileWidth=65_536, TileLength=65_536), "limit of 250,000,000 pixels"),
        (claiming(with_bands(BANDS), ImageWidth=15_000, ImageLength=15_000), "pixels of 13 bytes"),
        (claiming(tiff(RGB, compression="png"), ImageWidth=2, ImageLength=2), "larger than the image"),
        (claiming(tiff(RGB, compression="zlib"), ImageLength=200), "missing"),
        (tiff(RGB, compression="lzw")[:900], "truncated"),
        (tiff(RGB)[:900], "damaged"),
        (b"II*\0" + bytes(20), "damaged"),
        (with_bands(BANDS), "13 bands, and a grey or colour image was expected"),
    ],
    ids=["large", "tile", "bands", "strip", "strips-missing", "cut-lzw", "cut", "no-page", "13-bands"],
)
def test_a_file_that_is_past_a_limit_or_damaged_comes_with_a_reason(data, reason):
    with pytest.raises(Unreadable, match=reason):
        decoded(data)


def test_real_transparency_is_composited_on_white():
    is_clear = GREY > 200
    put_all([with_fourth_band(np.uint8(255) * ~is_clear)] * 2)
    np.testing.assert_array_equal(first_record(), np.where(is_clear[..., None], 255, RGB))


@pytest.mark.parametrize("mark", ["unassalpha", "assocalpha", "unspecified"])
def test_an_infrared_band_is_kept_however_it_is_marked(mark):
    saturated = np.full_like(GREY, 255)
    put_all([with_fourth_band(saturated, mark), *[with_fourth_band(GREY, mark)] * 2])
    np.testing.assert_array_equal(first_record(), np.dstack([RGB, saturated]))


def test_a_colour_model_leaves_out_an_infrared_band_unless_it_was_trained_on_it_as_alpha():
    image = image_codec.decode(with_fourth_band(GREY))
    np.testing.assert_array_equal(image.pixels, RGB)
    assert image.lost.flags(colour=False)["lost_bands"]
    stored_earlier = ImageSpec((20, 36, 3), "stretch", bits=16)
    faded = decoded(encoded(np.dstack([RGB, GREY])))
    np.testing.assert_array_equal(decoded(with_fourth_band(GREY), stored_earlier.decoding), faded)


def test_all_bands_are_stored_and_the_recipe_may_pick_some():
    put_all([with_bands(BANDS), tiff(BANDS, metadata={})])  # the second has a page for each row
    summary, records = converted("data")
    np.testing.assert_array_equal([record["pixels"] for record in records["train"]], [BANDS] * 2)
    assert not summary["warnings"]
    np.testing.assert_array_equal(first_record(bands=[4, 3, 2]), BANDS[..., [3, 2, 1]])


def test_records_with_bands_can_be_read_again():
    put_all([with_bands(BANDS)] * 2)
    converted("data", "once")
    np.testing.assert_array_equal(converted("once", "twice")[1]["train"][0]["pixels"], BANDS)


def test_where_only_some_images_have_a_fourth_band_the_user_is_asked():
    put_all([with_fourth_band(GREY), tiff(RGB), tiff(RGB)])
    colour, grey = readings_of_data()
    np.testing.assert_array_equal(first_record(**colour), RGB)
    np.testing.assert_array_equal(first_record(**grey), RGB[..., :1])


def test_a_pretrained_model_asks_for_bands_and_auto_takes_all():
    spec = ImageSpec((64, 64, 13), "stretch")
    with pytest.raises(Ambiguous) as asked:
        model_selection.check_bands(spec, Train(model="hf://facebook/dinov2-small"))
    settings = [reading.settings for reading in asked.value.readings]
    assert [settings[0], settings[-1]] == [{"data.bands": [4, 3, 2]}, {"train.model": "auto"}]
    assert model_selection.suggest(spec, 2, 100).model == model_selection.FAST


def test_further_pages_are_asked_about_and_each_reading_works():
    put_all([tiff(BANDS[..., 0], BANDS[..., 1])] * 2)
    stored = [first_record(**reading) for reading in readings_of_data()]
    np.testing.assert_equal(stored, [BANDS[..., :1], BANDS[..., 1:2], BANDS[..., :2]])


def test_a_stray_animation_does_not_stop_a_conversion():
    moving = encoded(RGB, "GIF", save_all=True, append_images=[Image.fromarray(255 - RGB)])
    put_all([moving, encoded(RGB), encoded(RGB, "MPO", save_all=True, append_images=[Image.fromarray(RGB)])])
    (warning,) = converted("data")[0]["warnings"]
    assert warning.startswith("1 image has several pages")


def test_a_missing_page_or_band_is_named():
    with pytest.raises(Unreadable, match=r"has 1 page, and data.page is 2"):
        decoded(tiff(RGB), Decoding(page=2))
    with pytest.raises(Unreadable, match=r"has 3 bands, and data.bands asks for band 4"):
        decoded(encoded(RGB), Decoding(bands=(4, 3, 2)))


@pytest.mark.parametrize("array", [BANDS, BANDS.transpose(2, 0, 1), BANDS[..., [7, 3, 2]]])
def test_predict_picks_the_bands_of_an_array_unless_it_has_just_those(array):
    pixels = image_inputs.decode(array, Decoding(bands=(8, 4, 3))).pixels
    np.testing.assert_array_equal(pixels, BANDS[..., [7, 3, 2]])


def test_the_served_model_picks_the_same_bands_or_refuses():
    for values in (BANDS, BANDS[..., [7, 3, 2]]):
        np.testing.assert_array_equal(image_ops.with_bands(tf.constant(values), (8, 4, 3), 3), BANDS[..., [7, 3, 2]])
    for channels in (1, 2, 3, 4):
        png = encoded(BANDS[..., :channels].squeeze())
        served = image_ops.decode(tf.constant(png), Decoding(bands=(2,)))
        np.testing.assert_array_equal(served, decoded(png, Decoding(bands=(2,))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot decode images with 13 bands"):
        image_ops.decode(tf.constant(with_bands(BANDS)), Decoding(band_count=13))
    with pytest.raises(tf.errors.InvalidArgumentError, match="takes images with 13 bands"):
        image_ops.with_channels(tf.constant(RGB), 13)


def test_every_augmentation_takes_any_number_of_bands():
    images = tf.constant(BANDS[None], tf.float32)
    for augment in image_augmentation.BUILT_IN.values():
        assert augment(images, tf.fill((1, 18), 0.3)).shape == images.shape


def test_photos_are_read_without_importing_tifffile():
    put("photo.jpg", encoded(RGB, "JPEG"))
    program = "import sys; from tfmill.modalities.image import image_codec; image_codec.read('photo.jpg');"
    assert call(sys.executable, "-c", f"{program} print({{'tifffile', 'imagecodecs'}} & set(sys.modules))") == "set()\n"


@pytest.mark.slow
def test_a_model_learns_from_the_last_of_thirteen_bands_and_predicts_for_tiffs():
    random = np.random.default_rng(0)
    for number in range(120):
        values = random.normal([2000] * 12 + [100 + 20 * (number % 2)], [300] * 12 + [5], (8, 8, 13))
        put(f"data/{'ab'[number % 2]}/{number}.tif", with_bands(values.astype(np.uint16)))
    model = tfmill.run("data", settings={"train.model": "linear", "train.epochs": 10})["model"]
    first, second, photo = tfmill.predict(model, ["data/a/0.tif", "data/b/1.tif", put("photo.png", RGB)])
    assert [first["label"], second["label"]] == ["a", "b"]
    assert "3 bands, and 13 were expected" in photo["error"]
