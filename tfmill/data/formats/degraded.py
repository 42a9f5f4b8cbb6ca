"""Restoration from clean images alone: the inputs are made from them, by the degradation that the recipe names."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import xxhash
from PIL import Image

from tfmill.base import Unreadable, text
from tfmill.data.formats import splits
from tfmill.data.formats.annotations import Annotation
from tfmill.data.formats.base import Data, Item, Sample, Scan, Tree
from tfmill.data.formats.file_names import folder_of
from tfmill.io import files
from tfmill.modalities.image import image_codec, strips


class DegradedImages:
    """The source for data.format=clean."""

    LOOKS_LIKE: ClassVar = "clean images in any folders, with data.noise or data.downscale set"

    def claims(self, tree: Tree, data: Data) -> bool:
        return bool(data.noise or data.downscale) and bool(tree.images)

    def scan(self, tree: Tree, data: Data, scratch: Path) -> Scan:
        roles = {name: tree.roles.of(folder_of(name)) for name in tree.images}
        split_of = splits.split_by_role(roles.values())
        return Scan(
            annotation=Annotation.IMAGE,
            items=[
                Item(text.normalize_name(name), split_of[role], "", tree.file(name)) for name, role in roles.items()
            ],
            reader=_DegradingReader(data.noise or 0, data.downscale or 1),
            labels_from="the images themselves, whose inputs are made",
            splits_from="the folders' names",
            heeded=("noise", "downscale"),
        )


@dataclass(frozen=True)
class _DegradingReader:
    """Reads the target, and makes the input from it by bicubic downscaling and then Gaussian noise."""

    noise: float  # the standard deviation, in levels of 0 to 255
    downscale: int

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        clean = image_codec.read(item.file, item.decoding)
        height = clean.pixels.shape[0] // self.downscale
        width = clean.pixels.shape[1] // self.downscale
        if not height or not width:
            raise Unreadable(f"it is too small to shrink {self.downscale} times")
        target = clean.pixels[: height * self.downscale, : width * self.downscale]
        target = np.ascontiguousarray(target[..., :1] if image_codec.is_grey(target) else target)
        degraded = image_codec.resized(target, (height, width), Image.Resampling.BICUBIC)
        if self.noise:
            seed = xxhash.xxh3_64_intdigest(target.data)  # so that every run and every worker makes the same input
            degraded = _add_noise(degraded, self.noise, np.random.default_rng(seed))
        return Sample(degraded, clean.format, clean.lost, target)


def _add_noise(pixels: image_codec.Pixels, standard_deviation: float, rng: np.random.Generator) -> image_codec.Pixels:
    def noisy_strip(rows: slice) -> image_codec.Pixels:
        noise = standard_deviation * rng.standard_normal(pixels[rows].shape, np.float32)
        return np.asarray(np.rint(pixels[rows] + noise).clip(0, 255), np.uint8)

    return strips.joined(noisy_strip, pixels.shape)
