"""`tfmill.load`: a pushed model, or an exported file, that stays in memory and answers."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tfmill import tasks
from tfmill.api import answer_files, asked
from tfmill.base import InputError, Unreadable, events
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.serving import exports
from tfmill.store import versions
from tfmill.store.postprocess_params import PostprocessParams

if TYPE_CHECKING:
    from tfmill.io.savedmodel.feeds import Outputs
    from tfmill.io.savedmodel.session import Feed
    from tfmill.modalities.modality import RunSignature
    from tfmill.tasks.prediction import Prediction


class Loaded:
    """`task`, `classes`, `predict` and `close` are public. Several threads may call `predict` at once."""

    def __init__(self, model: Location) -> None:
        self._stack = contextlib.ExitStack()
        weakref.finalize(self, self._stack.close)  # at the latest on exit, while the modules are still there
        self._version = None if files.path(model).is_file() else versions.locate(model)
        opened = _pushed(self._version) if self._version else _exported(files.path(model))
        about, run = self._stack.enter_context(opened)
        self._run: RunSignature | None = run
        self._serving = tasks.restore(about).model
        self.task, self.classes, self.answers_are_files = about.task, about.classes, self._serving.WRITES_FILES

    @files.explained()
    def predict(self, inputs: Iterable[Any] | Any, *, out: Location | None = None) -> list[Prediction]:
        """One answer for each file, file's bytes, array or PIL image. A folder stands for its files.

        An input that cannot be read gets an `error`. Images go to `out`, or else come as `pixels` or `mask`.
        """
        from tfmill.serving import predictor

        if not self._run:
            raise InputError("This model has been closed. Load it again.")
        if out is not None and not self.answers_are_files:
            raise InputError("--out is for restored images and masks. To keep these answers, use --csv FILE or --json.")
        found = asked.listed(inputs, out, self._serving.spec.input)
        answers: list[Prediction] = []
        with contextlib.ExitStack() as stack:
            written = None
            if out is not None:
                plan = answer_files.planned(found, files.path(out), self._serving.output_file, self._version)
                written = stack.enter_context(plan)
            advance = stack.enter_context(events.listener().progress("Predicting", len(found)))
            given, drafts = [one.given for one in found], written.drafts if written else None
            for at, answer in enumerate(predictor.Predictor(self._serving, self._run).predict(given, drafts)):
                if written and "error" not in answer:
                    answer["output"] = written.deliver(at)
                answers.append({"path": found[at].path, **answer})
                advance(1)
        return answers

    def close(self) -> None:
        self._run = None
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


@contextlib.contextmanager
def _pushed(version: versions.Version) -> Iterator[tuple[versions.About, RunSignature]]:
    from tfmill.io.savedmodel.session import SavedModelSession

    with SavedModelSession(version.folder) as served:
        yield version.card, served


@contextlib.contextmanager
def _exported(file: Path) -> Iterator[tuple[versions.About, RunSignature]]:
    runner, in_use = exports.runner(file), threading.Lock()
    task = tasks.restore(about := runner.about())
    portable = task.model.portable(PostprocessParams.model_validate(about.tuned))
    if not portable:
        raise InputError(f"{file} is for {about.task}, which has no such exports.")

    def run(signature: str, inputs: Feed) -> Outputs:
        shape, values = portable.shape, inputs[task.modality.TENSOR_NAME]
        if any(side not in (None, given) for side, given in zip(shape, values.shape, strict=True)):
            raise Unreadable(f"this model takes only images of {shape[2]}x{shape[1]}")
        with in_use:
            return dict(portable.to_outputs(runner(values)))

    yield about, run
