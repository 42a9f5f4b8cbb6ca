"""All that training needs, as plain values, so that it can also run in a fresh process."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import JsonValue

from tfmill.core.recipe import shipping
from tfmill.core.recipe.recipe import Recipe
from tfmill.core.recipe.settings import Train

if TYPE_CHECKING:  # a worker that waits for its job loads no TensorFlow
    from tfmill.core.formats.records import Examples, Records
    from tfmill.core.tasks.base import Task
    from tfmill.core.tasks.layout import Layout

_HELD_OUT_FROM = 0.85  # the folds above this; the eval split takes the lowest


@dataclass(frozen=True)
class Job:
    packed_recipe: str
    examples: str
    constants: Mapping[str, JsonValue]
    folder: str
    warm_start: str | None = None  # a version's folder

    @functools.cached_property
    def recipe(self) -> Recipe:
        return shipping.unpack(self.packed_recipe)

    @property
    def settings(self) -> Train:
        return self.recipe.train


def divide(records: Records, task: Task, layout: Layout, settings: Train) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those that may select a model, if anything does. The gate sees neither."""
    train = records.split("train")
    if records.gate_split == "test":
        rest, validation = train, records.split("eval")
    else:
        folds = train.column("fold")
        rest, validation = train.where(folds < _HELD_OUT_FROM), train.where(folds >= _HELD_OUT_FROM)
    wanted = settings.callbacks or task.learner.load().tunes(layout, validation)
    return (rest, validation) if wanted and len(rest) and len(validation) else (train, None)
