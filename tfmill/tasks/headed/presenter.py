"""Shows examples as their input does."""

from collections.abc import Callable

import numpy as np

from tfmill.modalities.blocks import Card, Gallery
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs.kinds import input_of
from tfmill.tasks.inputs.layout import J
from tfmill.tasks.presenter import Facts, Presenter

_PICTURES, _CLIPS = 24, 8  # in a gallery; a clip takes far more room in the file


class Showing(Presenter[J]):
    def __init__(self, layout: J) -> None:
        super().__init__(layout)
        self.input = input_of(layout)
        self.FILE_INPUT, self.SAMPLE_FILE = self.input.FILE_INPUT, self.input.SAMPLE_FILE
        self.CARDS = self.CARDS if layout.picture_bits() else _CLIPS

    def facts(self, records: Records) -> Facts:
        return self.input.facts(records.everything)

    def blank(self, records: Records) -> list[str]:
        return self.input.blank(records.everything)

    def card(self, record: bytes, caption: list[str]) -> Card:
        return self.input.card(record, caption)

    def gallery(
        self, title: str, note: str, examples: Examples, rows: np.ndarray, caption: Callable[[int], list[str]]
    ) -> Gallery:
        """Of the first of these rows."""
        shown = examples.take(rows[: _PICTURES if self.layout.picture_bits() else _CLIPS])
        captions = ([*caption(at), source] for at, source in zip(rows, shown.column("source"), strict=False))
        return Gallery(title, list(map(self.card, shown.read(), captions)), note)
