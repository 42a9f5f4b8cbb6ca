"""The rule by which a data set's image files become 8-bit pixels, and what decoding reports about each file."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tfmill.modalities.image.value_ranges import Usage, ValueRange

LOSSES = {  # what storing images can drop
    "lost_depth": "images have more than 8 bits per channel, and are stored with 8.",
    "lost_colour": "colour images are stored as grey; data.channels=3 keeps colour.",
    "lost_highlights": "images have values beyond the range in use, which are stored as white or black.",
    "lost_pages": "images have several pages or frames, and only the first is read; data.page chooses one.",
    "lost_bands": "images have a band beside their colours, which is left out; data.bands chooses the bands.",
}


class Decoding(NamedTuple):
    """One rule for a whole data set. The record spec stores it, so that a model's inputs are decoded alike.

    Attributes:
        bits: How many of their bits 16-bit images use, unless there are `value_ranges`.
        value_ranges: How values of more than 8 bits are scaled: one range for all bands, or one for each.
        bands: The bands to use, counted from 1. By default an image is grey or colour.
        band_count: How many bands every image has, if all are used and they are not grey or colour.
        page: The page or frame to use, counted from 1. With 0 it is the first, and others are reported as lost.
        legacy_tiffs: Whether TIFFs are read as Pillow reads them, which takes any band that is marked as alpha for
            transparency. Models whose spec was stored without this field were trained that way.
        is_preview: Whether the rule is yet to be chosen. Each image is then measured, and scaled by its own range.
    """

    bits: int = 16
    value_ranges: tuple[ValueRange, ...] = ()
    bands: tuple[int, ...] = ()
    band_count: int = 0
    page: int = 0
    legacy_tiffs: bool = False
    is_preview: bool = False

    @property
    def file_bands(self) -> int:
        """How many bands a file must have at least, or 0 if it is read as grey or colour."""
        return max(self.bands, default=self.band_count)

    @property
    def takes_plain_files(self) -> bool:
        """Whether an input is the first page of a grey or colour file, with all its channels."""
        return not self.file_bands and self.page <= 1

    @classmethod
    def restored(cls, fields: Sequence[Any]) -> Self:
        """Returns the rule from itself, or from the lists that JSON makes of it when items go to Beam's workers."""
        if isinstance(fields, cls):
            return fields
        bits, value_ranges, bands, *others = fields
        return cls(bits, tuple(map(tuple, value_ranges)), tuple(bands), *others)


DEFAULT_DECODING = Decoding()
PREVIEW = Decoding(is_preview=True)


class Lost(NamedTuple):
    """What an image file held beyond its 8-bit pixels.

    Attributes:
        depth: Whether it has more than 8 bits per channel.
        highlights: Whether some values lie beyond the range that is scaled to 8 bits.
        page_count: How many pages or frames it has, if it has several and none was chosen.
        band_count: How many bands it has, if some that are not transparency were left out unasked.
        usages: For a preview of more than 8 bits, the values that it uses. A pair of images has two.
        stored: All its bands as the file holds them, if its pixels depend on a choice of bands or on a range.
    """

    depth: bool = False
    highlights: bool = False
    page_count: int = 0
    band_count: int = 0
    usages: tuple[Usage, ...] = ()
    stored: np.ndarray | None = None

    def joined(self, other: "Lost") -> "Lost":
        """Returns what was lost from either of two images, such as an input and its target."""
        return Lost(
            self.depth or other.depth,
            self.highlights or other.highlights,
            max(self.page_count, other.page_count),
            max(self.band_count, other.band_count),
            self.usages + other.usages,
        )

    def flags(self, colour: bool) -> dict[str, int]:
        """Returns 1 or 0 for each key of LOSSES. `colour` says whether a colour image is stored as grey."""
        return {
            "lost_depth": int(self.depth),
            "lost_colour": int(colour),
            "lost_highlights": int(self.highlights),
            "lost_pages": int(self.page_count > 0),
            "lost_bands": int(self.band_count > 0),
        }
