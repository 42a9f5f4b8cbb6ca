"""Evaluator: scores the exported model on the held-out examples, and gives the gate's verdict."""

import dataclasses
import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tfx import types

from tfmill import tasks
from tfmill.base import InputError
from tfmill.components import step
from tfmill.data.quality.duplicates import trained_groups
from tfmill.data.quality.duplicates.fingerprints import Fingerprints
from tfmill.evaluation import leaks, scoring, tfma_files
from tfmill.evaluation.distributed_scoring import ScoringRunner
from tfmill.evaluation.engine_session import EngineSession
from tfmill.evaluation.gate import verdict
from tfmill.evaluation.gate_inputs import GateInputBuilder
from tfmill.evaluation.model_scoring import ScoredModel, Scorer
from tfmill.evaluation.stored_scores import StoredScores
from tfmill.io.savedmodel import handing_on
from tfmill.models.workers import Workers
from tfmill.store import given_model, reuse, versions
from tfmill.store.records import Records
from tfmill.store.results import Converted, Evaluated, Examined, Trained
from tfmill.store.reuse import Output
from tfmill.store.versions import Version
from tfmill.tasks.metrics import measure
from tfmill.tasks.task import BoundTask


@dataclasses.dataclass(frozen=True)
class _Inputs:
    """What is evaluated."""

    examples: Output[Converted]
    model: Output[Trained]
    task: BoundTask
    reported_leaks: np.ndarray  # the content hashes of the leaks that DataHealth found


class Executor(step.Executor[Evaluated]):
    def produce(
        self,
        examples: Output[Converted],
        model: Output[Trained],
        health: Output[Examined] | None = None,
        baseline_model: Path | None = None,
    ) -> Output[Evaluated]:
        inputs = _Inputs(examples, model, tasks.restore(examples.result), _reported_leaks(health))
        inputs_key = self._inputs_key(inputs)

        latest = versions.latest(self.run.workdir.serving)
        if not (self.run.plan or latest or baseline_model):
            baseline_model = self._last_blessed_model(model.key)
        references = self._reference_versions(latest, baseline_model, inputs)
        served = None
        if self.recipe.gate.baseline == "serving":
            served = latest or next(iter(references), None)

        # A model that needs no push keeps the evaluation that blessed it, whatever it was compared with then.
        needs_no_push = (
            latest is not None and latest.holds_or_abandoned(model.key) and not (baseline_model or latest.damage())
        )
        earlier_key = self.earlier(lambda result: needs_no_push and result.inputs == inputs_key and result.blessed)
        compared_with = [(version.number, version.card.key, version.provenance.is_known) for version in references]
        key = earlier_key or reuse.key(inputs_key, model.result.made, compared_with, bool(served))
        output = self.obtain(key, lambda folder: self._evaluate(inputs, inputs_key, references, served, folder))

        if not self.run.plan:  # a user's own pipeline may have no Report to say it
            for check in output.result.checks:
                if not check.passed:
                    logging.warning("Evaluator: the gate refused the model: %s", check.text)
        return output

    def describe(self, result: Evaluated, **artifacts: types.Artifact) -> None:
        blessing = artifacts["blessing"]
        blessing.set_int_custom_property("blessed", int(result.blessed))
        for role, channel in (("current_model", "model"), ("baseline_model", "baseline_model")):
            model = self.inputs.get(channel)
            if model:  # what LatestBlessedModelStrategy goes by
                blessing.set_string_custom_property(role, model.uri)
                blessing.set_int_custom_property(f"{role}_id", model.id)
        for name, value in result.metrics.items():
            artifacts["evaluation"].set_float_custom_property(name, value)

    def _inputs_key(self, inputs: _Inputs) -> str:
        """A hash of all that the evaluation depends on, apart from the earlier models."""
        converted = inputs.examples.result
        gate = self.recipe.gate
        data = [
            converted.content,
            converted.own_splits,
            [span.name for span in converted.spans],
            inputs.reported_leaks.tolist(),
            converted.grouped_by,
            self.recipe.health.near_copies,
            gate.slices and converted.key,  # `content` leaves the extra columns out
        ]
        relabelling = [self.recipe.data.drop, self.recipe.data.rename]
        code = inputs.task.code("metrics", "model")
        return self.key(inputs.model.key, data, relabelling, dataclasses.asdict(gate), runs=code)

    def _last_blessed_model(self, model_key: str) -> Path | None:
        """A pipeline that pushes elsewhere and wires no baseline must not bless a worse model than it did last time."""
        steps = self.run.workdir.steps
        blessed = [output for output in reuse.finished(steps / Evaluated.STEP, Evaluated) if output.result.blessed]
        last = max(blessed, key=lambda output: reuse.last_used(output.folder), default=None)
        if not last or last.result.model_key in ("", model_key):
            return None
        return steps / Trained.STEP / last.result.model_key

    def _reference_versions(
        self, latest: Version | None, baseline_model: Path | None, inputs: _Inputs
    ) -> list[Version]:
        """The served version, the champion and the baseline model, as far as they exist and are other models."""
        if self.recipe.gate.baseline == "none":
            return []
        references = latest.baselines() if latest and not latest.holds_or_abandoned(inputs.model.key) else []
        baseline = given_model.version_at(baseline_model) if baseline_model else None
        if not baseline:
            return references
        task = inputs.examples.result.task
        if baseline.card.task != task:
            raise InputError(f"The baseline model is for {baseline.card.task}, and the examples are for {task}.")
        known_keys = [inputs.model.key, *(version.card.key for version in references)]
        return references if baseline.card.key in known_keys else [*references, baseline]

    def _evaluate(
        self, inputs: _Inputs, inputs_key: str, references: list[Version], served: Version | None, folder: Path
    ) -> Evaluated:
        task = inputs.task
        records = Records.open(inputs.examples.folder)
        held_out = records.split(records.gate_split).local()

        trained_on = Fingerprints.read(inputs.model.folder / Trained.TRAINED_ON)
        repeats = leaks.repeats(held_out, trained_on, task.spec, self.recipe.health.near_copies)
        repeats |= np.isin(held_out.column("digest"), inputs.reported_leaks)
        leak_masks = leaks.LeakMasks(repeats, records.in_trained_groups(held_out))

        runner = ScoringRunner(self.recipe.beam, records.everything.shards, folder / ".scratch")
        scorer = Scorer(runner, self.run.workdir.features, Workers(self.recipe.beam, records.everything))
        with handing_on.opened(inputs.model.folder / Trained.MODEL) as saved, ThreadPoolExecutor(1) as pool:
            signature_check = pool.submit(scoring.check_signatures, saved, task, held_out)
            session = EngineSession(saved, task.model, task.metrics.needs_exact_outputs(self.recipe.gate))
            model = ScoredModel(session, task.spec, inputs.model.result.view, bool(self.recipe.transform.preprocessing))
            builder = GateInputBuilder(self.recipe, records, task.metrics, model, scorer, held_out, leak_masks)
            candidate, reference_models = builder.build(references, served)
            signature_check.result()
            signatures = saved.describe()

        decision = verdict.judge(candidate, reference_models)
        has_leaks = leak_masks.mask.any()
        result = Evaluated(
            **dict(candidate.measured),
            **decision._asdict(),
            without_leaks=candidate.measured if has_leaks and len(candidate.scores) else None,
            with_leaks=measure(task.metrics, builder.scores_with_leaks) if has_leaks else None,
            blessed=decision.is_blessed,
            split=records.gate_split,
            metric=candidate.metric_name,
            details=candidate.per_class,
            learned=list(candidate.learned_classes),
            signatures=signatures,
            inputs=inputs_key,
            model_key=inputs.model.key,
        )
        _write_per_example_files(builder, folder)
        _write_tfx_files(result, builder, inputs, folder)
        return result


