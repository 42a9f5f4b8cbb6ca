"""Chooses how a data set's images are decoded, from a sample of them and from the served model."""

import dataclasses

from tfmill.config.settings import Data
from tfmill.data.formats.base import Scan
from tfmill.modalities.image import image_planning
from tfmill.modalities.sample import Sample
from tfmill.modalities.spec import InputSpec


def choose(scan: Scan, samples: list[Sample], data: Data, remembered: InputSpec | None) -> Data:
    """Gives the scan's items their decoding, in place, and returns the settings with that choice in them."""
    depth = image_planning.choose_bit_depth(samples, data.bits, remembered)
    scan.notes += depth.notes
    if depth.bits != image_planning.FULL_DEPTH:
        scan.guessed["data.bits"] = depth.bits
        scan.items = [item._replace(decoding=depth.bits) for item in scan.items]
    return dataclasses.replace(data, bits=depth.bits)
