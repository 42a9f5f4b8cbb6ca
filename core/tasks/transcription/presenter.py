"""What is shown of a transcriber and its data."""

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tfmill.core.formats.blocks import Block, Card, Gallery, sound
from tfmill.core.formats.records import Examples, Records
from tfmill.core.tasks.presenter import Facts, Presenter, tally
from tfmill.core.tasks.scorer import Columns
from tfmill.core.tasks.serving import Model
from tfmill.core.tasks.transcription.layout import Clips

_SILENT = 0.001  # of full scale: -60 dB
_SHOWN = 10


class Sounds(Presenter[Clips]):
    LABEL: ClassVar = "transcript"
    FILE_INPUT: ClassVar = "audio_bytes"
    SAMPLE_FILE: ClassVar = "clip.wav"
    CARDS: ClassVar = 4

    def facts(self, records: Records) -> Facts:
        clips, seconds = records.everything, records.everything.column("seconds")
        low, high = seconds.min(), seconds.max()
        figures = {"shortest": low, "median": np.median(seconds), "longest": high, "total": seconds.sum()}
        return {
            "seconds": {name: round(float(value), 2) for name, value in figures.items()},
            "rates": tally(clips.column("source_rate")),
            "formats": tally(clips.column("format")),
            "alphabet": dict(sorted(Counter("".join(clips.column("transcript"))).items())),
        }

    def blank(self, records: Records) -> list[str]:
        return list(records.everything.column("source")[records.everything.column("peak") < _SILENT])

    def card(self, record: bytes, caption: list[str]) -> Card:
        return Card(caption, sound=sound(self.layout.decode(record)[0], self.layout.rate))

    def results(self, examples: Examples, columns: Columns, details: dict[str, float], model: Model) -> Iterator[Block]:
        rates = columns["cer_edits"] / columns["cer_length"]
        chosen, cards = np.argsort(-rates, kind="stable")[: min(_SHOWN, np.count_nonzero(rates))], []
        for at, record in zip(chosen, examples.read(chosen), strict=True):
            said, heard = examples.column("transcript")[at], str(columns["heard"][at])
            card = self.card(record, [f"said: {said}", f"heard: {heard}", examples.column("source")[at]])
            cards.append(card._replace(marked=marked(said, heard)))
        yield Gallery("Worst transcripts", cards, "Struck out: said and not heard. Underlined: heard and not said.")


def marked(said: str, heard: str) -> list[tuple[str, str]]:
    parts = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, said, heard, autojunk=False).get_opcodes():
        parts += [("same", said[a:b])] if kind == "equal" else [("missed", said[a:b]), ("added", heard[c:d])]
    return [part for part in parts if part[1]]
