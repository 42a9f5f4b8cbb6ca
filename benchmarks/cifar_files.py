"""Reads CIFAR-10's binary files, and writes them in the other forms and sizes that the benchmarks need."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

TRAIN_FILES = "data_batch_*.bin"
TEST_FILE = "test_batch.bin"
RECORD_BYTES = 1 + 3 * 32 * 32  # the label, and then the three colour planes
_PHOTO_COUNT = 20_000
_PHOTO_SIZE = (224, 224)


def load(data: Path, pattern: str = TRAIN_FILES) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the images, as count x 32 x 32 x 3, and the labels in the files that match the pattern."""
    batches = [np.fromfile(file, np.uint8).reshape(-1, RECORD_BYTES) for file in sorted(data.glob(pattern))]
    records = np.concatenate(batches)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return images, records[:, 0]


def write_png(data: Path, out: Path) -> None:
    """Writes every image as SPLIT/CLASS/NUMBER.png."""
    for split, pattern in (("train", TRAIN_FILES), ("test", TEST_FILE)):
        images, labels = load(data, pattern)
        for number, (pixels, label) in enumerate(zip(images, labels, strict=True)):
            _save(Image.fromarray(pixels), out / split / str(label) / f"{number}.png")


def write_photos(data: Path, out: Path) -> None:
    """Writes the first 20,000 training images as JPEG files of 224x224, in class folders."""
    images, labels = load(data)
    for number, pixels in enumerate(images[:_PHOTO_COUNT]):
        _save(Image.fromarray(pixels).resize(_PHOTO_SIZE), out / str(labels[number]) / f"{number}.jpg")


def write_tenfold(data: Path, out: Path) -> None:
    """Writes each image ten times, rolled sideways by different amounts so that none is a copy."""
    out.mkdir()
    for pattern, name in ((TRAIN_FILES, "data_batch_1.bin"), (TEST_FILE, TEST_FILE)):
        images, labels = load(data, pattern)
        with (out / name).open("wb") as stream:
            for shift in range(10):
                rolled = np.roll(images, 3 * shift, axis=2)
                planes = rolled.transpose(0, 3, 1, 2).reshape(len(labels), -1)
                np.column_stack([labels, planes]).tofile(stream)


def _save(image: Image.Image, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)


def main() -> None:
    writers = {"png": write_png, "photos": write_photos, "tenfold": write_tenfold}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("form", choices=writers)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("out", type=Path, help="a new folder")
    arguments = parser.parse_args()
    writers[arguments.form](arguments.data, arguments.out)


if __name__ == "__main__":
    main()
