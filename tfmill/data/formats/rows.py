"""Reads images that are stored as raw rows of one size in a file, as in CIFAR's binaries and in arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmill.data.formats.base import Item, Sample
from tfmill.io import files
from tfmill.modalities.image import image_codec
from tfmill.modalities.image.raw_images import RawImages


@dataclass(frozen=True)
class RowReader(RawImages):
    """The `ItemReader` for items whose `offset` is the first byte of a raw image."""

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        return self.sample(slices.read(item.file, item.offset, self.size), item.decoding)

    def pixels(self, items: Sequence[Item], slices: files.Slices) -> image_codec.Pixels:
        """Reads many items as one batch. This is valid only if the rows `are_pixels`."""
        rows = [slices.read(item.file, item.offset, self.size) for item in items]
        return self._arranged(b"".join(rows), len(items))
