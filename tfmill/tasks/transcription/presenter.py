"""What is shown of a transcriber and its data."""

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from tfmill.modalities.blocks import Block, Card, Gallery, sound
from tfmill.store.records import Examples, Records
from tfmill.tasks.inputs import facts
from tfmill.tasks.presenter import Facts, Presenter
from tfmill.tasks.scorer import Columns
from tfmill.tasks.serving import Model
from tfmill.tasks.transcription.layout import Clips

_SHOWN = 10


class Sounds(Presenter[Clips]):
    LABEL: ClassVar = "transcript"
    FILE_INPUT = "audio_bytes"
    SAMPLE_FILE = "clip.wav"
    CARDS = 4

    def facts(self, records: Records) -> Facts:
        alphabet = dict(sorted(Counter("".join(records.everything.column("transcript"))).items()))
        return facts.of_clips(records.everything) | {"alphabet": alphabet}

    def blank(self, records: Records) -> list[str]:
        return facts.silent(records.everything)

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
