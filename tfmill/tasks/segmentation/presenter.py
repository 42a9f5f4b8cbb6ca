"""What is shown of a segmenter and its data: masks laid over their photos."""

from collections.abc import Iterator

import numpy as np

from tfmill.modalities.blocks import Block, Card, Gallery, Table, picture
from tfmill.modalities.image import image_codec, mask_codec
from tfmill.store.records import Examples, Records
from tfmill.tasks.headed.presenter import Showing
from tfmill.tasks.presenter import Facts
from tfmill.tasks.scorer import Columns, rows
from tfmill.tasks.segmentation.layout import Masks
from tfmill.tasks.segmentation.scorer import miou
from tfmill.tasks.serving import Model

_COLOURS = {  # by id, from 1 and then round again
    "red": (255, 40, 40),
    "blue": (40, 120, 255),
    "yellow": (255, 220, 0),
    "green": (0, 200, 80),
    "purple": (190, 60, 255),
    "cyan": (0, 230, 230),
    "orange": (255, 140, 0),
    "pink": (255, 130, 190),
}
_SHOWN, _SIDE = 6, 256


class Results(Showing[Masks]):
    def facts(self, records: Records) -> Facts:
        areas = self.layout.areas(records.everything).sum(0)
        shares = (float(f"{area / max(areas.sum(), 1):.3g}") for area in areas)
        return {**super().facts(records), "pixel_shares": dict(zip(self.layout.classes, shares, strict=True))}

    def card(self, record: bytes, caption: list[str]) -> Card:
        return Card(caption, [picture(laid_over(self.layout.pixels(record), self.layout.small_mask(record)), _SIDE)])

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        shows = columns["hit"] + columns["missed"] > 0
        table, shown = [], shows.sum(0)
        for at, name in enumerate(self.layout.classes):
            if f"iou.{name}" in details:
                scores = (f"{details[f'{kind}.{name}']:.2f}" for kind in ("iou", "recall", "precision"))
                table.append(
                    [name, list(_COLOURS)[(at - 1) % len(_COLOURS)] if at else "none", f"{shown[at]:,}", *scores]
                )
        yield Table(
            "Scores by class", ["Class", "Colour", "Pictures", "IoU", "Recall", "Precision"], table, "Of pixels."
        )

        each = np.array([miou(rows(columns, np.array([at]))) for at in range(len(examples))])
        order, has_more = np.argsort(each, kind="stable"), shows.sum(1) > 1
        for title, chosen in (("Worst", order[:_SHOWN]), ("Best", order[has_more[order]][::-1][:_SHOWN])):
            cards = []
            for at, record in zip(chosen, examples.read(chosen), strict=True):
                pixels = self.layout.pixels(record)
                both = self.layout.small_mask(record), model("tensor", {"pixels": pixels[None]})["mask"][0]
                views = [picture(one, _SIDE) for one in (pixels, *(laid_over(pixels, mask) for mask in both))]
                cards.append(Card([f"miou {each[at]:.2f}", examples.column("source")[at]], views))
            yield Gallery(title, cards, "The photo, its mask, and the model's answer.")


def laid_over(pixels: image_codec.Pixels, mask: mask_codec.Ids) -> image_codec.Pixels:
    """The first class is left as it is, and ignored pixels are whitened."""
    tints = np.resize(np.roll(list(_COLOURS.values()), 1, 0), (256, 3))
    tints[mask_codec.IGNORED] = 255
    pixels = image_codec.with_channels(pixels, 3)
    return np.asarray(np.where(mask[..., None] > 0, (pixels + tints[mask]) // 2, pixels), np.uint8)
