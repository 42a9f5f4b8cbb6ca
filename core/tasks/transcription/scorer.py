"""Character and word error rates: all edits over the length of all transcripts."""

import functools
from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfmill.core.base import counted, figures
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Outputs
from tfmill.core.store.results import Check
from tfmill.core.tasks.scorer import LUCK, Columns, Metric, Scorer, luck_of_gains, trivial
from tfmill.core.tasks.transcription.layout import Clips


class Scores(Scorer[Clips]):
    def score(self, outputs: Outputs, examples: Examples, owner: Clips) -> Columns:
        return compare([answer.decode() for answer in outputs["transcript"]], examples.column("transcript").tolist())

    def metrics(self) -> dict[str, Metric]:
        return {
            name: Metric(functools.partial(rate, name), 0.01, False, functools.partial(_length, name))
            for name in ("cer", "wer")
        }

    def beats_trivial(self, columns: Columns) -> Check:
        passed = luck_of_gains(columns["cer_length"] - columns["cer_edits"]) <= LUCK
        doubt = f" on {counted(len(columns['heard']), 'clips')}"
        return trivial(
            passed,
            f"cer {figures.share(rate('cer', columns), len(columns['heard']))}",
            "an empty transcript's 1.0",
            doubt,
        )


def compare(heard: Sequence[str], said: Sequence[str]) -> Columns:
    columns: Columns = {"heard": np.array(heard, str)}
    for name, units in (("cer", list), ("wer", str.split)):
        pairs = [(units(ours), units(theirs)) for ours, theirs in zip(heard, said, strict=True)]
        columns[f"{name}_edits"] = np.array([Levenshtein.distance(*pair) for pair in pairs])
        columns[f"{name}_length"] = np.array([len(theirs) for _, theirs in pairs])
    return columns


def rate(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_edits"].sum() / _length(name, columns))


def _length(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_length"].sum())
