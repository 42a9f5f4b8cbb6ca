"""The half of a layout whose outputs have names, which keep their places as the data grows."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tfmill.base import some
from tfmill.data.formats.base import Data
from tfmill.tasks.inputs.layout import Joined

_FEWEST_TO_SCORE = 5


@dataclass(frozen=True)
class Named(Joined):
    GROWING: ClassVar[tuple[str, ...]] = ("classes",)

    classes: tuple[str, ...]

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.classes)}

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def names(self) -> list[str]:
        return list(self.classes)

    def names_where(self, mask: ArrayLike) -> list[str]:
        return [self.classes[at] for at in np.flatnonzero(mask)]

    def scarce(
        self, train: np.ndarray, scored: np.ndarray, split: str, noun: str, advice: str, how: str = ""
    ) -> list[str]:
        """Warnings, from how many examples each name has in training and in the scored split."""
        notes = []
        if untrained := self.names_where(train == 0):
            remedy = f"Add some, or name the {noun} in data.drop."
            notes.append(f"No training examples of {some(untrained)}: the model cannot learn them. {remedy}")
        if never := self.names_where((train > 0) & (scored == 0)):
            notes.append(f"Never scored: {some(never, 20)}, of which no example is held out. {advice}")
        if few := self.names_where((train > 0) & (scored > 0) & (scored < _FEWEST_TO_SCORE)):
            notes.append(f"Too few {split} examples (under {_FEWEST_TO_SCORE}) to score {some(few)}{how}. {advice}")
        return notes

    def renamed(self, data: Data) -> Self:
        return replace(self, classes=tuple(data.rename.get(name, name) for name in self.classes))

    def carried_over(self, data: Data) -> Self:
        return replace(self, classes=tuple(dict.fromkeys(filter(None, map(data.class_name, self.classes)))))
