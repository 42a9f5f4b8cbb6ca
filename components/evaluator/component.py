"""Evaluator: scores the exported model in a Session, and gives the gate's verdict."""

import dataclasses
from pathlib import Path

import numpy as np
from tfx import types

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.evaluation import gate, scoring
from tfmill.core.evaluation.candidate import Candidate
from tfmill.core.formats.records import Records
from tfmill.core.formats.served import Served
from tfmill.core.likeness.seen import Seen
from tfmill.core.store import reuse, versions
from tfmill.core.store.results import Converted, Evaluated, Examined, Trained
from tfmill.core.store.reuse import Output


class Executor(step.Executor[Evaluated]):
    def produce(
        self, examples: Output[Converted], model: Output[Trained], health: Output[Examined] | None = None
    ) -> Output[Evaluated]:
        (task, layout), content, settings = tasks.restore(examples.result), examples.result.content, self.recipe.gate
        leaks = _leaks(health)
        data = [content, examples.result.own_splits, [span.name for span in examples.result.spans], leaks.tolist()]
        relabelling, code = [self.recipe.data.drop, self.recipe.data.rename], task.code(task.scorer, task.serving)
        inputs = self.key(model.key, data, relabelling, dataclasses.asdict(settings), runs=code)
        serving = versions.latest(self.run.workdir.serving)
        is_served = serving is not None and serving.settles(model.key)
        rivals = serving.rivals() if serving and not is_served and settings.baseline == "serving" else []

        def build(folder: Path) -> Evaluated:
            records, scorer = Records.open(examples.folder), task.scorer(layout)
            held_out = records.split(records.gate_split).local()
            metric = settings.metric or scorer.default_metric(records.split("train"))
            digests = held_out.column("digest")
            leaked = np.isin(digests, np.union1d(leaks, Seen.read(model.folder / Trained.TRAINED_ON).digests))
            with Served(model.folder / Trained.MODEL) as served:
                columns = scoring.score(served, layout, scorer, held_out)
                scoring.check_signatures(served, task.serving(layout), held_out)
                candidate = Candidate(
                    served, scorer, records, held_out, columns, leaked, metric, settings, self.recipe.data
                )
                verdict, signatures = gate.judge(candidate, rivals), served.describe()
            blessed = all(check.passed for check in verdict.checks)
            (folder / ("BLESSED" if blessed else "NOT_BLESSED")).write_bytes(b"")  # as the stock Evaluator marks it
            Seen.of(held_out, layout).write(folder / Evaluated.SCORED_ON)
            Seen.of(held_out.where(leaked), layout).write(folder / Evaluated.LEAKED)
            with (folder / Evaluated.COLUMNS).open("wb") as stream:
                np.savez(stream, allow_pickle=False, **columns)
            return Evaluated(
                **dict(candidate.scores),
                **verdict._asdict(),
                without_leaks=candidate.without_leaks,
                blessed=blessed,
                split=records.gate_split,
                metric=metric,
                details=scorer.details(columns),
                learned=candidate.learned,
                signatures=signatures,
                inputs=inputs,
            )

        key = self.earlier(lambda result: is_served and result.inputs == inputs and result.blessed)
        return self.obtain(key or reuse.key(inputs, [(rival.number, rival.card.key) for rival in rivals]), build)

    def describe(self, result: Evaluated, **artifacts: types.Artifact) -> None:
        artifacts["blessing"].set_int_custom_property("blessed", int(result.blessed))
        for name, value in result.metrics.items():
            artifacts["evaluation"].set_float_custom_property(name, value)


def _leaks(health: Output[Examined] | None) -> np.ndarray:
    if not health:
        return np.zeros(0, np.int64)
    with (health.folder / Examined.LEAKED).open("rb") as stream:
        return np.unique(np.load(stream))


class Evaluator(step.Component):
    """Inputs: `examples`, `model`, and for near copies `health`. Outputs: `evaluation`, `blessing`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", optional=["health"])