def _reported_leaks(health: Output[Examined] | None) -> np.ndarray:
    if not health:
        return np.zeros(0, np.int64)
    with (health.folder / Examined.LEAKED).open("rb") as stream:
        return np.unique(np.load(stream))


def _write_per_example_files(builder: GateInputBuilder, folder: Path) -> None:
    """Writes what later comparisons need to know of the examples, and their scores for the report."""
    spec = builder.metrics.spec
    Fingerprints.of(builder.held_out, spec).write(folder / Evaluated.SCORED_ON)
    Fingerprints.of(builder.held_out.where(builder.leaks.repeats), spec).write(folder / Evaluated.LEAKED)
    trained_groups.write(builder.records, folder)
    StoredScores(builder.scores_with_leaks, builder.leaks.mask).write(folder)


def _write_tfx_files(result: Evaluated, builder: GateInputBuilder, inputs: _Inputs, folder: Path) -> None:
    """Writes what the stock Evaluator would, so that TFX's other components and TFMA can read the result."""
    (folder / ("BLESSED" if result.blessed else "NOT_BLESSED")).write_bytes(b"")
    class_column = inputs.task.spec.target.CLASS_COLUMN or ""
    class_counts = Counter(map(str, builder.examples.column(class_column)) if class_column else ())
    split_folder = inputs.examples.folder / f"Split-{result.split}"
    tfma_files.write(result, (class_column, class_counts), split_folder, inputs.model.folder / Trained.MODEL, folder)


class Evaluator(step.Component):
    """Scores the model on the held-out examples, and blesses it if it passes the gate.

    The model must beat the naive baseline, meet the bounds in the recipe's section `gate`, and match the served
    version. Held-out examples that repeat a training example count in no score. A refusal does not fail the pipeline.

    Args:
        recipe: All settings, from `tfmill.load_recipe`.
        examples: From an ExampleGen.
        model: From the Trainer.
        health: Optional, from DataHealth. The leaks that it found are left out too.
        baseline_model: Optional: a further model to match, such as the latest blessed one from a Resolver. With
            neither this nor a served version, the model must match the last one that was blessed in the work folder.

    Outputs:
        evaluation: The metrics, as properties and as the files that `tfma.load_eval_result` reads.
        blessing: The verdict, for a Pusher. Its property `blessed` is 1 or 0.

    Example:
        evaluator = components.Evaluator(recipe, examples=examples, model=trainer.outputs["model"])
    """

    SPEC_CLASS, EXECUTOR_SPEC = step.specs(Executor, "examples", "model", optional=["health", "baseline_model"])
