"""How many planted near copies are found, within CIFAR-10's training set. Argument: the folder cifar-10-batches-bin."""

import io
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

import tfmill
from benchmarks import cifar_files
from benchmarks.measuring import row

_EACH, _HELD_OUT = 200, 5000


def recompressed(image: Image.Image) -> Image.Image:
    image.save(stream := io.BytesIO(), "JPEG", quality=50)
    return Image.open(stream)


def shifted(down: int, right: int) -> Callable[[Image.Image], Image.Image]:
    return lambda image: Image.fromarray(np.pad(image, [(down, 0), (right, 0), (0, 0)], "edge")[:32, :32])


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG at quality 50": recompressed,
    "resized to 24 and back": lambda image: image.resize((24, 24)).resize((32, 32)),
    "shifted by 1": shifted(0, 1),
    "shifted by 2 and 2": shifted(2, 2),
    "brightened by 20%": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "shifted, brightened and recompressed": lambda image: recompressed(
        ImageEnhance.Brightness(shifted(1, 2)(image)).enhance(1.1)
    ),
}


def main(data: Path) -> None:
    pixels, labels = cifar_files.load(data)
    changes = [change for change in CHANGES.values() for _ in range(_EACH)]
    planted = np.stack([np.asarray(change(Image.fromarray(one))) for change, one in zip(changes, pixels, strict=False)])
    held_out = (
        np.concatenate([planted, pixels[-_HELD_OUT:]]),
        np.concatenate([labels[: len(planted)], labels[-_HELD_OUT:]]),
    )
    leaks = tfmill.check(((pixels[:-_HELD_OUT], labels[:-_HELD_OUT]), held_out))["leaks"]
    rows = np.array([int(leak["eval"].partition("#")[2]) for leak in leaks])
    for at, title in enumerate(CHANGES):
        row(title, f"{np.count_nonzero(rows // _EACH == at) / _EACH:.1%}")
    row(
        "untouched, which includes CIFAR-10's own near copies",
        f"{np.count_nonzero(rows >= len(planted)) / _HELD_OUT:.1%}",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
