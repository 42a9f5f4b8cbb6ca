"""All that training needs, as plain values, so that it can also run in a fresh process."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import JsonValue

from tfmill.base import InputError
from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Train
from tfmill.store.results import ResolvedModel

if TYPE_CHECKING:  # a worker that waits for its job loads no TensorFlow
    from tfmill.store.records import Examples, Records
    from tfmill.tasks.base import Task
    from tfmill.tasks.layout import RecordSpec

_HELD_OUT_FROM = 0.85  # the folds above this; the eval split takes the lowest


@dataclass(frozen=True)
class Job:
    packed_recipe: str
    examples: str
    constants: Mapping[str, JsonValue]
    folder: str
    warm_start: str | None = None  # a version's folder
    chosen: Mapping[str, JsonValue] = dataclasses.field(default_factory=dict)  # a Choice
    cache: str | None = None
    accelerator: str | None = None  # that a cluster was asked for
    study: Mapping[str, JsonValue] | None = None  # if it is a trial: those before it

    @property
    def choice(self) -> ResolvedModel:
        return ResolvedModel.model_validate(self.chosen)

    @functools.cached_property
    def recipe(self) -> Recipe:
        return shipping.unpack(self.packed_recipe)

    @property
    def settings(self) -> Train:
        return dataclasses.replace(self.recipe.train, model=self.choice.model or self.recipe.train.model)


def divide(
    records: Records,
    task: Task,
    layout: RecordSpec,
    settings: Train,
    choice: ResolvedModel | None = None,
    is_trial: bool = False,
) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those that may select a model, if anything does. The gate sees neither."""
    import numpy as np

    train = records.split("train")
    if records.gate_split == "test":
        rest, validation = train, records.split("eval")
    else:
        folds = train.column("fold")
        rest, validation = train.where(folds < _HELD_OUT_FROM), train.where(folds >= _HELD_OUT_FROM)
    if settings.callbacks or is_trial:  # they must never be left to watch the gate's split
        return (rest, validation) if records.gate_split == "test" else _set_aside(train, layout)
    if not (len(rest) and len(validation)):
        return train, None
    wanted = task.learner.load().wanted(layout, validation, choice or ResolvedModel())
    if wanted is None or records.gate_split == "test":
        return train, wanted and validation
    rest = train.where(~np.isin(train.column("fold"), wanted.column("fold")))
    if layout.SKEW_FEATURE and set(rest.column(layout.SKEW_FEATURE)) != set(train.column(layout.SKEW_FEATURE)):
        return train, None  # a class would have nothing to train on
    return rest, wanted


def _set_aside(train: Examples, layout: RecordSpec) -> tuple[Examples, Examples]:
    """Whole families if that leaves every class something to train on, and else every seventh example."""
    import numpy as np

    folds = train.column("fold")
    kinds = train.column(layout.SKEW_FEATURE) if layout.SKEW_FEATURE else np.zeros(len(train))
    every_seventh = np.arange(len(train)) % 7 == min(6, len(train) - 1)
    every_seventh[np.unique(kinds, return_index=True)[1]] = False
    for chosen in (folds >= _HELD_OUT_FROM, folds >= np.quantile(folds, _HELD_OUT_FROM), every_seventh):
        if 0 < chosen.mean() <= 0.5 and set(kinds[~chosen]) == set(kinds):
            return train.where(~chosen), train.where(chosen)
    raise InputError(
        f"Callbacks and searches need validation examples, and {len(train)} to train on leave none. Add data."
    )
