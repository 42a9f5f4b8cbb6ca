"""Images of more than 8 bits are scaled by one range for the data set, which keeps both its texture and its objects."""

import tomllib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfmill
from tests.making import by_source, converted, encoded, put
from tfmill.api import starting
from tfmill.config.settings import Data
from tfmill.data.formats.base import Annotation, Item, Sample, Scan, read_image
from tfmill.data.records import image_decoding
from tfmill.modalities.image import image_codec, image_inputs, image_ops, range_choice, rasters, value_ranges
from tfmill.modalities.image.decoding import PREVIEW, Decoding
from tfmill.modalities.image.image_spec import ImageSpec
from tfmill.modalities.image.range_choice import Scaling


def frames(mean=29_300, deviation=50, dtype=np.uint16, bands=1, count=20):
    return np.random.default_rng(0).normal(mean, deviation, (count, 24, 24, bands)).astype(dtype)


def chosen(images, is_colour=False, no_data=None):
    return range_choice.choose([value_ranges.measure(image, is_colour, no_data) for image in images])


def eight_bits(images, no_data=None):
    decoding = Decoding(*chosen(images, no_data=no_data), band_count=images.shape[-1])
    return np.stack([rasters.to_pixels(rasters.Raster(image, 1, no_data=no_data), decoding)[0] for image in images])


def levels(image):
    return len(np.unique(image))


@pytest.mark.parametrize(
    "images",
    [
        frames(),
        frames(-1000, 50, np.int16),
        frames(4e9, 50, np.uint32),
        frames(293.15, 0.01, np.float32),
        frames(0.002, 0.0001, np.float64),
    ],
    ids=lambda images: images.dtype.name,
)
def test_a_narrow_range_of_any_type_keeps_its_contrast_and_is_not_clipped(images):
    pixels = eight_bits(images)
    assert min(map(levels, pixels)) > 90
    assert 0 < pixels.min() < pixels.max() < 255


@pytest.mark.parametrize("in_images", [1, 20])
@pytest.mark.parametrize("value", [60_000, 65_535])
def test_a_hot_pixel_hardly_changes_the_others(in_images, value):
    for images in (frames(), frames(2000, 500)):
        clean = eight_bits(images).astype(int)
        images[:in_images, 5, 7] = value
        assert np.abs(eight_bits(images) - clean)[:, 6:].max() <= 5


@pytest.mark.parametrize("side", [1, 2, 5])
def test_small_bright_objects_keep_their_brightness_and_the_background_its_texture(side):
    images = frames()
    images[0:8:2, :side, :side] = 40_000
    images[1:8:2, :side, :side] = 50_000
    pixels = eight_bits(images).astype(int)
    background = pixels[10]
    assert background.max() + 40 < pixels[0, 0, 0, 0] < pixels[1, 0, 0, 0] - 40 < 255 - 40
    assert levels(background) > 70


def test_an_object_in_a_single_image_is_not_clipped():
    images = frames()
    images[3, :2, :2] = 33_000
    assert 200 < eight_bits(images)[3, 0, 0, 0] < 255


@pytest.mark.parametrize(
    ("dtype", "fill", "no_data"),
    [(np.uint16, 0, None), (np.int16, -9999, -9999), (np.float32, np.nan, None), (np.float32, -3.4e38, None)],
)
def test_a_border_without_data_is_black_and_leaves_the_scene_its_contrast(dtype, fill, no_data):
    images = frames(dtype=dtype)
    images[:, :8] = fill
    pixels = eight_bits(images, no_data)
    assert not pixels[:, :8].any()
    assert min(map(levels, pixels)) > 70


def test_a_faint_band_keeps_its_contrast_beside_bright_ones():
    images = frames(np.array([1500, 2000, 120, 1800]), np.array([300, 300, 20, 300]), bands=4)
    assert levels(eight_bits(images)[0, ..., 2]) > 60


def test_red_green_and_blue_share_a_range():
    assert len(chosen(frames(np.array([1300, 1500, 1700]), 20, bands=3), is_colour=True).value_ranges) == 1


def test_data_that_the_plain_rule_resolves_is_not_stretched():
    assert chosen(frames(2000, 400)) == Scaling(12)
    assert chosen(frames(0.5, 0.1, np.float32)) == Scaling(16)
    assert chosen(frames(59_000, 700, bands=3), is_colour=True) == Scaling(16)


@pytest.mark.parametrize("value", [0, 7, 65_535])
def test_blank_images_are_read(value):
    assert levels(eight_bits(np.full((3, 1, 4, 1), value, np.uint16))) == 1


@pytest.mark.parametrize(
    ("channels", "decoding"),
    [
        (1, Decoding(value_ranges=((29_000, 29_400, 40_000),))),
        (2, Decoding(value_ranges=((29_000, 29_400),))),
        (4, Decoding(value_ranges=((29_200, 29_300), (29_000, 29_400), (29_250, 29_900)), bands=(4, 1, 3))),
    ],
)
def test_the_served_decoder_scales_a_png_as_conversion_does(channels, decoding):
    png = tf.io.encode_png(frames(bands=channels)[0])
    expected = image_codec.with_channels(image_codec.decode(png.numpy(), decoding).pixels, 3)
    assert levels(expected) > 20
    np.testing.assert_array_equal(image_ops.with_channels(image_ops.decode(png, decoding), 3), expected)


@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32])
def test_an_array_is_scaled_by_the_models_range(dtype):
    array = np.array([[29_000, 29_051, 29_255]], dtype)
    pixels = image_inputs.decode(array, Decoding(value_ranges=((29_000, 29_255),))).pixels
    assert pixels.ravel().tolist() == [0, 51, 255]


def test_init_writes_the_range_that_conversion_chooses_and_the_recipe_may_set_another():
    images = frames(count=4)
    images[0, :2, :2] = 40_000
    for number, image in enumerate(images):
        put(f"data/train/{'ab'[number % 2]}/{number}.png", encoded(image[..., 0]))
    starting.write(tfmill.load_recipe("data"), set(), "recipe.toml", force=False)
    written = tomllib.loads(Path("recipe.toml").read_text())["data"]["value_range"]
    assert len(written) == 3
    np.testing.assert_equal(converted("data", value_range=written)[1], converted("data")[1])
    pixels = by_source(converted("data", value_range=[29_200, 29_455])[1])["train/b/1.png"]["pixels"]
    np.testing.assert_array_equal(pixels, (images[1].astype(int) - 29_200).clip(0, 255))


def test_a_served_model_keeps_its_rule_and_the_user_learns_of_a_better_one():
    file = str(put("a.png", encoded(frames()[0, ..., 0])))
    scan = Scan(Annotation.CLASS, [Item("a.png", "", "a", file)], read_image)
    served = ImageSpec((24, 24, 1), "stretch", bits=16)
    samples = [Sample(*image_codec.read(file, PREVIEW))]
    data = image_decoding.choose(scan, samples, Data(), served)
    assert scan.items[0].decoding == served.decoding
    assert ImageSpec.plan(samples, data, served) == served
    assert "set data.value_range=[29" in scan.notes[0]
