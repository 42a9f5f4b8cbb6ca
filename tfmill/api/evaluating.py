"""`tfmill evaluate`: a pushed model's metrics on any labelled data."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from tfmill import tasks
from tfmill.base import InputError, events, short_list
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Data
from tfmill.data.formats import fetch, splits
from tfmill.io import temp_folders
from tfmill.io.files import Location
from tfmill.store import versions
from tfmill.store.description import Skipped, show_skipped

if TYPE_CHECKING:
    from tfmill.data.record_spec import AnySpec
    from tfmill.evaluation import leaks
    from tfmill.store.records import Examples, Records


class Evaluation(TypedDict):
    """The result of `tfmill.evaluate`."""

    model: str
    task: str
    split: str
    examples: int
    metrics: dict[str, float]
    intervals: dict[str, list[float]]
    details: dict[str, float]
    skipped: list[Skipped]
    warnings: list[str]


def evaluate(model: Location, recipe: Recipe, split: str | None) -> Evaluation:
    """Scores a version on one split of the recipe's data. `tfmill.evaluate` documents the arguments."""
    version = versions.locate(model)
    data = recipe.data
    fingerprint = fetch.fingerprint(data)  # first, so that a wrong path fails before the slow imports
    from tfmill.api import model_data
    from tfmill.evaluation import statistics
    from tfmill.evaluation.distributed_scoring import ScoringRunner
    from tfmill.evaluation.model_scoring import ScoredModel, Scorer
    from tfmill.io.savedmodel.session import SavedModelSession

    model_spec = tasks.restore(version.card).spec
    with temp_folders.for_block() as folder, SavedModelSession(version.folder) as session:
        records = model_data.convert_for(version, recipe, fingerprint, folder)
        description = records.description
        task = tasks.restore(description)
        split_name = _choose_split(split, records, data)
        if split_name == "all" and not description.own_splits:
            events.listener().say("Scoring   all of the data. The plan's split applies only with --split.")
        examples = records.everything if split_name == "all" else records.split(split_name)
        leaked = model_data.find_leaks(examples, records, version, fingerprint, recipe)
        examples, leak_warnings = _without_leaks(examples, leaked, split_name)
        if not len(examples):
            raise InputError(
                f"Every example in {data.path} ({split_name}) repeats a training example, "
                "or shares its group with one.",
                "Give other data. For the score on training examples, use --split train.",
            )
        scorer = Scorer(ScoringRunner(recipe.beam.on_this_machine(), examples.shards, folder / ".scratch"))
        scored = ScoredModel.of_version(session, version.card, model_spec.renamed(data), is_exact=False)
        columns = scorer.score(scored, task.metrics, examples)
    show_skipped(description.skipped)
    warnings = [*description.notes, *leak_warnings]
    if not version.provenance.is_known:
        warnings.append(f"{version.folder} is not in the work folder that knows all of its training examples.")
    unknown_classes = _unknown_classes(task.spec, model_spec.relabelled(data))
    if unknown_classes:
        warnings.append(f"The model does not know {short_list(unknown_classes)}; those examples count as mistakes.")
    scores = statistics.measure_task(task.metrics, columns, examples.column("fold"))
    defined = [name for name, metric in task.metrics.definitions().items() if metric.applies(columns)]
    undefined = scores.metrics.keys() - defined
    return {
        "model": str(version.folder),
        "task": description.task,
        "split": split_name,
        "examples": len(examples),
        "metrics": {name: scores.metrics[name] for name in defined},
        "intervals": {name: bounds for name, bounds in scores.intervals.items() if name not in undefined},
        "details": task.metrics.per_class(columns),
        "skipped": description.skipped,
        "warnings": warnings,
    }


def _choose_split(requested: str | None, records: Records, data: Data) -> str:
    """The records' name for the requested split, or "all"."""
    default = records.gate_split if records.description.own_splits else "all"
    name = requested or default
    role = splits.role(name)
    name = records.gate_split if role == "test" else role or name
    if name not in ("all", *records.splits):
        raise InputError(f"{data.path} has no split {requested!r}. Choose from: all, {', '.join(records.splits)}.")
    return name


def _without_leaks(examples: Examples, leaked: leaks.LeakMasks, split_name: str) -> tuple[Examples, list[str]]:
    """The examples to score, and warnings. The training split keeps those that the model was trained on."""
    from tfmill.evaluation.gate.verdict import leakage_caveats

    if split_name != "train":
        return examples.where(~leaked.mask), list(leakage_caveats(leaked.counts()))
    trained_on = int(leaked.repeats.sum())
    if not trained_on:
        return examples, []
    warning = f"The model was trained on {trained_on:,} of these {len(examples):,} examples, which flatters it."
    return examples, [warning]


def _unknown_classes(data_spec: AnySpec, model_spec: AnySpec) -> list[str]:
    """Conversion keeps the model's class ids, so new classes come after them."""
    known_count = len(model_spec.class_names or [])
    return data_spec.predicted_classes[known_count:]
