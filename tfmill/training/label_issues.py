"""Training examples whose labels deserve a second look, by their paths."""

import dataclasses
from collections import defaultdict
from pathlib import Path

from tfmill import tasks
from tfmill.base import InputError, limits
from tfmill.config.recipe import Recipe
from tfmill.data.quality.duplicates import grouping
from tfmill.data.quality.findings import Labels, SuspectLabel
from tfmill.store.records import Examples, Records
from tfmill.store.results import LabelIssues


def examine(records: Records, recipe: Recipe, cache: Path) -> Labels:
    """For `tfmill check`: without training, and with the backbone that a run would take, if any."""
    from tfmill.models.backbones import loading
    from tfmill.models.estimator import TrainingData

    task = tasks.restore(records.description)
    train = records.split("train")
    try:
        recipe.train.fingerprint()  # the user's files must exist
        resolved = task.model.resolve(len(train), recipe.train, None)
        if task.model.CHECKS_LABELS and len(train) <= limits.LABEL_CHECK_EXAMPLES:
            resolved = loading.fetch(resolved, task.model.FROM_SCRATCH)
    except InputError as error:  # the data's health does not depend on the model
        return Labels(label_note=f"Training labels were not checked, and a run would stop here: {error}")
    data = TrainingData(
        task.spec,
        dataclasses.replace(recipe.train, model=resolved.model),
        train,
        resolved=resolved,
        cache=cache,
        find_groups=lambda: grouping.within(train, task.spec, recipe.health.near_copies),
    )
    return with_paths(task.model.label_issues(data), train)


def with_paths(issues: LabelIssues, train: Examples) -> Labels:
    """The issues know an example by its content, which several files may have."""
    files_of = defaultdict(list)
    if issues.suspects or issues.strays:
        for row in train.table.select(["digest", "class_name", "source"]).to_pylist():
            files_of[row["digest"]].append(row)
    suspects = {
        row["source"]: SuspectLabel(path=row["source"], label=issue.label, suggested=issue.suggested)
        for issue in issues.suspects
        for row in files_of[issue.digest]
        if row["class_name"] == issue.label
    }
    strays = dict.fromkeys(row["source"] for digest in issues.strays for row in files_of[digest])
    return Labels(suspect_labels=list(suspects.values()), no_class=list(strays), label_note=issues.note)
