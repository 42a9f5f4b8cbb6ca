"""Runs an exported format on held-out examples, or on made-up ones, and holds it against the SavedModel."""

import functools
from pathlib import Path

import numpy as np

from tfmill.base import InputError, counted, events, figures
from tfmill.evaluation import scoring
from tfmill.io import files
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.serving import exports
from tfmill.serving.exports.base import Portable
from tfmill.store.records import Examples
from tfmill.store.results import Check, CheckedExport, Exported
from tfmill.tasks.metrics import measure
from tfmill.tasks.model import PortableSpec
from tfmill.tasks.task import BoundTask

_AGREEMENT = 0.999
_BYTES_PER_EXAMPLE = 4096  # larger examples are checked in smaller numbers
_MADE_UP_ERROR = {False: 0.001, True: 0.1}  # by whether the format is lossy
Answered = list[tuple[Examples, Outputs]]


class Original:
    """The SavedModel. It answers once for all formats that are checked on as many examples."""

    def __init__(self, served: SavedModelSession, task: BoundTask, portable: PortableSpec, held_out: Examples) -> None:
        @functools.cache
        def answers(most: int) -> tuple[Answered, dict[str, float]]:
            examples = held_out.sample(most, max(2**23, most * _BYTES_PER_EXAMPLE))
            answered = list(scoring.answers(served, examples, "Asking the SavedModel"))
            return answered, self._measure(answered)

        self._task, self._serving, self._scorer, self._answers = task, portable, task.metrics, answers

    def compare(self, name: str, folder: Path, metric: str) -> CheckedExport:
        format, serving = exports.FORMATS.get(name), self._serving
        (ours, reference), theirs, agreed = self._answers(format.most_examples), Answered(), []
        outputs = format.run(
            folder, (self._task.spec.input.values(record)[None] for batch, _ in ours for record in batch.read())
        )
        with events.listener().progress(f"Checking {name}", count := sum(len(batch) for batch, _ in ours)) as advance:
            for batch, expected in ours:
                given = [next(outputs, np.array(np.nan)) for _ in range(len(batch))]
                if not all(np.isfinite(one).all() for one in given):
                    raise InputError(f"As {name}, the model answers NaN or not at all. Do without that format.")
                each = list(map(serving.to_outputs, given))
                shared = [key for key in expected if key in each[0]]  # an export has no `unsure`
                theirs.append((batch, {key: np.concatenate([one[key] for one in each]) for key in shared}))
                agreed += serving.same_predictions(expected, theirs[-1][1])
                advance(len(batch))
        agreement, metrics = float(np.mean(agreed)), self._measure(theirs)
        score = f"{metric} {figures.share(metrics[metric], count)}"
        if format.is_lossy:
            definition = self._scorer.definitions()[metric]
            allowed = max(
                definition.quantization_tolerance or definition.tolerance, 1 / count
            )  # one example must not decide
            sign = definition.sign
            passed = (loss := sign * (reference[metric] - metrics[metric])) <= allowed + 1e-9
            text = f"{score} against the SavedModel's {figures.share(reference[metric], count)}"
            text += f" (loses {max(0.0, loss):.2g}, and may lose {allowed:.2g})"
        else:
            passed = agreement >= _AGREEMENT
            text = f"the SavedModel's answer on {agreement:.2%} (at least {_AGREEMENT:.1%}), {score}"
        return _checked(name, folder, passed, f"{counted(count, 'examples')}: {text}", count, agreement, metrics)

    def _measure(self, answered: Answered) -> dict[str, float]:
        return measure(self._scorer, scoring.columns(answered, self._task.spec, self._scorer))


def on_made_up(name: str, folder: Path, model: Portable, task: BoundTask, serving: PortableSpec) -> CheckedExport:
    """Without labels there is no score to compare, so the outputs themselves must be close."""
    format, inputs = (
        exports.FORMATS.get(name),
        list(task.modality.synthetic_inputs(model.shape)),
    )
    ours = [np.asarray(model.function(pixels.astype(np.float32))) for pixels in inputs]
    theirs = list(format.run(folder, inputs))
    if [one.shape for one in ours] != [one.shape for one in theirs]:
        raise InputError(f"As {name}, the model answers in another shape, or not at all. Do without that format.")
    expected, given = (np.concatenate([one.ravel() for one in side]) for side in (ours, theirs))
    error, allowed = np.linalg.norm(given - expected) / np.linalg.norm(expected), _MADE_UP_ERROR[format.is_lossy]
    each = (serving.same_predictions(*map(serving.to_outputs, pair)) for pair in zip(ours, theirs, strict=True))
    text = f"{len(inputs)} made-up {task.spec.input.NOUN}: "
    text += f"its outputs are {error:.2%} off the SavedModel's (at most {allowed:.1%})"
    return _checked(name, folder, bool(error <= allowed), text, len(inputs), float(np.mean(list(each))), {})


def _checked(
    name: str, folder: Path, passed: bool, text: str, count: int, agreement: float, metrics: dict[str, float]
) -> CheckedExport:
    inner = exports.FORMATS.get(name).file
    top, file = folder / inner.partition("/")[0], f"{Exported.FOLDER}/{inner}"
    size = sum(one.stat().st_size for one in (files.below(top).values() if top.is_dir() else [top]))
    check = Check(name, passed, f"{name}, {size / 1e6:.2f} MB, on {text}")
    return CheckedExport(file=file, bytes=size, examples=count, agreement=agreement, metrics=metrics, check=check)
