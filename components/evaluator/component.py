"""Evaluator: scores the exported model in a Session, and gives the gate's verdict."""

import dataclasses
import logging
from collections import Counter
from pathlib import Path

import numpy as np
from tfx import types

from tfmill import tasks
from tfmill.base import InputError
from tfmill.components import step
from tfmill.data.quality.duplicates import trained_groups
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.evaluation import leaks, scoring, tfma_files
from tfmill.evaluation.distributed_scoring import Place
from tfmill.evaluation.gate import verdict
from tfmill.evaluation.gathering import Gatherer
from tfmill.io.savedmodel.session import SavedModelSession
from tfmill.store import given_model, reuse, versions
from tfmill.store.records import Records
from tfmill.store.results import Converted, Evaluated, Examined, Trained
from tfmill.store.reuse import Output
from tfmill.store.versions import Version
from tfmill.tasks.metrics import measure


class Executor(step.Executor[Evaluated]):
    def produce(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        health: Output[Examined] | None = None,
        baseline_model: Path | None = None,
    ) -> Output[Evaluated]:
        task = tasks.restore(examples.result)
        layout, content, settings = task.spec, examples.result.content, self.recipe.gate
        reported, near_copies = _leaks(health), self.recipe.health.near_copies
        data = [content, examples.result.own_splits, [span.name for span in examples.result.spans], reported.tolist()]
        data += [examples.result.grouped_by, near_copies]
        data.append(settings.slices and examples.result.key)  # `content` leaves the extra columns out
        relabelling, code = [self.recipe.data.drop, self.recipe.data.rename], task.code("metrics", "model")
        inputs = self.key(model.key, data, relabelling, dataclasses.asdict(settings), runs=code)
        serving = versions.latest(self.run.workdir.serving)
        if not (self.run.plan or serving or baseline_model):
            baseline_model = self._blessed_before(model.key)
        is_served = serving is not None and serving.settles(model.key) and not (baseline_model or serving.damage())
        rivals = self._rivals(serving, baseline_model, model.key, examples.result.task)
        in_use = (serving or next(iter(rivals), None)) if settings.baseline == "serving" else None

        def build(folder: Path) -> Evaluated:
            records, scorer = Records.open(examples.folder), task.metrics
            held_out = records.split(records.gate_split).local()
            repeats = leaks.repeats(held_out, Fingerprints.read(model.folder / Trained.TRAINED_ON), layout, near_copies)
            repeats |= np.isin(held_out.column("digest"), reported)
            leaked = leaks.Found(repeats, records.in_trained_groups(held_out))
            place = Place(self.recipe.beam, records.everything.shards, folder / ".scratch")
            with SavedModelSession(model.folder / Trained.MODEL) as served:
                gatherer = Gatherer(self.recipe, records, scorer, served, place, held_out, leaked)
                candidate, compared = gatherer.gather(rivals, in_use)
                scoring.check_signatures(served, task, held_out)
                signatures = served.describe()
            judged, has_leaks = verdict.judge(candidate, compared), leaked.mask.any()
            result = Evaluated(
                **dict(candidate.scores),
                **judged._asdict(),
                without_leaks=candidate.scores if has_leaks and len(candidate.scored) else None,
                with_leaks=measure(scorer, gatherer.with_leaks) if has_leaks else None,
                blessed=judged.is_blessed,
                split=records.gate_split,
                metric=candidate.metric_name,
                details=candidate.details,
                learned=list(candidate.learned),
                signatures=signatures,
                inputs=inputs,
                model_key=model.key,
            )
            _write(result, gatherer, examples.folder, model.folder, folder)
            return result

        key = self.earlier(lambda result: is_served and result.inputs == inputs and result.blessed)
        against = [(rival.number, rival.card.key, rival.provenance.is_known) for rival in rivals]
        output = self.obtain(key or reuse.key(inputs, model.result.made, against, bool(in_use)), build)
        for check in (one for one in output.result.checks if not (one.passed or self.run.plan)):
            logging.warning("Evaluator: the gate refused the model: %s", check.text)  # there may be no Report to say it
        return output

    def _blessed_before(self, model_key: str) -> Path | None:
        """A pipeline that pushes elsewhere and wires no baseline must not bless a worse model than it did last time."""
        steps = self.run.workdir.steps
        blessed = [one for one in reuse.finished(steps / Evaluated.STEP, Evaluated) if one.result.blessed]
        last = max(blessed, key=lambda one: reuse.last_used(one.folder), default=None)
        if not last or last.result.model_key in ("", model_key):
            return None
        return steps / Trained.STEP / last.result.model_key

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


def _write(result: Evaluated, gatherer: Gatherer, data: Path, model: Path, folder: Path) -> None:
    held_out, layout = gatherer.counted, gatherer.scorer.spec
    (folder / ("BLESSED" if result.blessed else "NOT_BLESSED")).write_bytes(b"")  # as the stock Evaluator marks it
    Fingerprints.of(gatherer.held_out, layout).write(folder / Evaluated.SCORED_ON)
    Fingerprints.of(gatherer.held_out.where(gatherer.leaks.repeats), layout).write(folder / Evaluated.LEAKED)
    trained_groups.write(gatherer.records, folder)
    with (folder / Evaluated.COLUMNS).open("wb") as stream:
        np.savez(stream, allow_pickle=False, **gatherer.with_leaks, **{Evaluated.IS_LEAK: gatherer.leaks.mask})
    counts = Counter(map(str, held_out.column(feature)) if (feature := layout.target.CLASS_COLUMN or "") else ())
    tfma_files.write(result, (feature, counts), data / f"Split-{result.split}", model / Trained.MODEL, folder)


def _leaks(health: Output[Examined] | None) -> np.ndarray:
    if not health:
        return np.zeros(0, np.int64)
    with (health.folder / Examined.LEAKED).open("rb") as stream:
        return np.unique(np.load(stream))


class Evaluator(step.Component):
    """Inputs: `examples`, `model`, and if you like `health` and `baseline_model`. Outputs: `evaluation`, `blessing`."""

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", optional=["health", "baseline_model"])
