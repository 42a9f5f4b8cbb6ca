"""`tfmill predict`: a pushed model's answers for files."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfmill.api import answer_files
from tfmill.core import tasks
from tfmill.core.base import InputError, Unreadable, events, files, some
from tfmill.core.base.files import Location
from tfmill.core.sources.tree import Tree
from tfmill.core.store import versions

if TYPE_CHECKING:
    from tfmill.core.formats.served import Feed, Outputs
    from tfmill.core.tasks.serving import Answer, Model


def predict(model: Location, inputs: Iterable[Location], out: Location | None) -> list[Answer]:
    answers: list[Answer] = []
    with _opened(model) as (about, served), contextlib.ExitStack() as stack:
        found = [entry for location in inputs for entry in expanded(str(location), out)]
        advance = stack.enter_context(events.listener().progress("Predicting", len(found)))
        task, layout = tasks.restore(about)
        serving = task.serving(layout)
        if (out is not None) != serving.ANSWERS_ARE_FILES:
            if out is None:
                raise InputError("This model's answers are pictures. Say where they go, with --out DIR.")
            raise InputError("--out is for restored pictures. To keep these answers, use --json > FILE.")

        def answer(at: int, target: Path | None) -> Answer:
            return serving.predict(served, str(files.path(found[at][0])), target)

        targets = [] if out is None else answer_files.targets(found, files.path(out), serving.answer_file)
        if out is not None and not files.path(model).is_file():  # a .tflite file does not know its data
            answer_files.claim(files.path(out), targets, version := versions.locate(model))
            answer_files.refuse_ground_truth(targets, version, layout.picture_bits() or 16, answer)
        if there := [str(target) for target in targets if target.exists()]:
            events.listener().say(f"Replacing {some(there, 3)}")
        for at, (path, _) in enumerate(found):
            try:
                answers.append({"path": path, **answer(at, targets[at] if targets else None)})
            except Unreadable as reason:
                answers.append({"path": path, "error": str(reason)})
            advance(1)
    return answers


@contextlib.contextmanager
def _opened(model: Location) -> Iterator[tuple[versions.About, Model]]:
    """What the model says about itself, and a function that runs its signatures."""
    if not files.path(model).is_file():
        version = versions.locate(model)
        from tfmill.core.formats.served import Served

        with Served(version.folder) as served:
            yield version.card, served
        return
    from tfmill.core.exports import tflite

    runner = tflite.Runner(files.path(model))
    task, layout = tasks.restore(about := runner.about())
    serving: Any = task.serving(layout)

    def run(signature: str, inputs: Feed) -> Outputs:
        shape = serving.portable_shape(about.tuned)
        if any(side not in (None, given) for side, given in zip(shape, inputs["pixels"].shape, strict=True)):
            raise Unreadable(f"this model takes only pictures of {shape[2]}x{shape[1]}")
        return dict(serving.from_portable(runner(inputs["pixels"])))

    yield about, run


def expanded(location: str, out: Location | None) -> Iterator[tuple[str, str]]:
    """Each file's path, and its name for an answer that is a file."""
    path = files.path(location)
    if path.is_dir():
        if (tree := Tree.at(path, location, [str(files.path(out))] if out else [])).hidden:
            events.listener().warn(f"Left out of {location}, as hidden by a dot: {some(tree.hidden)}.")
        yield from ((os.path.join(location, name), name) for name in tree.names)
    else:
        yield location, path.name
