"""Checks that an exported format predicts what the SavedModel does, on held-out examples or on synthetic inputs."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfmill.base import InputError, counted, events, number_format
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

_MIN_AGREEMENT = 0.999  # of a lossless format
_BYTES_PER_EXAMPLE = 4096  # larger examples are checked in smaller numbers
_MIN_SAMPLE_BYTES = 2**23
# The relative error that the outputs may have on synthetic inputs.
_LOSSLESS_ERROR = 0.001
_LOSSY_ERROR = 0.1

BatchOutputs = list[tuple[Examples, Outputs]]


class _Reference(NamedTuple):
    """What the SavedModel gives on a sample of the examples."""

    batches: BatchOutputs
    metrics: dict[str, float]


class ParityChecker:
    """Compares formats with the SavedModel, which runs once for all formats that are checked on as many examples.

    Args:
        session: The SavedModel.
        task: Bound to the examples' record spec.
        portable_spec: Says what a format's output tensor means.
        held_out: The examples to take a sample from.
    """

    def __init__(
        self, session: SavedModelSession, task: BoundTask, portable_spec: PortableSpec, held_out: Examples
    ) -> None:
        self._session = session
        self._task = task
        self._portable_spec = portable_spec
        self._held_out = held_out
        self._references: dict[int, _Reference] = {}  # by the most examples that a format is checked on

    def compare(self, name: str, folder: Path, metric: str) -> CheckedExport:
        """Runs the format `name`, which lies in `folder`, in its own runtime.

        A lossless format passes if nearly all of its predictions agree. A lossy one passes if it loses little of
        `metric`.

        Raises:
            InputError: The format gives NaN, or fewer outputs than inputs.
        """
        export_format = exports.FORMATS.get(name)
        reference = self._reference(export_format.most_examples)
        count = sum(len(batch) for batch, _ in reference.batches)
        exported_batches, agreements = self._run_format(name, folder, reference.batches, count)
        agreement = float(np.mean(agreements))
        metrics = self._measure(exported_batches)
        score = f"{metric} {number_format.fraction(metrics[metric], count)}"
        if export_format.is_lossy:
            definition = self._task.metrics.definitions()[metric]
            tolerance = definition.quantization_tolerance or definition.tolerance
            allowed_loss = max(tolerance, 1 / count)  # one example must not decide
            loss = definition.sign * (reference.metrics[metric] - metrics[metric])
            passed = loss <= allowed_loss + 1e-9
            text = f"{score} against the SavedModel's {number_format.fraction(reference.metrics[metric], count)}"
            text += f" (loses {max(0.0, loss):.2g}, and may lose {allowed_loss:.2g})"
        else:
            passed = agreement >= _MIN_AGREEMENT
            text = f"the SavedModel's prediction on {agreement:.2%} (at least {_MIN_AGREEMENT:.1%}), {score}"
        return _result(name, folder, passed, f"{counted(count, 'examples')}: {text}", count, agreement, metrics)

    def _reference(self, max_examples: int) -> _Reference:
        if max_examples not in self._references:
            max_bytes = max(_MIN_SAMPLE_BYTES, max_examples * _BYTES_PER_EXAMPLE)
            examples = self._held_out.sample(max_examples, max_bytes)
            batches = list(scoring.predict(self._session, examples, "Running the SavedModel", self._requests))
            self._references[max_examples] = _Reference(batches, self._measure(batches))
        return self._references[max_examples]

    def _run_format(
        self, name: str, folder: Path, reference_batches: BatchOutputs, count: int
    ) -> tuple[BatchOutputs, list[bool]]:
        """Returns the format's outputs for the same batches, and whether each example's prediction agrees."""
        input_spec = self._task.spec.input
        records = (record for batch, _ in reference_batches for record in self._requests(batch.read()))
        inputs = (input_spec.values(record)[None] for record in records)
        all_tensors = exports.FORMATS.get(name).run(folder, inputs)
        exported_batches: BatchOutputs = []
        agreements: list[bool] = []
        with events.listener().progress(f"Checking {name}", count) as advance:
            for batch, expected in reference_batches:
                tensors = [next(all_tensors, np.array(np.nan)) for _ in next(iter(expected.values()))]
                if not all(np.isfinite(tensor).all() for tensor in tensors):
                    raise InputError(f"As {name}, the model predicts NaN or nothing at all. Do without that format.")
                rows = [self._portable_spec.to_outputs(tensor) for tensor in tensors]
                shared_keys = [key for key in expected if key in rows[0]]  # an export has no `unsure`
                actual = {key: np.concatenate([row[key] for row in rows]) for key in shared_keys}
                exported_batches.append((batch, actual))
                agreements += self._portable_spec.same_predictions(expected, actual)
                advance(len(batch))
        return exported_batches, agreements

    def _requests(self, records: list[bytes]) -> list[bytes]:
        return self._task.metrics.requests(list(map(self._task.spec.input.export_record, records)))

    def _measure(self, batches: BatchOutputs) -> dict[str, float]:
        columns = scoring.score_predictions(batches, self._task.spec, self._task.metrics)
        return measure(self._task.metrics, columns)


def check_on_synthetic(
    name: str, folder: Path, model: Portable, task: BoundTask, portable_spec: PortableSpec
) -> CheckedExport:
    """Checks a format without data. There is no metric to compare then, so the outputs themselves must be close.

    Raises:
        InputError: The format's outputs have another shape, or are missing.
    """
    export_format = exports.FORMATS.get(name)
    inputs = list(task.modality.synthetic_inputs(model.shape))
    expected = [np.asarray(model.function(values.astype(np.float32))) for values in inputs]
    actual = list(export_format.run(folder, inputs))
    if [tensor.shape for tensor in expected] != [tensor.shape for tensor in actual]:
        raise InputError(f"As {name}, the model predicts in another shape, or not at all. Do without that format.")
    flat_expected = np.concatenate([portable_spec.stable_part(tensor).ravel() for tensor in expected])
    flat_actual = np.concatenate([portable_spec.stable_part(tensor).ravel() for tensor in actual])
    error = np.linalg.norm(flat_actual - flat_expected) / (np.linalg.norm(flat_expected) + 1e-12)
    allowed_error = _LOSSY_ERROR if export_format.is_lossy else _LOSSLESS_ERROR
    agreements = [
        portable_spec.same_predictions(portable_spec.to_outputs(first), portable_spec.to_outputs(second))
        for first, second in zip(expected, actual, strict=True)
    ]
    text = f"{len(inputs)} synthetic {task.spec.input.NOUN}: "
    text += f"its outputs are {error:.2%} off the SavedModel's (at most {allowed_error:.1%})"
    return _result(name, folder, bool(error <= allowed_error), text, len(inputs), float(np.mean(agreements)), {})


def _result(
    name: str, folder: Path, passed: bool, text: str, count: int, agreement: float, metrics: dict[str, float]
) -> CheckedExport:
    main_file = exports.FORMATS.get(name).file
    entry = folder / main_file.partition("/")[0]  # the file itself, or the folder that holds it with others
    format_files = files.list_files(entry).values() if entry.is_dir() else [entry]
    size = sum(file.stat().st_size for file in format_files)
    return CheckedExport(
        file=f"{Exported.FOLDER}/{main_file}",
        bytes=size,
        examples=count,
        agreement=agreement,
        metrics=metrics,
        check=Check(name, passed, f"{name}, {size / 1e6:.2f} MB, on {text}"),
    )
