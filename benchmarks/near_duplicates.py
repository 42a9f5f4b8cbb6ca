"""Measures how many near-duplicates tfmill finds in CIFAR-10: planted ones, and real ones in its test set."""

import argparse
import csv
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import tfmill
from benchmarks import cifar_files
from benchmarks.measuring import print_row

_COPIES_PER_EDIT = 200
_UNTOUCHED = 5000  # training images that are held out as they are
_SIDE = 32
_RANDOM = np.random.default_rng(1)


def _recompress(image: Image.Image) -> Image.Image:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=50)
    return Image.open(stream)


def _shift(image: Image.Image, down: int, right: int) -> Image.Image:
    padded = np.pad(image, [(down, 0), (right, 0), (0, 0)], "edge")
    return Image.fromarray(padded[:_SIDE, :_SIDE])


def _brighten(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def _crop(image: Image.Image) -> Image.Image:
    side = _RANDOM.uniform(0.75, 0.95) * _SIDE
    left, top = _RANDOM.uniform(0, _SIDE - side, 2)
    return image.resize((_SIDE, _SIDE), box=(left, top, left + side, top + side))


def _recolour(image: Image.Image) -> Image.Image:
    permuted = np.asarray(image)[..., _RANDOM.permutation(3)]
    scaled = permuted * _RANDOM.uniform(0.7, 1.2, 3)
    return Image.fromarray(scaled.clip(0, 255).astype(np.uint8))


def _relight(image: Image.Image) -> Image.Image:
    """Applies a random gamma, and a random gradient of brightness."""
    down, across = _RANDOM.uniform(-0.4, 0.4, (2, 1, 1)) * np.linspace(-1, 1, _SIDE)[:, None]
    gain = 1 + down[:, None] + across
    gamma = _RANDOM.uniform(0.6, 1.6)
    pixels = (np.asarray(image) / 255) ** gamma * gain
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


_EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG at quality 50": _recompress,
    "resized to 24 and back": lambda image: image.resize((24, 24)).resize((_SIDE, _SIDE)),
    "shifted by 1": lambda image: _shift(image, 0, 1),
    "shifted by 2 and 2": lambda image: _shift(image, 2, 2),
    "brightened by 20%": lambda image: _brighten(image, 1.2),
    "shifted, brightened and recompressed": lambda image: _recompress(_brighten(_shift(image, 1, 2), 1.1)),
    "cropped to 75 to 95%": _crop,
    "mirrored": ImageOps.mirror,
    "recoloured": _recolour,
    "relit": _relight,
    "all four, and recompressed": lambda image: _recompress(_relight(_recolour(ImageOps.mirror(_crop(image))))),
}


def _held_out_row(leak: Mapping[str, Any]) -> int:
    return int(leak["eval"].partition("#")[2])


def find_planted(data: Path) -> None:
    """Holds out edited copies of training images, and prints the fraction of each edit that is found."""
    images, labels = cifar_files.load(data)
    edits = [edit for edit in _EDITS.values() for _ in range(_COPIES_PER_EDIT)]
    copies = np.stack([np.asarray(edit(Image.fromarray(images[row]))) for row, edit in enumerate(edits)])
    train = (images[:-_UNTOUCHED], labels[:-_UNTOUCHED])
    held_out_images = np.concatenate([copies, images[-_UNTOUCHED:]])
    held_out_labels = np.concatenate([labels[: len(copies)], labels[-_UNTOUCHED:]])

    leaks = tfmill.check((train, (held_out_images, held_out_labels)))["leaks"]
    flagged_rows = np.array([_held_out_row(leak) for leak in leaks])
    for index, title in enumerate(_EDITS):
        count = np.count_nonzero(flagged_rows // _COPIES_PER_EDIT == index)
        print_row(title, f"{count / _COPIES_PER_EDIT:.1%}")
    count = np.count_nonzero(flagged_rows >= len(copies))
    print_row("untouched, which includes CIFAR-10's own near-duplicates", f"{count / _UNTOUCHED:.1%}")


def find_real(data: Path, cifair_list: Path) -> None:
    """Prints how many of the test images in ciFAIR's list are found."""
    flagged_rows = {_held_out_row(leak) for leak in tfmill.check(data)["leaks"]}
    print_row("flagged in the test set", len(flagged_rows))
    pairs = list(csv.DictReader(cifair_list.read_text().splitlines()))
    for judgment, title in (("1", "ciFAIR's near-duplicates"), ("2", "ciFAIR's very similar images")):
        listed_rows = {int(pair["TestID"]) for pair in pairs if pair["Judgment"] == judgment}
        print_row(title, f"{len(listed_rows & flagged_rows)} of {len(listed_rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder cifar-10-batches-bin")
    parser.add_argument("cifair_list", type=Path, nargs="?", help="ciFAIR's duplicates_cifar10.csv, for the real ones")
    arguments = parser.parse_args()
    find_planted(arguments.data)
    if arguments.cifair_list:
        find_real(arguments.data, arguments.cifair_list)


if __name__ == "__main__":
    main()
