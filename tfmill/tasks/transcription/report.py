"""What the report shows of a transcription model."""

import difflib
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfmill.tasks.blocks import Block
from tfmill.tasks.report import Report, Results, gallery
from tfmill.tasks.transcription.target import TranscriptionTarget


class TranscriptionReport(Report[Any, TranscriptionTarget]):
    def results(self, results: Results) -> Iterator[Block]:
        columns = results.columns
        references = columns["reference"].tolist()
        hypotheses = columns["hypothesis"].tolist()
        error_rates = columns["cer_edits"] / columns["cer_length"]
        worst_first = np.argsort(-error_rates, kind="stable")[: np.count_nonzero(error_rates)]

        def caption(row: int) -> list[str]:
            return [f"said: {references[row]}", f"heard: {hypotheses[row]}"]

        note = "Struck out: said and not heard. Underlined: heard and not said."
        worst = gallery(self, "Worst transcripts", note, results.examples, worst_first, caption)
        cards = [
            card._replace(marked=differences(references[row], hypotheses[row]))
            for card, row in zip(worst.cards, worst_first, strict=False)
        ]
        yield worst._replace(cards=cards)


def differences(reference: str, hypothesis: str) -> list[tuple[str, str]]:
    """The two texts merged, as pieces that are each the same, missed or added."""
    pieces = []
    matcher = difflib.SequenceMatcher(None, reference, hypothesis, autojunk=False)
    for operation, start, end, other_start, other_end in matcher.get_opcodes():
        if operation == "equal":
            pieces.append(("same", reference[start:end]))
        else:
            pieces += [("missed", reference[start:end]), ("added", hypothesis[other_start:other_end])]
    return [(kind, text) for kind, text in pieces if text]
