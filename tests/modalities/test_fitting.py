"""Conversion resizes without TensorFlow, and must store what a served model's graph computes."""

import numpy as np
import pytest

from tfmill.modalities.image import fitting, image_ops


@pytest.mark.parametrize("how", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(("given", "wanted"), [(3, 3), (1, 3), (3, 1), (5, 5)])
def test_conversion_gives_the_pixels_of_the_served_graph(how, given, wanted):
    random = np.random.default_rng(0)
    shape = (24, 34, wanted)
    sizes = [(1, 1), (24, 34), (24, 50), (48, 68), (36, 51), (2, 300), *random.integers(2, 300, (20, 2)).tolist()]
    for size in sizes:
        pixels = random.integers(0, 256, (*size, given), np.uint8)
        np.testing.assert_array_equal(fitting.fit(pixels, shape, how), image_ops.fit(pixels[None], shape, how)[0])


def test_a_photo_that_is_resized_in_strips_gives_them_too():
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1500, 3), np.uint8)
    pixels[:300] = 255
    expected = image_ops.fit(pixels[None], (512, 683, 3), "stretch")[0]
    np.testing.assert_array_equal(fitting.fit(pixels, (512, 683, 3), "stretch"), expected)
