"""Scores a SavedModel on raw records."""

from collections import defaultdict
from typing import Any

import numpy as np

from tfmill.core.base import events
from tfmill.core.base.errors import TfmillError
from tfmill.core.formats.records import Examples
from tfmill.core.formats.served import Served
from tfmill.core.tasks.layout import Layout
from tfmill.core.tasks.scorer import Columns, Scorer
from tfmill.core.tasks.serving import Serving


def score(model: Served, owner: Layout, scorer: Scorer[Any], examples: Examples, label: str = "Scoring") -> Columns:
    parts = defaultdict(list)
    with events.listener().progress(label, len(examples)) as advance:
        for batch in examples.batches(128):
            outputs = model("examples", {"examples": np.array(batch.read(), object)})
            if any(values.dtype.kind == "f" and not np.isfinite(values).all() for values in outputs.values()):
                raise TfmillError("The model answers with NaN or infinity, so nothing was pushed.")
            for name, values in scorer.score(outputs, batch, owner).items():
                parts[name].append(values)
            advance(len(batch))
    return {name: np.concatenate(values) for name, values in parts.items()}


def measure(scorer: Scorer[Any], columns: Columns) -> dict[str, float]:
    return {name: metric.measure(columns) for name, metric in scorer.metrics().items()}


def check_signatures(model: Served, serving: Serving[Any], examples: Examples) -> None:
    for record in examples.sample(3, 2**22).read():
        answers = {name: model(name, request) for name, request in serving.requests(record).items()}
        for name, answer in answers.items():
            if not serving.agree(answers["examples"], answer):
                raise TfmillError(
                    f"The exported model's signatures {name} and examples answer differently for one example, "
                    "so nothing was pushed. Is there a layer that stays random outside training?"
                )
