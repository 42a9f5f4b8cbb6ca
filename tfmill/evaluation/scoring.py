"""Runs a SavedModel on stored records, and turns its predictions into per-example scores."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfmill.base import InputError, TfmillError, Unreadable, events
from tfmill.data.record_spec import AnySpec
from tfmill.io.savedmodel.feeds import Outputs
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.modalities.modality import RunSignature
from tfmill.store.records import Examples
from tfmill.tasks.metrics import AnyMetrics, Columns
from tfmill.tasks.task import BoundTask

Adapt = Callable[[list[bytes]], list[bytes]]
BATCH_SIZE = 128
_SIGNATURE_CHECK_EXAMPLES = 3
_SIGNATURE_CHECK_BYTES = 2**22


def score(
    model: RunSignature, model_spec: AnySpec, metrics: AnyMetrics, examples: Examples, label: str = "Scoring"
) -> Columns:
    """Returns a model's scores, with one row for each example.

    Args:
        model: The model to run.
        model_spec: The spec that it was trained with, whose class ids may differ from those of the examples.
        metrics: The task's metrics, for the spec of the examples.
        examples: At least one example.
        label: The title of the progress bar.
    """
    return score_predictions(predict(model, examples.with_partners(), label, metrics.requests), model_spec, metrics)


def predict(model: RunSignature, examples: Examples, label: str, adapt: Adapt) -> Iterator[tuple[Examples, Outputs]]:
    """Yields each batch of the examples, with the outputs of the model's signature `examples`.

    `adapt` makes what the model gets of a batch's records.

    Raises:
        InputError: The model cannot read one of the examples.
        TfmillError: An output is not finite.
    """
    with events.listener().progress(label, len(examples)) as advance:
        for batch in examples.batches(BATCH_SIZE):
            yield batch, predict_batch(model, batch, adapt)
            advance(len(batch))


def predict_batch(model: RunSignature, batch: Examples, adapt: Adapt = list) -> Outputs:
    """What `predict` does for each batch."""
    try:
        outputs = model("examples", {"examples": np.array(adapt(batch.read()), object)})
    except Unreadable as reason:
        if len(batch) > 1:
            for example in batch.batches(1):  # one at a time, so that the error names the example at fault
                predict_batch(model, example, adapt)
        raise InputError(f"Cannot score {batch.column('source')[0]}: {reason}.") from reason
    if any(values.dtype.kind == "f" and not np.isfinite(values).all() for values in outputs.values()):
        raise TfmillError("The model predicts NaN or infinity, so nothing was pushed.")
    return outputs


def score_predictions(
    predictions: Iterable[tuple[Examples, Outputs]], model_spec: AnySpec, metrics: AnyMetrics
) -> Columns:
    """Returns the per-example scores of what `predict` yielded."""
    return concatenate([metrics.score(outputs, batch, model_spec.target) for batch, outputs in predictions])


def concatenate(batches: list[Columns]) -> Columns:
    """Joins the scores of several batches, in order."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def check_signatures(model: SavedModelSession, task: BoundTask, examples: Examples) -> None:
    """Checks on a few examples that every signature predicts the same as `examples`, which is the one that is scored.

    Raises:
        TfmillError: Two signatures disagree.
    """
    for record in examples.sample(_SIGNATURE_CHECK_EXAMPLES, _SIGNATURE_CHECK_BYTES).read():
        requests = task.modality.requests(record)
        with ThreadPoolExecutor() as pool:  # a signature's first call optimizes its graph, on one core
            by_signature = dict(zip(requests, pool.map(model, requests, requests.values()), strict=True))
        for name, outputs in by_signature.items():
            if not task.model.agree(by_signature["examples"], outputs):
                raise TfmillError(
                    f"The exported model's signatures {name} and examples predict differently for one example, "
                    "so nothing was pushed. Is there a layer that stays random outside training?"
                )
