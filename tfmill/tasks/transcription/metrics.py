"""Character and word error rates: all edits over the length of all transcripts."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from tfmill.base import counted, number_format
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.store.records import Examples
from tfmill.store.results import Check
from tfmill.tasks import significance
from tfmill.tasks.metrics import Columns, Defect, Metric, Metrics
from tfmill.tasks.transcription.target import TranscriptionTarget

UNTOUCHED = "untouched_transcript"  # what the pretrained model writes by itself, which `examples` adds for the gate
_UNITS: dict[str, Callable[[str], list[str]]] = {"cer": list, "wer": str.split}
_HIGHEST_USABLE_WER = 0.5
_SHUFFLES = 10
_CONSTANTS_TRIED = 20  # of the most common transcripts, as the prediction for everything


class TranscriptionMetrics(Metrics[Any, TranscriptionTarget]):
    """Its columns are `hypothesis` and `reference`, and for each metric the edits and the reference's length."""

    def score(self, outputs: Outputs, examples: Examples, model_target: TranscriptionTarget) -> Columns:
        references = examples.column("transcript").tolist()
        columns = compare([text.decode() for text in outputs["transcript"]], references)
        if UNTOUCHED in outputs:
            untouched = compare([text.decode() for text in outputs[UNTOUCHED]], references)
            columns |= {f"untouched_{name}_edits": untouched[f"{name}_edits"] for name in _UNITS}
        return columns

    def untouched_baseline(self, columns: Columns) -> Columns | None:
        edits = {name.removeprefix("untouched_"): columns[name] for name in columns if name.startswith("untouched_")}
        return columns | edits if edits else None

    def definitions(self) -> dict[str, Metric]:
        return {
            name: Metric(
                functools.partial(error_rate, name),
                0.01,
                higher_is_better=False,
                trials=functools.partial(_total_length, name),
            )
            for name in _UNITS
        }

    def beats_baseline(self, columns: Columns) -> Check:
        baselines = _baseline_edits(columns["hypothesis"].tolist(), columns["reference"].tolist())
        gains = {title: edits - columns["cer_edits"] for title, edits in baselines.items()}
        title, passed = significance.hardest_baseline(gains)
        count = len(columns["reference"])
        return significance.baseline_check(
            passed,
            f"cer {number_format.fraction(error_rate('cer', columns), count)}",
            f"{title} ({baselines[title].sum() / _total_length('cer', columns):.2f})",
            f" on {counted(count, 'clips')}",
        )

    def defects(self, columns: Columns) -> Iterator[Defect]:
        wer = error_rate("wer", columns)
        if wer > _HIGHEST_USABLE_WER:
            yield Defect(f"it gets most words wrong (wer {wer:.2f})", f"gate.max.wer={math.ceil(wer * 20) / 20:g}")

    def target_ids(self, columns: Columns) -> np.ndarray:
        return np.unique(columns["reference"], return_inverse=True)[1]


def compare(hypotheses: Sequence[str], references: Sequence[str]) -> Columns:
    columns: Columns = {"hypothesis": np.array(hypotheses, str), "reference": np.array(references, str)}
    for name, split in _UNITS.items():
        pairs = list(zip(map(split, hypotheses), map(split, references), strict=True))
        columns[f"{name}_edits"] = np.array([Levenshtein.distance(*pair) for pair in pairs])
        columns[f"{name}_length"] = np.array([len(reference) for _, reference in pairs])
    return columns


def error_rate(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_edits"].sum() / _total_length(name, columns))


def _total_length(name: str, columns: Columns) -> float:
    return float(columns[f"{name}_length"].sum())


def _baseline_edits(hypotheses: list[str], references: list[str]) -> dict[str, np.ndarray]:
    """By title, each clip's character edits for the predictions that ignore the audio."""

    def edits(texts: Sequence[str]) -> np.ndarray:
        return np.array(list(map(Levenshtein.distance, texts, references)))

    random = np.random.default_rng(0)
    shuffles = ([hypotheses[row] for row in random.permutation(len(hypotheses))] for _ in range(_SHUFFLES))
    constants = (edits([text] * len(references)) for text, _ in Counter(references).most_common(_CONSTANTS_TRIED))
    return {
        "an empty transcript": edits([""] * len(references)),
        "one transcript for all clips": min(constants, key=np.sum),
        "its own transcripts, shuffled": np.mean(list(map(edits, shuffles)), 0),
    }
