"""Character and word error rates: all edits over the length of all transcripts."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfmill.base import counted, figures
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks.scorer import LUCK, Columns, Defect, Metric, Scorer, luck_of_gains, trivial
from tfmill.tasks.transcription.layout import Clips

_MOST_WRONG = 0.5  # of the words
_SHUFFLES = 10
_CONSTANTS = 20  # of the most common transcripts are tried as the answer to everything


class Scores(Scorer[Clips]):
    def score(self, outputs: Outputs, examples: Examples, owner: Clips) -> Columns:
        return compare([answer.decode() for answer in outputs["transcript"]], examples.column("transcript").tolist())

    def metrics(self) -> dict[str, Metric]:
        return {
            name: Metric(functools.partial(rate, name), 0.01, False, functools.partial(_length, name))
            for name in ("cer", "wer")
        }

    def beats_trivial(self, columns: Columns) -> Check:
        baselines = _edits_of_baselines(columns["heard"].tolist(), columns["said"].tolist())
        strongest_first = sorted(baselines, key=lambda title: baselines[title].sum())
        unbeaten = [one for one in strongest_first if luck_of_gains(baselines[one] - columns["cer_edits"]) > LUCK]
        title, count = (unbeaten or strongest_first)[0], len(columns["heard"])
        ours, theirs = rate("cer", columns), baselines[title].sum() / _length("cer", columns)
        said = f"cer {figures.share(ours, count)}", f"{title} ({theirs:.2f})"
        return trivial(not unbeaten, *said, f" on {counted(count, 'clips')}")

    def defects(self, columns: Columns) -> Iterator[Defect]:
        if (wrong := rate("wer", columns)) > _MOST_WRONG:
            bound = math.ceil(wrong * 20) / 20
            yield Defect(f"it gets most words wrong (wer {wrong:.2f})", f"gate.max.wer={bound:g}")

    def right_answers(self, columns: Columns) -> np.ndarray:
        return np.unique(columns["said"], return_inverse=True)[1]


def _edits_of_baselines(heard: list[str], said: list[str]) -> dict[str, np.ndarray]:
    """By title, each clip's character edits for the answers that ignore the sound."""

    def edits(answers: Sequence[str]) -> np.ndarray:
        return np.array(list(map(Levenshtein.distance, answers, said)))

    random = np.random.default_rng(0)
    shuffles = ([heard[at] for at in random.permutation(len(heard))] for _ in range(_SHUFFLES))
    constants = (edits([text] * len(said)) for text, _ in Counter(said).most_common(_CONSTANTS))
    return {
        "an empty transcript": edits([""] * len(said)),
        "one transcript for all clips": min(constants, key=np.sum),
        "its own transcripts, shuffled": np.mean(list(map(edits, shuffles)), 0),
    }


def compare(heard: Sequence[str], said: Sequence[str]) -> Columns:
    columns: Columns = {"heard": np.array(heard, str), "said": np.array(said, str)}
    for name, units in (("cer", list), ("wer", str.split)):
        pairs = [(units(ours), units(theirs)) for ours, theirs in zip(heard, said, strict=True)]
        columns[f"{name}_edits"] = np.array([Levenshtein.distance(*pair) for pair in pairs])
        columns[f"{name}_length"] = np.array([len(theirs) for _, theirs in pairs])
    return columns


def rate(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_edits"].sum() / _length(name, columns))


def _length(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_length"].sum())
