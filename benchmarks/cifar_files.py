"""CIFAR-10 in the other forms and sizes that the benchmarks need."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def load(data: Path, pattern: str = "data_batch_*.bin") -> tuple[NDArray[Any], NDArray[Any]]:
    rows = np.concatenate([np.fromfile(file, np.uint8).reshape(-1, 3073) for file in sorted(data.glob(pattern))])
    return rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, 0]


def as_png(data: Path, out: Path) -> None:
    for split, pattern in (("train", "data_batch_*.bin"), ("test", "test_batch.bin")):
        for number, (pixels, label) in enumerate(zip(*load(data, pattern), strict=True)):
            (out / split / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(out / split / str(label) / f"{number}.png")


def as_photos(data: Path, out: Path, count: int, size: tuple[int, int]) -> None:
    for number, (pixels, label) in enumerate(zip(*(array[:count] for array in load(data)), strict=True)):
        (out / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize(size).save(out / str(label) / f"{number}.jpg")


def tenfold(data: Path, out: Path) -> None:
    """Each image ten times, rolled sideways by another amount, so that none is a copy."""
    out.mkdir()
    for pattern, name in (("data_batch_*.bin", "data_batch_1.bin"), ("test_batch.bin", "test_batch.bin")):
        pixels, labels = load(data, pattern)
        with (out / name).open("wb") as stream:
            for shift in range(10):
                planes = np.roll(pixels, 3 * shift, 2).transpose(0, 3, 1, 2).reshape(len(labels), -1)
                np.column_stack([labels, planes]).tofile(stream)
