"""The names under which `mask_orientation` imports `formats.orientation`."""

from tfmill.data.formats.orientation import UPRIGHT, read_header, swaps_sides
from tfmill.modalities.image.rasters import upright as applied

__all__ = ["UPRIGHT", "applied", "read_header", "swaps_sides"]
