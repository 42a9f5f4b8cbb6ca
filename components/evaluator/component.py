"""Evaluator: scores the exported model in a Session, and gives the gate's verdict."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from tfx import types
from tfx.types import standard_artifacts

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.evaluation import gate, scoring
from tfmill.core.formats import records
from tfmill.core.formats.served import Served
from tfmill.core.store import reuse, versions
from tfmill.core.tasks.scorer import Check
from tfmill.core.training import saving, train

SCORES = "scores.npz"
SCORED_ON = "scored_on.npy"


class Executor(step.Executor):
    STEP = "Evaluator"

    def produce(self, examples: reuse.Output, model: reuse.Output) -> reuse.Output:
        content = examples.info["content"]
        inputs = reuse.key(model.key, content.get("test", content["eval"]), dataclasses.asdict(self.recipe.gate))
        serving = versions.latest(self.workdir.serving)
        is_served = serving is not None and serving.settles(model.key)
        rivals = serving.rivals() if serving and not is_served and self.recipe.gate.baseline == "serving" else []
        folder = self.earlier(lambda info: is_served and info["inputs"] == inputs and info["blessed"])
        return reuse.obtain(
            folder or self.folder(inputs, [(rival.number, rival.card["key"]) for rival in rivals]),
            lambda folder: self._evaluate(examples, model, rivals, folder) | {"inputs": inputs},
        )

    def _evaluate(
        self, examples: reuse.Output, model: reuse.Output, rivals: list[versions.Version], folder: Path
    ) -> dict[str, Any]:
        task, layout = tasks.restore(examples.info)
        data, scorer, settings = records.Records.open(examples.folder), task.scorer(layout), self.recipe.gate
        held_out = data.split(data.gate_split).local()
        metric = settings.metric or scorer.default_metric(data.split("train"))
        with (
            Served(model.folder / saving.FOLDER) as served,
            (model.folder / train.TRAINED_ON).open("rb") as stream,
        ):
            columns = scoring.score(served, layout, scorer, held_out)
            scoring.check_signatures(served, task.serving(layout), held_out)
            candidate = gate.Candidate(served, scorer, held_out, columns, np.load(stream))
            comparisons = [candidate.compare(rival, metric, settings.tolerance) for rival in rivals]
            signatures = served.describe()
        metrics, details = scoring.measure(scorer, columns), scorer.details(columns)
        learned = scorer.learned(data.split("train"))
        checks = [
            scorer.beats_trivial(columns),
            *gate.bounds(settings, metrics | details),
            *(Check("baseline", one["passed"], one["text"]) for one in comparisons),
            *(candidate.check_new_data(rivals[0], metric, list(data.spans())) if rivals else ()),
            *(gate.forgotten(learned, rivals[0]) if rivals else ()),
        ]
        blessed = all(check.passed for check in checks)
        (folder / ("BLESSED" if blessed else "NOT_BLESSED")).write_bytes(b"")  # as the stock Evaluator marks it
        with (folder / SCORED_ON).open("wb") as stream:
            np.save(stream, np.unique(held_out.column("digest")))
        with (folder / SCORES).open("wb") as stream:
            np.savez(stream, allow_pickle=False, **columns)
        return {
            "blessed": blessed,
            "split": data.gate_split,
            "metric": metric,
            "metrics": metrics,
            "details": details,
            "learned": learned,
            "checks": [check._asdict() for check in checks],
            "comparisons": comparisons,
            # A model that passed only by the tolerance does not lower the bar for the next one.
            "champion": comparisons[-1]["version"] if comparisons and comparisons[-1]["gain"] < 0 else None,
            "signatures": signatures,
        }

    def describe(self, output: reuse.Output, **artifacts: types.Artifact) -> None:
        artifacts["blessing"].set_int_custom_property("blessed", int(output.info["blessed"]))
        for name, value in output.info["metrics"].items():
            artifacts["evaluation"].set_float_custom_property(name, value)


class Evaluator(step.Component):
    """Inputs: `examples`, `model`. Outputs: `evaluation`, `blessing`."""

    SPEC_CLASS = step.spec(
        {"examples": standard_artifacts.Examples, "model": standard_artifacts.Model},
        {"evaluation": standard_artifacts.ModelEvaluation, "blessing": standard_artifacts.ModelBlessing},
    )
    EXECUTOR_SPEC = step.runs(Executor)
