"""Scores a SavedModel on raw records."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfmill.base import InputError, TfmillError, Unreadable, events
from tfmill.data.record_spec import AnySpec
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store.records import Examples
from tfmill.tasks.metrics import AnyMetrics, Columns
from tfmill.tasks.task import BoundTask


def score(
    model: SavedModelSession, owner: AnySpec, scorer: AnyMetrics, examples: Examples, label: str = "Scoring"
) -> Columns:
    return columns(answers(model, examples.with_partners(), label), owner, scorer)


def answers(model: SavedModelSession, examples: Examples, label: str) -> Iterator[tuple[Examples, Outputs]]:
    with events.listener().progress(label, len(examples)) as advance:
        for batch in examples.batches(128):
            outputs = _ask(model, batch)
            if any(values.dtype.kind == "f" and not np.isfinite(values).all() for values in outputs.values()):
                raise TfmillError("The model answers with NaN or infinity, so nothing was pushed.")
            yield batch, outputs
            advance(len(batch))


def _ask(model: SavedModelSession, batch: Examples) -> Outputs:
    try:
        return model("examples", {"examples": np.array(batch.read(), object)})
    except Unreadable as reason:
        for one in batch.batches(1) if len(batch) > 1 else ():  # to name the one at fault
            _ask(model, one)
        raise InputError(f"Cannot score {batch.column('source')[0]}: {reason}.") from reason


def columns(answered: Iterable[tuple[Examples, Outputs]], owner: AnySpec, scorer: AnyMetrics) -> Columns:
    parts = [scorer.score(outputs, batch, owner.target) for batch, outputs in answered]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def check_signatures(model: SavedModelSession, task: BoundTask, examples: Examples) -> None:
    for record in examples.sample(3, 2**22).read():
        answers = {name: model(name, request) for name, request in task.modality.requests(record).items()}
        for name, answer in answers.items():
            if not task.model.agree(answers["examples"], answer):
                raise TfmillError(
                    f"The exported model's signatures {name} and examples answer differently for one example, "
                    "so nothing was pushed. Is there a layer that stays random outside training?"
                )
