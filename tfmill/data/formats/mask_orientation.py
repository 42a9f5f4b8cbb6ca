"""Masks of photos that EXIF turns. Some tools draw on the upright photo, and others on its stored pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmill.base import Unreadable, counted
from tfmill.base.questions import Ambiguous, Reading
from tfmill.data.formats import orientation
from tfmill.data.formats.base import Data, Item, ItemReader, Sample
from tfmill.data.formats.heuristics import image_stats
from tfmill.io import files
from tfmill.modalities.image import rasters

_STORED = "stored"
_UPRIGHT = "upright"


@dataclass(frozen=True)
class TurningReader:
    """Reads an image and its mask with another reader, and turns the mask if it was drawn on the stored pixels."""

    mask_reader: ItemReader
    drawn_on: str  # for the masks whose size does not tell

    def __call__(self, item: Item, slices: files.Slices) -> Sample:
        sample = self.mask_reader(item, slices)
        assert sample.mask is not None
        turn = _turn_of_photo_alone(item)
        if (_told_by_sizes(sample, turn) or self.drawn_on) == _UPRIGHT:
            return sample
        return sample._replace(mask=np.ascontiguousarray(rasters.upright(sample.mask, turn)))


def fitting_reader(items: Sequence[Item], mask_reader: ItemReader, data: Data) -> ItemReader:
    """Returns a reader whose masks fit the upright photos.

    A quarter turn of an oblong photo shows in the sizes. A half turn, a mirror image or a square photo does not, and
    there the other masks or data.mask_orientation decide.

    Raises:
        Ambiguous: If neither does.
    """
    turns = dict(zip(items, files.map_concurrently(_turn_of_photo_alone, items, items[0].file), strict=True))
    turned = [item for item, turn in turns.items() if turn != orientation.UPRIGHT]
    if not turned:
        return mask_reader
    if data.mask_orientation:
        return TurningReader(mask_reader, data.mask_orientation)
    quarter_turned = {item.source: item for item in turned if orientation.swaps_sides(turns[item])}
    untold = [item for item in turned if item.source not in quarter_turned]
    told = set()
    with files.Slices() as slices:
        for item in map(quarter_turned.__getitem__, image_stats.stable_sample(quarter_turned)):
            try:
                drawn_on = _told_by_sizes(mask_reader(item, slices), turns[item])
            except Unreadable:  # the conversion will report it
                continue
            if drawn_on:
                told.add(drawn_on)
            else:
                untold.append(item)
    if len(told) == 1 or not untold:
        return TurningReader(mask_reader, max(told, default=_UPRIGHT))
    raise Ambiguous(
        f"EXIF turns {counted(len(turned), 'photos')}, and not the masks. For {untold[0].source}, the sizes do not "
        "tell which way up its mask was drawn. Compare the two in an image viewer.",
        [
            Reading("masks that fit their photos in the viewer", {"data.mask_orientation": _UPRIGHT}),
            Reading("masks that look turned or mirrored there", {"data.mask_orientation": _STORED}),
        ],
    )


def _turn_of_photo_alone(item: Item) -> int:
    """A mask that has an orientation of its own is turned by that."""
    turn = orientation.read_header(item.file).orientation if item.target else orientation.UPRIGHT
    if turn == orientation.UPRIGHT or orientation.read_header(item.target).orientation != orientation.UPRIGHT:
        return orientation.UPRIGHT
    return turn


def _told_by_sizes(sample: Sample, turn: int) -> str | None:
    assert sample.mask is not None
    height, width = sample.values.shape[:2]
    mask_height, mask_width = sample.mask.shape
    if not orientation.swaps_sides(turn) or height == width or mask_height == mask_width:
        return None
    return _UPRIGHT if (height > width) == (mask_height > mask_width) else _STORED
