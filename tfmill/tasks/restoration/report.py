"""What the report shows of a restoration model."""

from collections.abc import Iterator

import numpy as np

from tfmill.modalities.image.pair_spec import ImagePairSpec
from tfmill.tasks.blocks import Block, Card, Gallery
from tfmill.tasks.report import Report, Results
from tfmill.tasks.restoration.target import RestorationTarget

_SHOWN = 4


class RestorationReport(Report[ImagePairSpec, RestorationTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        worst_first = np.argsort(results.columns["psnr"], kind="stable")
        yield self._gallery("Best", results, worst_first[::-1][:_SHOWN])
        yield self._gallery("Worst", results, worst_first[:_SHOWN])

    def _gallery(self, title: str, results: Results, chosen: np.ndarray) -> Gallery:
        columns = results.columns
        cards = []
        for row, record in zip(chosen, results.examples.read(chosen), strict=True):
            image, target = self.spec.input.pair(record)
            restored = results.model("tensor", {"pixels": image[None]})["pixels"][0]
            gain = f"{columns['input_psnr'][row]:.2f} dB to {columns['psnr'][row]:.2f} dB"
            caption = [gain, results.examples.column("source")[row]]
            cards.append(Card(caption, self.spec.input.preview_of(image, restored, target).images))
        return Gallery(title, cards, "Input, output and target; of larger images, the middle.")
