"""What is shown of a restorer and its data."""

from collections.abc import Iterator

import numpy as np

from tfmill.modalities.blocks import Block, Card, Gallery, picture
from tfmill.modalities.image.image_codec import Pixels
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs import facts
from tfmill.tasks.presenter import Facts, Presenter
from tfmill.tasks.restoration.layout import Pairs
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model

_SIDE = 192  # shrinking would hide noise and blur, so the middle is shown at full resolution
_SHOWN = 4


class Pictures(Presenter[Pairs]):
    CARDS = 6

    def facts(self, records: Records) -> Facts:
        return facts.of_pictures(records.everything)

    def card(self, record: bytes, caption: list[str]) -> Card:
        return self._card(caption, *self.layout.decode(record))

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        order = np.argsort(columns["psnr"], kind="stable")
        for title, chosen in (("Best", order[::-1][:_SHOWN]), ("Worst", order[:_SHOWN])):
            cards = []
            for at, record in zip(chosen, examples.read(chosen), strict=True):
                given, target = self.layout.decode(record)
                gain = f"{columns['input_psnr'][at]:.2f} dB to {columns['psnr'][at]:.2f} dB"
                caption = [gain, examples.column("source")[at]]
                cards.append(self._card(caption, given, model("tensor", {"pixels": given[None]})["pixels"][0], target))
            yield Gallery(title, cards, "Input, output and target; of larger images, the middle.")

    def _card(self, caption: list[str], given: Pixels, *larger: Pixels) -> Card:
        side = _SIDE // self.layout.scale
        top, left = (max(0, (size - side) // 2) for size in given.shape[:2])
        scaled = zip((given, *larger), (1, *[self.layout.scale] * len(larger)), strict=True)
        middles = (pixels[top * n : (top + side) * n, left * n : (left + side) * n] for pixels, n in scaled)
        return Card(caption, [picture(middle, _SIDE) for middle in middles])
