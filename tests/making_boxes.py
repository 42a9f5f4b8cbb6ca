"""Small data for detection: red and blue blocks on dark noise."""

from pathlib import Path

import numpy as np

from tests.making import put, table

TINTS = {"red": (230, 20, 20), "blue": (20, 20, 230)}
QUICK = {"train.model": "convnet", "train.preset": "quick", "data.image_size": 64}


def blocks(random, size=(64, 64), count=2, cell=32):
    """An image, and the class and edges of each block. Each lies in a cell of its own."""
    pixels = random.integers(0, 70, (*size, 3), np.uint8)
    grid = [side // cell for side in size]
    objects = []
    for place in random.choice(np.prod(grid), count, replace=False):
        sides = random.integers(12, 22, 2)
        top, left = (cell * np.array(np.unravel_index(place, grid)) + random.integers(0, cell - sides)).tolist()
        bottom, right = np.add(sides, (top, left)).tolist()
        name = str(random.choice(list(TINTS)))
        pixels[top:bottom, left:right] = TINTS[name]
        objects.append((name, left, top, right, bottom))
    return pixels, objects


def boxed(counts=(("train", 60), ("test", 24)), seed=0, size=(64, 64), most=3):
    """In data/, with a table that has a camera column. Some images show nothing."""
    random = np.random.default_rng(seed)
    rows = []
    for split, count in counts:
        for number in range(count):
            name = f"in/{split}{number}.png"
            pixels, objects = blocks(random, size, most - number % 4)
            put(f"data/{name}", pixels)
            rows += [(name, *one, split, ("north", "south")[number % 2]) for one in objects or [("",) * 5]]
    table("boxes.csv", "path,label,xmin,ymin,xmax,ymax,split,camera", rows)
    return Path("data")


def painted(pixels, name):
    """The edges of the pixels that have a class's colour, more or less."""
    is_painted = np.abs(np.asarray(pixels, float) - TINTS[name]).sum(-1) < 110
    rows, columns = (np.flatnonzero(is_painted.any(axis)) for axis in (1, 0))
    return [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1] if len(rows) else None
