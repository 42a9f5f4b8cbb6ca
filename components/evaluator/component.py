"""Evaluator: scores the exported model in a Session, and gives the gate's verdict."""

import dataclasses
import logging
from collections import Counter
from pathlib import Path

import numpy as np
from tfx import types

from tfmill.components import step
from tfmill.core import tasks
from tfmill.core.base import InputError
from tfmill.core.evaluation import gate, scoring, tfma_files
from tfmill.core.evaluation.candidate import Candidate
from tfmill.core.evaluation.spreading import Place
from tfmill.core.formats.records import Records
from tfmill.core.formats.served import Served
from tfmill.core.likeness.seen import Seen
from tfmill.core.store import given_model, reuse, versions
from tfmill.core.store.results import Converted, Evaluated, Examined, Trained
from tfmill.core.store.reuse import Output
from tfmill.core.store.versions import Version

_NOT_COMPARED = "The model was not compared with the one blessed before. Give the Evaluator a baseline_model."


class Executor(step.Executor[Evaluated]):
    def produce(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        health: Output[Examined] | None = None,
        baseline_model: Path | None = None,
    ) -> Output[Evaluated]:
        (task, layout), content, settings = tasks.restore(examples.result), examples.result.content, self.recipe.gate
        leaks = _leaks(health)
        data = [content, examples.result.own_splits, [span.name for span in examples.result.spans], leaks.tolist()]
        data.append(settings.slices and examples.result.key)  # `content` leaves the extra columns out
        relabelling, code = [self.recipe.data.drop, self.recipe.data.rename], task.code(task.scorer, task.serving)
        inputs = self.key(model.key, data, relabelling, dataclasses.asdict(settings), runs=code)
        serving = versions.latest(self.run.workdir.serving)
        is_served = serving is not None and serving.settles(model.key) and not (baseline_model or serving.damage())
        rivals = self._rivals(serving, baseline_model, model.key, examples.result.task)

        def build(folder: Path) -> Evaluated:
            records, scorer = Records.open(examples.folder), task.scorer(layout)
            held_out = records.split(records.gate_split).local()
            metric = settings.metric or scorer.default_metric(records.split("train"))
            digests = held_out.column("digest")
            leaked = np.isin(digests, np.union1d(leaks, Seen.read(model.folder / Trained.TRAINED_ON).digests))
            place = Place(self.recipe.beam, records.everything.shards, folder / ".scratch")
            with Served(model.folder / Trained.MODEL) as served:
                columns = place.score(served, layout, scorer, held_out)
                scoring.check_signatures(served, task.serving(layout), held_out)
                candidate = Candidate(
                    served, scorer, records, held_out, columns, leaked, metric, settings, self.recipe.data, place
                )
                verdict, signatures = gate.judge(candidate, rivals), served.describe()
            result = Evaluated(
                **dict(candidate.scores),
                **verdict._asdict(),
                without_leaks=candidate.without_leaks,
                blessed=all(check.passed for check in verdict.checks),
                split=records.gate_split,
                metric=metric,
                details=scorer.details(columns),
                learned=candidate.learned,
                signatures=signatures,
                inputs=inputs,
                model_key=model.key,
            )
            _write(result, candidate, examples.folder, model.folder, folder)
            return result

        key = self.earlier(lambda result: is_served and result.inputs == inputs and result.blessed)
        against = [(rival.number, rival.card.key) for rival in rivals]
        output = self.obtain(key or reuse.key(inputs, model.result.made, against), build)
        for check in (one for one in output.result.checks if not (one.passed or self.run.plan)):
            logging.warning("Evaluator: the gate refused the model: %s", check.text)  # there may be no Report to say it
        is_unwired = not (self.run.plan or serving or baseline_model) and settings.baseline == "serving"
        if is_unwired and self.earlier(lambda result: result.blessed and result.model_key != model.key):
            caveats = [*output.result.caveats, _NOT_COMPARED]
            return dataclasses.replace(output, result=output.result.but(caveats=caveats))
        return output

    def _rivals(self, serving: Version | None, baseline: Path | None, model_key: str, task: str) -> list[Version]:
        if self.recipe.gate.baseline == "none":
            return []
        rivals = serving.rivals() if serving and not serving.settles(model_key) else []
        given = given_model.version_at(baseline) if baseline else None
        if given and given.card.task != task:
            raise InputError(f"The baseline model is for {given.card.task}, and the examples are for {task}.")
        is_new = given and given.card.key not in (model_key, *(rival.card.key for rival in rivals))
        return [*rivals, given] if given and is_new else rivals

    def describe(self, result: Evaluated, **artifacts: types.Artifact) -> None:
        blessing = artifacts["blessing"]
        blessing.set_int_custom_property("blessed", int(result.blessed))
        for role, channel in (("current_model", "model"), ("baseline_model", "baseline_model")):
            if model := self.inputs.get(channel):  # what LatestBlessedModelStrategy goes by
                blessing.set_string_custom_property(role, model.uri)
                blessing.set_int_custom_property(f"{role}_id", model.id)
        for name, value in result.metrics.items():
            artifacts["evaluation"].set_float_custom_property(name, value)


def _write(result: Evaluated, candidate: Candidate, data: Path, model: Path, folder: Path) -> None:
    held_out, layout = candidate.examples, candidate.scorer.layout
    (folder / ("BLESSED" if result.blessed else "NOT_BLESSED")).write_bytes(b"")  # as the stock Evaluator marks it
    Seen.of(held_out, layout).write(folder / Evaluated.SCORED_ON)
    Seen.of(held_out.where(candidate.leaked), layout).write(folder / Evaluated.LEAKED)
    with (folder / Evaluated.COLUMNS).open("wb") as stream:
        np.savez(stream, allow_pickle=False, **candidate.columns)
    counts = Counter(map(str, held_out.column(feature)) if (feature := layout.SKEW_FEATURE or "") else ())
    tfma_files.write(result, (feature, counts), data / f"Split-{result.split}", model / Trained.MODEL, folder)


def _leaks(health: Output[Examined] | None) -> np.ndarray:
    if not health:
        return np.zeros(0, np.int64)
    with (health.folder / Examined.LEAKED).open("rb") as stream:
        return np.unique(np.load(stream))


class Evaluator(step.Component):
    """Inputs: `examples`, `model`, and if you like `health` and `baseline_model`. Outputs: `evaluation`, `blessing`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", optional=["health", "baseline_model"])
