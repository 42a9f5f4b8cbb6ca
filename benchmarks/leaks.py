"""How many near-duplicates are found in CIFAR-10: planted ones within its training set, and real ones in its test set.

Arguments: the folder cifar-10-batches-bin, and for the real ones ciFAIR's duplicates_cifar10.csv.
"""

import csv
import io
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import tfmill
from benchmarks import cifar_files
from benchmarks.measuring import row

_EACH, _HELD_OUT = 200, 5000
_RANDOM = np.random.default_rng(1)


def recompressed(image: Image.Image) -> Image.Image:
    image.save(stream := io.BytesIO(), "JPEG", quality=50)
    return Image.open(stream)


def shifted(down: int, right: int) -> Callable[[Image.Image], Image.Image]:
    return lambda image: Image.fromarray(np.pad(image, [(down, 0), (right, 0), (0, 0)], "edge")[:32, :32])


def cropped(image: Image.Image) -> Image.Image:
    side = _RANDOM.uniform(0.75, 0.95) * 32
    left, top = _RANDOM.uniform(0, 32 - side, 2)
    return image.resize((32, 32), box=(left, top, left + side, top + side))


def recoloured(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)[..., _RANDOM.permutation(3)] * _RANDOM.uniform(0.7, 1.2, 3)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def relit(image: Image.Image) -> Image.Image:
    down, across = _RANDOM.uniform(-0.4, 0.4, (2, 1, 1)) * np.linspace(-1, 1, 32)[:, None]
    pixels = (np.asarray(image) / 255) ** _RANDOM.uniform(0.6, 1.6) * (1 + down[:, None] + across)
    return Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG at quality 50": recompressed,
    "resized to 24 and back": lambda image: image.resize((24, 24)).resize((32, 32)),
    "shifted by 1": shifted(0, 1),
    "shifted by 2 and 2": shifted(2, 2),
    "brightened by 20%": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "shifted, brightened and recompressed": lambda image: recompressed(
        ImageEnhance.Brightness(shifted(1, 2)(image)).enhance(1.1)
    ),
    "cropped to 75 to 95%": cropped,
    "mirrored": ImageOps.mirror,
    "recoloured": recoloured,
    "relit": relit,
    "all four, and recompressed": lambda image: recompressed(relit(recoloured(ImageOps.mirror(cropped(image))))),
}


def planted(data: Path) -> None:
    pixels, labels = cifar_files.load(data)
    changes = [change for change in CHANGES.values() for _ in range(_EACH)]
    copies = np.stack([np.asarray(change(Image.fromarray(one))) for change, one in zip(changes, pixels, strict=False)])
    held_out = (
        np.concatenate([copies, pixels[-_HELD_OUT:]]),
        np.concatenate([labels[: len(copies)], labels[-_HELD_OUT:]]),
    )
    leaks = tfmill.check(((pixels[:-_HELD_OUT], labels[:-_HELD_OUT]), held_out))["leaks"]
    rows = np.array([int(leak["eval"].partition("#")[2]) for leak in leaks])
    for at, title in enumerate(CHANGES):
        row(title, f"{np.count_nonzero(rows // _EACH == at) / _EACH:.1%}")
    row(
        "untouched, which includes CIFAR-10's own near-duplicates",
        f"{np.count_nonzero(rows >= len(copies)) / _HELD_OUT:.1%}",
    )


def real(data: Path, listed: Path) -> None:
    found = {leak["eval"].partition("#")[2] for leak in tfmill.check(data)["leaks"]}
    pairs = list(csv.DictReader(listed.read_text().splitlines()))
    row("flagged in the test set", str(len(found)))
    for judgment, title in (("1", "ciFAIR's near duplicates"), ("2", "ciFAIR's very similar images")):
        wanted = {pair["TestID"] for pair in pairs if pair["Judgment"] == judgment}
        row(title, f"{len(wanted & found)} of {len(wanted)}")


if __name__ == "__main__":
    planted(Path(sys.argv[1]))
    if sys.argv[2:]:
        real(*map(Path, sys.argv[1:]))
