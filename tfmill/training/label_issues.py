"""Training examples whose labels deserve a second look, by their paths."""

import dataclasses
from pathlib import Path

from tfmill import tasks
from tfmill.base import InputError, limits
from tfmill.config.recipe import Recipe
from tfmill.data.quality.duplicates import grouping
from tfmill.data.quality.findings import Labels, SuspectLabel
from tfmill.store.records import Examples, Records
from tfmill.store.results import LabelIssues


def examine(records: Records, recipe: Recipe, cache: Path) -> Labels:
    """Without training: with the backbone that a run would take, if any."""
    from tfmill.tasks.learner import Context

    (task, layout), train = tasks.restore(records.description), records.split("train")
    learner = task.learner.load()
    try:
        recipe.train.fingerprint()  # the user's files must exist
        choice = learner.pick(layout, len(train), recipe.train, None)
        choice = learner.fetch(choice) if len(train) <= limits.RANKED else choice
    except InputError as error:  # the data's health does not depend on the model
        return Labels(label_note=f"Training labels were not checked, and a run would stop here: {error}")
    context = Context(
        layout, dataclasses.replace(recipe.train, model=choice.model), train, {}, choice=choice, cache=cache
    )
    context = dataclasses.replace(context, families=lambda: grouping.within(train, layout, recipe.health.near_copies))
    return named(learner.examine(context), train)


def named(doubts: LabelIssues, train: Examples) -> Labels:
    paths: dict[tuple[int, str], list[str]] = {}
    if doubts.suspects or doubts.strays:
        for digest, label, path in zip(
            *train.table.select(["digest", "class_name", "source"]).to_pydict().values(), strict=True
        ):
            for key in ((digest, label), (digest, "")):
                paths.setdefault(key, []).append(path)
    suspects = {
        path: SuspectLabel(path=path, label=one.label, suggested=one.suggested)
        for one in doubts.suspects
        for path in paths.get((one.digest, one.label), ())
    }
    strays = dict.fromkeys(path for digest in doubts.strays for path in paths.get((digest, ""), ()))
    return Labels(suspect_labels=list(suspects.values()), no_class=list(strays), label_note=doubts.note)
