"""Sets aside the examples that may select a model or tune its thresholds. The gate scores none of them."""

from typing import NamedTuple

import numpy as np

from tfmill.base import InputError
from tfmill.config.settings import Train
from tfmill.store.records import Examples, Records
from tfmill.store.results import ResolvedModel
from tfmill.tasks.pooled.model import highest_folds
from tfmill.tasks.task import BoundTask

_VALIDATION_FROM = 0.85  # the folds above this; the eval split takes the lowest
_ENOUGH_TO_JUDGE = 1000  # examples


class Split(NamedTuple):
    train: Examples
    validation: Examples | None


def split(
    records: Records, task: BoundTask, settings: Train, resolved: ResolvedModel | None = None, is_trial: bool = False
) -> Split:
    """If the gate scores a test split, `eval` is free to validate on. Otherwise a part of `train` is set aside."""
    train = records.split("train")
    resolved = resolved or ResolvedModel()
    is_judged = task.model.needs_validation(resolved)
    if not (settings.callbacks or is_trial):  # which must never be left to watch the gate's split
        usual = _usual_split(records, task, resolved, is_judged)
        if usual.validation or not is_judged:
            return usual
    if records.gate_split == "test":
        return Split(train, records.split("eval"))
    return _required_split(train, task.spec.target.CLASS_COLUMN)


def _usual_split(records: Records, task: BoundTask, resolved: ResolvedModel, is_judged: bool) -> Split:
    """With the validation examples that the model asks for, if they can be spared."""
    train = records.split("train")
    has_test_split = records.gate_split == "test"
    offered = records.split("eval") if has_test_split else train.where(train.column("fold") >= _VALIDATION_FROM)
    leaves_nothing = not has_test_split and len(offered) == len(train)
    if not len(offered) or leaves_nothing:
        return Split(train, None)
    wanted = task.model.validation_request(offered, resolved).examples
    if wanted is None and is_judged:
        wanted = highest_folds(offered, _ENOUGH_TO_JUDGE)
    if wanted is None:
        return Split(train, None)
    if has_test_split:
        return Split(train, offered)
    rest = train.where(~np.isin(train.column("fold"), wanted.column("fold")))
    loses_a_class = task.spec.classes_among(rest) != task.spec.classes_among(train)
    return Split(train, None) if loses_a_class else Split(rest, wanted)


def _required_split(train: Examples, class_column: str | None) -> Split:
    """Whole groups if that leaves every class something to train on, and else every seventh example."""
    folds = train.column("fold")
    classes = train.column(class_column) if class_column else np.zeros(len(train))
    every_seventh = np.arange(len(train)) % 7 == min(6, len(train) - 1)
    every_seventh[np.unique(classes, return_index=True)[1]] = False
    for is_chosen in (folds >= _VALIDATION_FROM, folds >= np.quantile(folds, _VALIDATION_FROM), every_seventh):
        if 0 < is_chosen.mean() <= 0.5 and set(classes[~is_chosen]) == set(classes):
            return Split(train.where(~is_chosen), train.where(is_chosen))
    problem = (
        f"This model, its callbacks or its search need validation examples, and {len(train)} to train on leave none."
    )
    raise InputError(f"{problem} Add data.")
