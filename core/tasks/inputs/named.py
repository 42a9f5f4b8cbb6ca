"""The half of a layout whose outputs have names, which keep their places as the data grows."""

import functools
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from tfmill.core.sources.base import Data
from tfmill.core.tasks.inputs.layout import Joined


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

    def renamed(self, data: Data) -> Self:
        return replace(self, classes=tuple(data.rename.get(name, name) for name in self.classes))

    def carried_over(self, data: Data) -> Self:
        return replace(self, classes=tuple(dict.fromkeys(filter(None, map(data.class_name, self.classes)))))
