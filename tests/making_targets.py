"""Small data for multi-label, regression, segmentation and audio. Each is in data/, with a table that has a camera column."""

from pathlib import Path

import numpy as np

from tests.making import put, sound, table

TINTS = {"red": (150, 0, 0), "green": (0, 150, 0), "blue": (0, 0, 150)}
PITCHES = {"hum": 200, "beep": 900, "hiss": 2500}
COUNTS = (("train", 160), ("test", 40))


def _ground(random, size=(16, 16)):
    return random.integers(0, 70, (*size, 3))


def _listed(title, make, suffix="png", counts=COUNTS, seed=0):
    random, rows = np.random.default_rng(seed), []
    for split, count in counts:
        for at in range(count):
            content, label = make(random, f"{split}{at}")
            put(f"data/in/{split}{at}.{suffix}", content)
            rows.append((f"in/{split}{at}.{suffix}", label, split, ("north", "south")[at % 2]))
    table("labels.csv", f"path,{title},split,camera", rows)
    return Path("data")


def tagged(**options):
    """A spot of each tag's colour, anywhere."""

    def make(random, name):
        pixels, tags = _ground(random), [tag for tag in TINTS if random.random() < 0.4]
        for tag in tags:
            row, column = random.integers(0, 12, 2)
            pixels[row : row + 4, column : column + 4] += TINTS[tag]
        return pixels.astype(np.uint8), " ".join(tags)

    return _listed("tags", make, **options)


def slanted(angle, random):
    rows, columns = np.indices((16, 16)) - 7.5
    line = np.exp(-((columns * np.cos(angle) - rows * np.sin(angle)) ** 2) / 3)
    return (_ground(random) + 180 * line[..., None]).astype(np.uint8)


def measured(**options):
    """A line's slant, in an awkward unit."""

    def make(random, name):
        angle = random.uniform(-0.7, 0.7)
        return slanted(angle, random), f"{5e6 + 1e3 * angle:.2f}"

    return _listed("label", make, **options)


def marked(random, size):
    """A photo, and its mask of ids with an ignored first row."""
    pixels, mask = _ground(random, size), np.zeros(size, np.uint8)
    for at, tint in enumerate(("red", "blue"), 1):
        row, column = (random.integers(2, side - 12) for side in size)
        pixels[row : row + 10, column : column + 10], mask[row : row + 10, column : column + 10] = TINTS[tint], at
    mask[0] = 255
    return pixels.astype(np.uint8), mask


def masked(counts=(("train", 40), ("test", 24)), seed=0):
    def make(random, name):
        pixels, mask = marked(random, (32, 32) if len(name) % 2 else (40, 36))
        put(f"data/drawn/{name}.png", mask)
        return pixels, f"drawn/{name}.png"

    return _listed("mask", make, counts=counts, seed=seed)


def tone(pitch, random, rate=8000):
    times = np.arange(int(rate * random.uniform(0.15, 0.25))) / rate
    return 0.4 * np.sin(2 * np.pi * pitch * random.uniform(0.95, 1.05) * times) + random.normal(0, 0.01, len(times))


def sounded(counts=(("train", 60), ("test", 30))):
    def make(random, name):
        label = random.choice(list(PITCHES))
        return sound(tone(PITCHES[label], random)), label

    return _listed("label", make, "wav", counts)
