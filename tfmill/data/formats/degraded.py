"""Clean images alone: the inputs are made from them, by the degradation that the recipe names."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import xxhash
from PIL import Image

from tfmill.base import Unreadable, text
from tfmill.data.formats import splits
from tfmill.data.formats.base import Data, Item, Sample, Scan, Tree
from tfmill.io import files
from tfmill.modalities.image import image_codec, strips


class Degraded:
    LOOKS_LIKE: ClassVar = "clean images in any folders, with data.noise or data.downscale set"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(data.noise or data.downscale) and bool(tree.pictures)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        roles = {name: tree.roles.of(name.rpartition("/")[0]) for name in tree.pictures}
        split_of = splits.settle(roles.values())
        items = [Item(text.clean(name), split_of[role], "", tree.file(name)) for name, role in roles.items()]
        scan = Scan("restoration", items, _Degrade(data.noise or 0, data.downscale or 1), heeded=("noise", "downscale"))
        scan.labels_from, scan.splits_from = "the images themselves, whose inputs are made", "the folders' names"
        return scan


@dataclass(frozen=True)
class _Degrade:
    noise: float
    downscale: int

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        clean = image_codec.read(item.file, item.bits)
        height, width = (side // self.downscale for side in clean.pixels.shape[:2])
        if not height or not width:
            raise Unreadable(f"it is too small to shrink {self.downscale} times")
        target = clean.pixels[: height * self.downscale, : width * self.downscale]
        target = np.ascontiguousarray(target[..., :1] if image_codec.is_grey(target) else target)
        given = image_codec.resized(target, (height, width), Image.Resampling.BICUBIC)
        if self.noise:  # seeded by the content, so that every run and every worker makes the same input
            random = np.random.default_rng(xxhash.xxh3_64_intdigest(target.data))
            given = _with_noise(given, self.noise, random)
        return Sample(given, clean.format, clean.lost, target)


def _with_noise(pixels: image_codec.Pixels, deviation: float, random: np.random.Generator) -> image_codec.Pixels:
    def noisy(rows: slice) -> image_codec.Pixels:
        values = pixels[rows] + deviation * random.standard_normal(pixels[rows].shape, np.float32)
        return np.asarray(np.rint(values).clip(0, 255), np.uint8)

    return strips.joined(noisy, pixels.shape)
