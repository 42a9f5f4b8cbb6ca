"""`tfmill.load`: a pushed model or an exported file, kept in memory to predict with."""

from __future__ import annotations

import contextlib
import math
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tfmill import tasks
from tfmill.api import output_files
from tfmill.api.inputs import list_inputs
from tfmill.base import InputError, Unreadable, events
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.serving import exports, prediction_table
from tfmill.store import versions

if TYPE_CHECKING:
    from tfmill.evaluation.engine_session import EngineSession
    from tfmill.io.savedmodel.feeds import Outputs
    from tfmill.io.savedmodel.session import Feed
    from tfmill.modalities.modality import RunSignature
    from tfmill.tasks.prediction import Prediction

_TABLE = "predictions.csv"  # beside a task's `SUMMARY_FILE`


class Loaded:
    """A model in memory, as `tfmill.load` returns it. Several threads may call `predict` at once.

    It keeps the version that it loaded when a newer one is pushed. A `with` block closes it at the end.

    Attributes:
        task: The task's name, such as `"classification"`.
        classes: The class names in the order of their ids, or None if the task has no classes.

    Example:
        ```python
        with tfmill.load("tfmill-work/photos") as model:
            print(model.task, model.classes)
            print(model.predict("cat.jpg")[0]["label"])
        ```
    """

    def __init__(self, model: Location, is_for_one_call: bool = False) -> None:
        self._resources = contextlib.ExitStack()
        weakref.finalize(self, self._resources.close)  # at the latest on exit, while the modules are still there
        path = files.path(model)
        self._version = None if path.is_file() else versions.locate(model)
        opening = _open_version(self._version) if self._version else _open_exported(path)
        about, run = self._resources.enter_context(opening)
        self._run: RunSignature | None = run
        self._model = tasks.restore(about).model
        self.task = about.task
        self.classes = about.classes
        self.writes_files = self._model.WRITES_FILES
        if not is_for_one_call:
            self._run = self._with_engine(run, math.inf)

    @files.explaining_path_errors()
    def predict(
        self, inputs: Iterable[Any] | Any, *, out: Location | None = None, times: bool = False
    ) -> list[Prediction]:
        """Predicts for one input or for many.

        Args:
            inputs: Files, folders of files, the bytes of files, open binary files, PIL images, arrays, or pairs of a
                waveform and its sample rate; or a data frame with a `path` column, or one of a data frame's columns.
            out: The output folder for segmentation masks and restored images. Without it, a prediction holds them
                as an array, under `mask` or `pixels`. A detector writes drawn images, a table and a COCO file there.
                An anomaly detector writes heat maps. Other tasks refuse it.
            times: For audio of any length: whether to give a dict for each window, or for each spoken word, in place
                of one for each input. It has its `start` and `end` in seconds.

        Returns:
            A list, even for one input, with a dict for each input in order. It has the `path` (None for an input in
            memory) and the task's fields. An input that cannot be read gets an `error` in their place.

        Raises:
            InputError: The model has been closed, an input is of an unknown type, or `out` cannot be used.

        Example:
            ```python
            model = tfmill.load("tfmill-work/photos")
            for prediction in model.predict(["cat.jpg", "new/"]):
                print(prediction["path"], prediction.get("label"))
            ```
        """
        from tfmill.serving.predictor import Predictor

        run = self._run
        if not run:
            raise InputError("This model has been closed. Load it again.")
        if out is not None and not (self.writes_files or self._model.MAY_WRITE_FILES):
            advice = "To keep these predictions, use --csv FILE or --json."
            raise InputError(f"--out is for restored images, masks, boxes and heat maps. {advice}")
        entries = list_inputs(inputs, out, self._model.spec.input)
        predictor = Predictor(self._model, self._with_engine(run, len(entries)), self._with_lazy_engine(run))
        if times:
            return [{"path": entry.path, **row} for entry in entries for row in predictor.timeline(entry.raw)]
        predictions: list[Prediction] = []
        with contextlib.ExitStack() as stack:
            out_files = None
            if out is not None:
                summaries = [_TABLE, self._model.SUMMARY_FILE] if self._model.SUMMARY_FILE else []
                plan = output_files.plan(entries, files.path(out), self._model.output_file, self._version, summaries)
                out_files = stack.enter_context(plan)
            advance = stack.enter_context(events.listener().progress("Predicting", len(entries)))
            raw_inputs = [entry.raw for entry in entries]
            drafts = out_files.drafts if out_files else None
            for index, prediction in enumerate(predictor.predict(raw_inputs, drafts)):
                if out_files and "error" not in prediction:
                    prediction["output"] = out_files.deliver(index)
                predictions.append({"path": entries[index].path, **prediction})
                advance(1)
            if out_files and out_files.summaries:
                table, summary = out_files.summaries
                out_files.outputs.write(table, prediction_table.encode(predictions))
                out_files.outputs.write(summary, self._model.summary(predictions))
        return predictions

    def _with_engine(self, run: RunSignature, inputs: float) -> RunSignature:
        """An engine takes seconds to load and check, so a few inputs go to the SavedModel itself."""
        from tfmill.evaluation.engine_session import FEWEST_INPUTS

        engine = self._with_lazy_engine(run)
        return engine.load() if engine and inputs >= FEWEST_INPUTS else run

    def _with_lazy_engine(self, run: RunSignature) -> EngineSession | None:
        """One that loads at its first call. There is none for an exported file, or if `run` has its engine."""
        from tfmill.evaluation.engine_session import EngineSession
        from tfmill.io.savedmodel.session import SavedModelSession

        return EngineSession(run, self._model) if isinstance(run, SavedModelSession) else None

    def close(self) -> None:
        """Frees the model's memory. `predict` then raises `InputError`. Closing it again does nothing."""
        self._run = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@contextlib.contextmanager
def _open_version(version: versions.Version) -> Iterator[tuple[versions.ModelInfo, RunSignature]]:
    from tfmill.io.savedmodel.session import SavedModelSession

    with SavedModelSession(version.folder) as session:
        yield version.card, session


@contextlib.contextmanager
def _open_exported(file: Path) -> Iterator[tuple[versions.ModelInfo, RunSignature]]:
    """Makes an exported file behave like the SavedModel's signature `tensor`."""
    runner = exports.runner(file)
    about = runner.about()
    task = tasks.restore(about)
    portable_spec = task.model.portable(about.tuned)
    if not portable_spec:
        raise InputError(f"{file} is for {about.task}, which has no such exports.")
    lock = threading.Lock()  # a runner takes one call at a time

    def run(signature: str, feed: Feed) -> Outputs:
        values = task.spec.input.export_values(feed[task.modality.TENSOR_NAME])
        _check_shape(values.shape, portable_spec.shape, task.spec.input.NOUN)
        with lock:
            return dict(portable_spec.to_outputs(runner(values)))

    yield about, run


def _check_shape(shape: tuple[int, ...], required: tuple[int | None, ...], noun: str) -> None:
    """Raises `Unreadable` unless a batch's shape fits the export's, in which None stands for any size."""
    if all(required_size in (None, size) for required_size, size in zip(required, shape, strict=True)):
        return
    sizes = ", ".join("any" if size is None else str(size) for size in required[1:])
    actual_sizes = ", ".join(map(str, shape[1:]))
    raise Unreadable(f"this model takes only {noun} of the shape ({sizes}), not ({actual_sizes})")
