"""Runs an exported format on held-out examples, and holds it against the SavedModel."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from tfmill.core import exports
from tfmill.core.base import InputError, counted, events, figures, files
from tfmill.core.evaluation import scoring
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Outputs, Served
from tfmill.core.store.results import Check, CheckedExport, Exported
from tfmill.core.tasks.scorer import Scorer
from tfmill.core.tasks.serving import Convertible

_AGREEMENT = 0.999
_BYTES_PER_EXAMPLE = 4096  # larger examples are checked in smaller numbers
Answered = list[tuple[Examples, Outputs]]


class Original:
    """The SavedModel. It answers once for all formats that are checked on as many examples."""

    def __init__(self, served: Served, serving: Convertible[Any], scorer: Scorer[Any], held_out: Examples) -> None:
        @functools.cache
        def answers(most: int) -> tuple[Answered, dict[str, float]]:
            examples = held_out.sample(most, max(2**23, most * _BYTES_PER_EXAMPLE))
            answered = list(scoring.answers(served, examples, "Asking the SavedModel"))
            return answered, self._measure(answered)

        self._serving, self._scorer, self._answers = serving, scorer, answers

    def compare(self, name: str, folder: Path, metric: str) -> CheckedExport:
        format, serving = exports.FORMATS.get(name), self._serving
        (ours, reference), theirs, agreed = self._answers(format.most_examples), Answered(), []
        outputs = format.run(folder, (serving.pixels(record) for batch, _ in ours for record in batch.read()))
        with events.listener().progress(f"Checking {name}", count := sum(len(batch) for batch, _ in ours)) as advance:
            for batch, expected in ours:
                given = [next(outputs, np.array(np.nan)) for _ in range(len(batch))]
                if not all(np.isfinite(one).all() for one in given):
                    raise InputError(f"As {name}, the model answers NaN or not at all. Take it out of export.formats.")
                each = list(map(serving.from_portable, given))
                shared = [key for key in expected if key in each[0]]  # an export has no `unsure`
                theirs.append((batch, {key: np.concatenate([one[key] for one in each]) for key in shared}))
                agreed += serving.same_answers(expected, theirs[-1][1])
                advance(len(batch))
        agreement, metrics = float(np.mean(agreed)), self._measure(theirs)
        score = f"{metric} {figures.share(metrics[metric], count)}"
        if format.is_lossy:
            allowed = max(serving.QUANTIZATION_LOSS[metric], 1 / count)  # one example must not decide
            sign = 1 if self._scorer.metrics()[metric].higher_is_better else -1
            passed = (loss := sign * (reference[metric] - metrics[metric])) <= allowed + 1e-9
            text = f"{score} against the SavedModel's {figures.share(reference[metric], count)}"
            text += f" (loses {max(0.0, loss):.2g}, and may lose {allowed:.2g})"
        else:
            passed = agreement >= _AGREEMENT
            text = f"the SavedModel's answer on {agreement:.2%} (at least {_AGREEMENT:.1%}), {score}"
        top, file = folder / format.file.partition("/")[0], f"{Exported.FOLDER}/{format.file}"
        size = sum(one.stat().st_size for one in (files.below(top).values() if top.is_dir() else [top]))
        check = Check(name, passed, f"{name}, {size / 1e6:.2f} MB, on {counted(count, 'examples')}: {text}")
        return CheckedExport(file=file, bytes=size, examples=count, agreement=agreement, metrics=metrics, check=check)

    def _measure(self, answered: Answered) -> dict[str, float]:
        return scoring.measure(self._scorer, scoring.columns(answered, self._scorer.layout, self._scorer))
