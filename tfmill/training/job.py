"""All that training needs, as plain values, so that it can also run in a fresh process."""

import dataclasses
import functools
from collections.abc import Mapping

from pydantic import JsonValue

from tfmill.config import shipping
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Train
from tfmill.store.results import ResolvedModel


@dataclasses.dataclass(frozen=True)
class Job:
    """One training. A worker that waits for its job loads no TensorFlow, so neither does this module.

    Attributes:
        packed_recipe: The recipe, as `shipping.unpack` takes it.
        examples: The folder of the records.
        constants: Transform's.
        folder: Where the checkpoints and the SavedModel go.
        warm_start: The folder of the version whose weights it starts from.
        chosen: The `ResolvedModel`.
        cache: The folder of frozen features.
        accelerator: The one that a cluster was asked for.
        study: If it is a search's trial, the trials before it.
        export_check: Names the function that tries the recipe's export formats on an untrained model.
    """

    packed_recipe: str
    examples: str
    constants: Mapping[str, JsonValue]
    folder: str
    warm_start: str | None = None
    chosen: Mapping[str, JsonValue] = dataclasses.field(default_factory=dict)
    cache: str | None = None
    accelerator: str | None = None
    study: Mapping[str, JsonValue] | None = None
    export_check: str | None = None

    @property
    def resolved(self) -> ResolvedModel:
        return ResolvedModel.model_validate(self.chosen)

    @property
    def is_trial(self) -> bool:
        return self.study is not None

    @functools.cached_property
    def recipe(self) -> Recipe:
        return shipping.unpack(self.packed_recipe)

    @property
    def settings(self) -> Train:
        """The recipe's `train` settings, with `auto` resolved."""
        return dataclasses.replace(self.recipe.train, model=self.resolved.model or self.recipe.train.model)

    def for_candidates(self) -> list["Job"]:
        """A job for its model and for each rival. A rival's checkpoints and logs go to a folder of their own."""
        return [
            dataclasses.replace(
                self, chosen=model.to_dict(), folder=f"{self.folder}/rival-{position}" if position else self.folder
            )
            for position, model in enumerate(self.resolved.candidates())
        ]
