"""Evaluator: scores the exported model in a Session, and gives the gate's verdict."""

import dataclasses
from pathlib import Path

import numpy as np
from tfx import types

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.evaluation import gate, scoring
from tfmill.core.formats.records import Records
from tfmill.core.formats.served import Served
from tfmill.core.store import reuse, versions
from tfmill.core.store.results import Check, Converted, Evaluated, Trained
from tfmill.core.store.reuse import Output


class Executor(step.Executor[Evaluated]):
    def produce(self, examples: Output[Converted], model: Output[Trained]) -> Output[Evaluated]:
        (task, layout), content, settings = tasks.restore(examples.result), examples.result.content, self.recipe.gate
        code = task.code(task.scorer, task.serving)
        inputs = self.key(model.key, content.get("test", content["eval"]), dataclasses.asdict(settings), runs=code)
        serving = versions.latest(self.run.workdir.serving)
        is_served = serving is not None and serving.settles(model.key)
        rivals = serving.rivals() if serving and not is_served and settings.baseline == "serving" else []

        def build(folder: Path) -> Evaluated:
            data, scorer = Records.open(examples.folder), task.scorer(layout)
            held_out = data.split(data.gate_split).local()
            metric = settings.metric or scorer.default_metric(data.split("train"))
            with Served(model.folder / Trained.MODEL) as served:
                columns = scoring.score(served, layout, scorer, held_out)
                scoring.check_signatures(served, task.serving(layout), held_out)
                with (model.folder / Trained.TRAINED_ON).open("rb") as stream:
                    candidate = gate.Candidate(served, scorer, held_out, columns, np.load(stream))
                comparisons = [candidate.compare(rival, metric, settings.tolerance) for rival in rivals]
                signatures = served.describe()
            metrics, details = scoring.measure(scorer, columns), scorer.details(columns)
            learned = scorer.learned(data.split("train"))
            checks = [
                scorer.beats_trivial(columns),
                *gate.bounds(settings, metrics | details),
                *(Check("baseline", one.passed, one.text) for one in comparisons),
                *(candidate.check_new_data(rivals[0], metric, list(data.spans())) if rivals else ()),
                *(gate.forgotten(learned, rivals[0]) if rivals else ()),
            ]
            blessed = all(check.passed for check in checks)
            (folder / ("BLESSED" if blessed else "NOT_BLESSED")).write_bytes(b"")  # as the stock Evaluator marks it
            with (folder / Evaluated.SCORED_ON).open("wb") as stream:
                np.save(stream, np.unique(held_out.column("digest")))
            with (folder / Evaluated.COLUMNS).open("wb") as stream:
                np.savez(stream, allow_pickle=False, **columns)
            return Evaluated(
                blessed=blessed,
                split=data.gate_split,
                metric=metric,
                metrics=metrics,
                details=details,
                learned=learned,
                checks=checks,
                comparisons=comparisons,
                # A model that passed only by the tolerance does not lower the bar for the next one.
                champion=comparisons[-1].version if comparisons and comparisons[-1].gain < 0 else None,
                signatures=signatures,
                inputs=inputs,
            )

        key = self.earlier(lambda result: is_served and result.inputs == inputs and result.blessed)
        return self.obtain(key or reuse.key(inputs, [(rival.number, rival.card.key) for rival in rivals]), build)

    def describe(self, result: Evaluated, **artifacts: types.Artifact) -> None:
        artifacts["blessing"].set_int_custom_property("blessed", int(result.blessed))
        for name, value in result.metrics.items():
            artifacts["evaluation"].set_float_custom_property(name, value)


class Evaluator(step.Component):
    """Inputs: `examples`, `model`. Outputs: `evaluation`, `blessing`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model")
