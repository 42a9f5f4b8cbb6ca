import numpy as np
from PIL import Image

from tests.making import noise
from tfmill.modalities import thumbnails


def test_a_thumbnail_does_not_depend_on_its_neighbours():
    sizes = [(32, 32, 3)] * 400 + [(28, 28, 1)] * 3 + [(90, 70, 3)] * 3 + [(1, 50, 1), (700, 600, 3), (700, 600, 3)]
    images = [noise(seed, size) for seed, size in enumerate(sizes)]
    for pixels, thumbnail in zip(images, thumbnails.of_images(images), strict=True):
        method = Image.Resampling.BOX if min(pixels.shape[:2]) > 32 else Image.Resampling.BILINEAR
        alone = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("L")
        assert np.array_equal(thumbnail, alone.resize((32, 32), method))
