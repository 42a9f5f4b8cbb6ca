"""`tfmill evaluate`: a pushed model's scores on any data."""

from typing import TypedDict

from tfmill import tasks
from tfmill.base import InputError, some
from tfmill.config.recipe import Recipe
from tfmill.data.formats import fetch, splits
from tfmill.io import files
from tfmill.io.files import Location
from tfmill.store import versions
from tfmill.store.description import Skipped, tell_skipped


class Evaluation(TypedDict):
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
    version, data = versions.locate(model), recipe.data
    fingerprint = fetch.fingerprint(data)
    from tfmill.api import model_data
    from tfmill.evaluation import intervals, scoring
    from tfmill.evaluation.gate.verdict import about_leaks
    from tfmill.io.savedmodel.session import SavedModelSession

    own_layout = tasks.restore(version.card).spec
    with files.temporary() as folder, SavedModelSession(version.folder) as served:
        records = model_data.converted(version, recipe, fingerprint, folder)
        task = tasks.restore(description := records.description)
        layout = task.spec
        name = split or (records.gate_split if description.own_splits else "all")
        name = {"test": records.gate_split}.get(splits.role(name), splits.role(name) or name)
        if name not in ("all", *records.splits):
            raise InputError(f"{data.path} has no split {split!r}. Choose from: all, {', '.join(records.splits)}.")
        examples, scorer = records.everything if name == "all" else records.split(name), task.metrics
        leaked = model_data.leaks_among(examples, records, version, fingerprint, recipe)
        warnings = list(description.notes)
        if name != "train":
            examples = examples.where(~leaked.mask)
            warnings += about_leaks(leaked.counts())
        elif seen := int(leaked.repeats.sum()):
            warnings.append(
                f"The model was trained on {seen:,} of these {len(examples):,} examples, which flatters it."
            )
        if not len(examples):
            problem = f"Every example in {data.path} ({name}) repeats a training example, or shares its group with one."
            raise InputError(problem, "Give other data. For the score on training examples, use --split train.")
        columns = scoring.score(served, own_layout.renamed(data), scorer, examples)
    tell_skipped(description.skipped)
    if not version.provenance.is_known:
        warnings.append(f"{version.folder} is not in the work folder that knows all of its training examples.")
    if unknown := (layout.class_names or [])[len(own_layout.relabelled(data).class_names or []) :]:
        warnings.append(f"The model does not know {some(unknown)}; those examples count as mistakes.")
    scores = intervals.measured(scorer.definitions(), columns, examples.column("fold"))
    return {
        "model": str(version.folder),
        "task": description.task,
        "split": name,
        "examples": len(examples),
        "metrics": scores.metrics,
        "intervals": scores.intervals,
        "details": scorer.per_class(columns),
        "skipped": description.skipped,
        "warnings": warnings,
    }
