"""Small data for anomaly detection: a woven surface, on which a defect is a plain square."""

from pathlib import Path

import numpy as np

from tests.making import put

QUICK = {"train.model": "pixels", "data.image_size": 64}
LEVELS = {"hole": 0, "glare": 255}


def part(random, kind="good", size=(64, 64)):
    """An image, and the mask of its defect."""
    rows, columns = np.indices(size)
    weave = 15 * np.sin(columns * np.pi / 4 + random.uniform(0, 7)) + 15 * np.sin(
        rows * np.pi / 4 + random.uniform(0, 7)
    )
    shading = random.normal(0, 6, (size[0] // 8 + 1, size[1] // 8 + 1))[rows // 8, columns // 8]
    pixels = (128 + weave + shading + random.normal(0, 4, size)).astype(np.uint8)
    mask = np.zeros(size, np.uint8)
    if kind in LEVELS:
        top, left = (random.integers(4, side - 18) for side in size)
        pixels[top : top + 14, left : left + 14], mask[top : top + 14, left : left + 14] = LEVELS[kind], 255
    return pixels, mask


def parts(folder, count, kind="good", seed=0):
    random = np.random.default_rng([seed, *folder.encode()])
    for number in range(count):
        put(f"{folder}/{number}.png", part(random, kind)[0])
    return Path(folder)


def inspected(root="data", good=60, size=(64, 64)):
    """In MVTec AD's layout."""
    random = np.random.default_rng(0)
    for split, kind, count in (
        ("train", "good", good),
        ("test", "good", 20),
        ("test", "hole", 8),
        ("test", "glare", 8),
    ):
        for number in range(count):
            pixels, mask = part(random, kind, size)
            put(f"{root}/{split}/{kind}/{number}.png", pixels)
            if mask.any():
                put(f"{root}/ground_truth/{kind}/{number}_mask.png", mask)
    return Path(root)
