"""Compares two models on only the classes that both know."""

from typing import Self, TypeVar

from tfmill.tasks.inputs.named import Named
from tfmill.tasks.scorer import Scorer

N = TypeVar("N", bound=Named)


class Narrowing(Scorer[N]):
    among: frozenset[str] | None = None  # the only classes that count

    def against(self, other: N) -> Self:
        if set(other.classes) >= set(self.layout.classes):
            return self
        narrowed = type(self)(self.layout)
        narrowed.among = frozenset(other.classes) & frozenset(self.layout.classes)
        return narrowed
